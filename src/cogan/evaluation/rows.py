"""Summaries as rows with the documented CSV columns."""

from typing import Any

from cogan.evaluation.summary import CaseSummary, Exposure, StructureResult, TrainingUse

EXPOSURE_TITLES = {
    Exposure.IMAGES_ONLY: "images only",
    Exposure.LABELS: "labelled slices",
    Exposure.NONE: "neither",
}


class ScoreRow(dict[str, Any]):
    """The columns for one structure of one case. Logic reads `summary` and `result` instead."""

    def __init__(self, summary: CaseSummary, result: StructureResult) -> None:
        super().__init__(case=summary.name, structure=result.name, **result.scores._asdict())
        self.summary, self.result = summary, result
        self.update(
            distance_unit=summary.distance_unit,
            tolerance=summary.tolerance,
            size=result.size,
            true_size=result.true_size,
            size_unit=summary.size_unit,
            cardiothoracic_ratio=summary.cardiothoracic_ratio,
            slices_scored=result.scored_slice_count,
            slices=summary.slice_count,
        )
        if summary.training_use:
            trained_on = format_training_use(summary.training_use)
            self.update(disagreement=summary.disagreement, trained_on=trained_on)
        self.update(result.rates._asdict())


def build_score_rows(summary: CaseSummary) -> list[ScoreRow]:
    """Return a row for each structure of `summary`."""
    return [ScoreRow(summary, result) for result in summary.structures]


def format_training_use(training_use: TrainingUse) -> str:
    """Return the text of the `trained_on` column, such as "3 labelled slices"."""
    if training_use.exposure is not Exposure.LABELS:
        return EXPOSURE_TITLES[training_use.exposure]
    count = training_use.labelled_slice_count
    return f"{count} labelled slice{'s' * (count > 1)}"
