"""One run's results on the cases of a study."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from cogan.errors import CoganError
from cogan.evaluation.boxes import IndexedMask, intersect_masks
from cogan.evaluation.case_evaluation import CaseEvaluation, RunContext
from cogan.evaluation.error_maps import compute_slice_results
from cogan.evaluation.maps import LABELS_TITLE, PREDICTED_MAPS, MapKind, Titles
from cogan.evaluation.mask_export import export_masks
from cogan.evaluation.rows import ScoreRow
from cogan.evaluation.summary import CaseSummary, Exposure, TrainingUse
from cogan.io.case import Case
from cogan.study.annotations import SliceKey
from cogan.study.current_mask import read_current_mask
from cogan.study.export import report_drafts, select_cases
from cogan.study.runs import Run
from cogan.study.study import Study
from cogan.tasks import Task, process_items


@dataclass(frozen=True, eq=False)
class CaseReview:
    """One case's masks from a run, loaded but not yet scored."""

    evaluation: CaseEvaluation  # of the final mask
    titles: Titles  # those that replace the default ones
    truth_error: CoganError | None = None  # why the ground truth could not be read

    @cached_property
    def maps(self) -> dict[MapKind, IndexedMask]:
        """The available masks of PREDICTED_MAPS. A single generator is both first and last."""
        generators, predicted = self.evaluation.generator_masks, self.evaluation.predicted_mask
        if not generators:
            return {MapKind.FINAL: predicted}
        masks = generators[0], generators[-1], intersect_masks(generators), predicted
        return dict(zip(PREDICTED_MAPS, masks, strict=True))

    def summarize(self, tolerance: float, class_indices: Sequence[int]) -> CaseSummary:
        """Return the worklist row for `class_indices`, with its per-slice results."""
        summary = self.evaluation.summarize(tolerance, class_indices)
        return replace(summary, slices=compute_slice_results(self.evaluation, class_indices))


class Review:
    """Scores and exports the predictions that `run` has made for the cases of `study`."""

    def __init__(self, study: Study, run: Run) -> None:
        self.study, self.run, self._record = study, run, run.read_record()
        # The record may name cases that another program added after `study` was opened.
        patients = {name: case.patient for name, case in study.cases.items()}
        self._unlabelled_patients = {patients.get(n) for n in self._record.unlabelled_case_names}
        self._trained_keys_by_patient: dict[str | None, list[SliceKey]] = defaultdict(list)
        for key in self._record.label_ids:
            self._trained_keys_by_patient[patients.get(key.case_name)].append(key)

    @property
    def cases(self) -> list[Case]:
        """The cases that have a prediction."""
        return [case for case in self.study.cases.values() if self.run.has_prediction(case.name)]

    def load_case(self, case: Case) -> CaseReview:
        """Read the prediction, the current mask and the ground truth of `case`."""
        study, record, plane = self.study, self._record, self.study.get_plane(case)
        truth, truth_error = None, None
        try:  # first, since decoding it is the peak of memory
            truth = study.read_ground_truth(case, record.last_independent_label_id)
        except CoganError as error:  # an unreadable mask file must not hide the prediction
            truth_error = error
        prediction = self.run.read_prediction(case.name, plane, with_generators=False)
        current_values, current_class_count = prediction.mask, record.structure_count
        if study.masks.read_info(case.name) or any(study.labels.read_annotations(case.name)):
            current = read_current_mask(study, case, self.run)
            current_values, current_class_count = current.values, current.class_count
        context = RunContext(
            prediction.disagreement,
            lambda: self.run.read_prediction(case.name, plane).generator_masks.values(),
            current_values,
            self._get_training_use(case),
            current_class_count,
        )
        known_by_class = truth.known_by_class if truth else {}
        evaluation = CaseEvaluation(
            case.name,
            case.grid,
            plane,
            study.structures,
            prediction.mask,
            truth.values if truth else None,
            [index for index in known_by_class if index <= record.structure_count],
            study.dataset.get_source(case),
            known_by_class=known_by_class,
            context=context,
        )
        titles: Titles = {} if case.has_masks else {MapKind.TRUTH: LABELS_TITLE}
        return CaseReview(evaluation, titles, truth_error)

    def evaluate_case(self, case_name: str) -> CaseEvaluation:
        """Return the evaluation of the final mask of `case_name`."""
        return self.load_case(self.study.cases[case_name]).evaluation

    def rows(self, tolerance: float, approved_only: bool = False) -> Task[list[ScoreRow]]:
        """Return a dictionary of the CSV columns for each structure of each included case.

        `tolerance` is that of surface Dice, in mm, or in pixels where the spacing is unknown.
        """
        rows: list[ScoreRow] = []

        def score_case(case: Case) -> None:
            case_review = self.load_case(case)
            rows.extend(case_review.evaluation.rows(tolerance))
            if case_review.truth_error:
                raise case_review.truth_error

        cases = select_cases(self.study, approved_only)
        cases = [case for case in cases if self.run.has_prediction(case.name)]
        yield from process_items("Scoring", cases, score_case)
        yield from report_drafts(self.study, cases)
        return rows

    def export_masks(
        self,
        output_directory: Path,
        overwrite: bool = False,
        mask_format: str = "same",
        csv_path: Path | None = None,
        approved_only: bool = False,
    ) -> Task[list[Path]]:
        """Write the current masks, as `cogan.evaluation.mask_export.export_masks` does."""
        return export_masks(
            self.study,
            self.run,
            output_directory,
            overwrite,
            mask_format,
            csv_path,
            approved_only=approved_only,
        )

    def _get_training_use(self, case: Case) -> TrainingUse:
        if keys := self._trained_keys_by_patient.get(case.patient):
            stack = case.name, self.study.get_plane(case)
            slice_indices = frozenset(key.slice_index for key in keys if key[:2] == stack)
            return TrainingUse(Exposure.LABELS, len(keys), slice_indices)
        is_unlabelled = case.patient in self._unlabelled_patients
        return TrainingUse(Exposure.IMAGES_ONLY if is_unlabelled else Exposure.NONE)
