"""The typed results of a case, and their order. The window and the reports only format them."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from operator import attrgetter

from cogan.evaluation.metrics import Rates, Scores, average_scores, compute_nanmean


class Exposure(Enum):
    """What a run's training data contained of a patient."""

    IMAGES_ONLY = auto()
    LABELS = auto()
    NONE = auto()


@dataclass(frozen=True)
class TrainingUse:
    """How a run's training used one case and its patient."""

    exposure: Exposure
    labelled_slice_count: int = 0  # over all cases and planes of the patient
    slice_indices: frozenset[int] = frozenset()  # those of this case, in the evaluated plane


@dataclass(frozen=True)
class StructureResult:
    """The prediction's scores for one structure, and its size in the current mask."""

    name: str
    scores: Scores
    rates: Rates
    size: float
    true_size: float  # NaN unless the whole volume has a ground truth
    scored_slice_count: int


@dataclass(frozen=True)
class SliceResult:
    """The results on one slice. Areas are in the square of the distance unit."""

    slice_index: int
    dice: float  # NaN without a ground truth
    error_area: float  # false positives and false negatives; NaN without a ground truth
    disagreement_area: float  # between the generators
    foreground_area: float  # of the current mask

    @property
    def is_scored(self) -> bool:
        """Whether the slice has a ground truth."""
        return not math.isnan(self.error_area)

    @property
    def severity(self) -> float:
        """The area by which slices are ranked: of the errors if known, else of disagreement."""
        return self.error_area if self.is_scored else self.disagreement_area


@dataclass(frozen=True)
class CaseSummary:
    """One row of the worklist: the results of a case for some structures. It holds no arrays."""

    name: str
    structures: tuple[StructureResult, ...]
    slice_count: int
    scored_slice_count: int  # with a ground truth for any of `structures`
    tolerance: float
    distance_unit: str
    size_unit: str
    cardiothoracic_ratio: float  # NaN where it does not apply
    disagreement: float | None = None  # None, like `training_use`, outside a study
    training_use: TrainingUse | None = None
    slices: tuple[SliceResult, ...] = ()  # empty unless requested

    @property
    def scores(self) -> Scores:
        """The means over `structures`."""
        return average_scores([structure.scores for structure in self.structures])

    @property
    def total_size(self) -> float:
        """The summed size, or NaN if that of every structure is unknown."""
        sizes = [s.size for s in self.structures if not math.isnan(s.size)]
        return sum(sizes) if sizes else math.nan


def rank_cases(summaries: Iterable[CaseSummary]) -> list[CaseSummary]:
    """Return `summaries` worst first: by Dice if completely annotated, then by disagreement."""

    def get_sort_key(summary: CaseSummary) -> tuple[int, float]:
        complete = [s for s in summary.structures if s.scored_slice_count == summary.slice_count]
        has_complete_dice = not math.isnan(compute_nanmean([s.scores.dice for s in complete]))
        if not has_complete_dice and summary.disagreement is not None:
            return 1, -summary.disagreement
        return (2, 0.0) if math.isnan(dice := summary.scores.dice) else (0, dice)

    return sorted(summaries, key=get_sort_key)


def rank_slices(summaries: Iterable[CaseSummary]) -> list[tuple[CaseSummary, SliceResult]]:
    """Return the slices of `summaries` whose severity is above 0, worst first."""
    pairs = [(summary, s) for summary in summaries for s in summary.slices if s.severity]
    return sorted(pairs, key=lambda pair: pair[1].severity, reverse=True)


def find_worst_slice(slices: Sequence[SliceResult]) -> SliceResult:
    """Return the slice of highest severity, and among equals the one with most foreground."""
    return max(slices, key=attrgetter("severity", "foreground_area"))
