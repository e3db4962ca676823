"""One case's expected Dice, flags and least certain locations, from its evidence."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from enum import StrEnum
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from cogan.quality import estimator
from cogan.quality.calibration import Calibration, StructureCalibration
from cogan.quality.evidence import CaseEvidence, Feature, Location

MIN_UNFLAGGED_DICE = 0.8
MAX_UNUSUAL_BORDER_FRACTION = 0.05  # a structure that is cut more often is not flagged for it
MAX_SCAN_Z_SCORE = 5.0
MAX_LOCATION_COUNT = 10
PEAK_WINDOW_SLICE_COUNT = 5  # neighboring slices show the same error


class FlagKind(StrEnum):
    """The values are displayed, and written to the `flags` column."""

    MISSING = "missing"
    LOW_DICE = "low expected Dice"
    FRAGMENTED = "in several pieces"
    LARGE = "unusually large"
    SMALL = "unusually small"
    CUT = "cut by the field of view"
    UNLIKE_TRAINING = "unlike the training scans"


class Flag(NamedTuple):
    """A reason to check a structure, and where to look."""

    kind: FlagKind
    location: Location


class UncertainLocation(NamedTuple):
    """A local peak of one structure's expected error."""

    class_index: int
    location: Location


@dataclass(frozen=True)
class StructureQuality:
    """The estimate for one structure of one case."""

    expected_dice: float = math.nan  # NaN without a calibration, or if it is taken to be absent
    flags: tuple[Flag, ...] = ()
    # How far the true size's 90 % interval reaches below and above the mask's, as fractions of it.
    size_margins: tuple[float, float] = (math.nan, math.nan)

    def get_size_interval(self, size: float, is_edited: bool = False) -> tuple[float, float]:
        """Return the 90 % interval around the mask's `size`, in its unit. NaN is unknown.

        The upper margin of a mostly missed structure does not apply once the mask `is_edited`.
        """
        lower, upper = self.size_margins
        return size * (1 - lower), size * (1 + (min(upper, 2 * lower) if is_edited else upper))

    def format_flags(self) -> str:
        """Return the flags as text, which is empty if there are none."""
        return "; ".join(flag.kind for flag in self.flags)


@dataclass(frozen=True)
class CaseQuality:
    """The estimates for one case, in the order of the class indices."""

    structures: tuple[StructureQuality, ...]

    @property
    def is_flagged(self) -> bool:
        """Whether any structure has a flag."""
        return any(structure.flags for structure in self.structures)

    @property
    def expected_dice(self) -> float:
        """The lowest expected Dice of any structure, or NaN if none has one."""
        values = [s.expected_dice for s in self.structures if not math.isnan(s.expected_dice)]
        return min(values, default=math.nan)


def assess_case(evidence: CaseEvidence, calibration: Calibration | None) -> CaseQuality:
    """Return the quality of the case with `evidence`. Without `calibration`, nothing is known."""
    if calibration is None:
        return CaseQuality((StructureQuality(),) * len(evidence.shapes))
    errors = estimator.estimate_errors(evidence.totals, evidence.voxel_size, calibration.structures)
    with np.errstate(divide="ignore", invalid="ignore"):
        margins = np.abs(np.array(errors.size_interval) / errors.predicted - 1)
    margins[:, errors.predicted == 0] = math.nan
    deviations = np.subtract(evidence.scan_features, calibration.scan_feature_medians)
    is_unlike = bool((np.abs(deviations) / calibration.scan_feature_sds > MAX_SCAN_Z_SCORE).any())
    return CaseQuality(
        tuple(
            StructureQuality(
                dice,
                tuple(_find_flags(evidence, index, calibration.structures[index], dice, is_unlike)),
                (float(margins[0, index]), float(margins[1, index])),
            )
            for index, dice in enumerate(errors.dice.tolist())
        )
    )


def find_uncertain_locations(evidence: CaseEvidence) -> list[UncertainLocation]:
    """Return the least certain locations, by the Dice that each is expected to cost."""
    errors = estimator.compute_uncertain_area(evidence.areas)
    sizes = evidence.totals[:, Feature.PREDICTED]
    costs = errors / np.maximum(sizes + errors.sum(0), 1) * _is_local_peak(errors)
    order = np.argsort(-costs, axis=None, kind="stable")[:MAX_LOCATION_COUNT]
    return [
        UncertainLocation(int(index) + 1, _get_peak_location(evidence, int(slice_index), index))
        for slice_index, index in zip(*np.unravel_index(order, costs.shape), strict=True)
        if costs[slice_index, index] > 0
    ]


def _is_local_peak(errors: np.ndarray) -> np.ndarray:
    return errors == ndimage.maximum_filter1d(errors, PEAK_WINDOW_SLICE_COUNT, axis=0)


def _get_peak_location(evidence: CaseEvidence, slice_index: int, index: int) -> Location:
    position = evidence.peak_positions[slice_index, index].tolist()
    return Location(evidence.plane, ((slice_index + 0.5) / len(evidence.areas), *position))


def _find_flags(
    evidence: CaseEvidence, index: int, usual: StructureCalibration, dice: float, is_unlike: bool
) -> Iterator[Flag]:
    shape, errors = evidence.shapes[index], estimator.compute_uncertain_area(evidence.areas)
    worst_index = errors[:, index].argmax() if errors[:, index].any() else len(errors) // 2
    least_certain = _get_peak_location(evidence, int(worst_index), index)
    if shape.center is None:
        if dice == 0:
            yield Flag(FlagKind.MISSING, least_certain)
    else:
        if dice < MIN_UNFLAGGED_DICE:
            yield Flag(FlagKind.LOW_DICE, least_certain)
        if shape.fragment_center and shape.component_count > usual.max_component_count:
            yield Flag(FlagKind.FRAGMENTED, Location(evidence.plane, shape.fragment_center))
        size = evidence.totals[index, Feature.PREDICTED] * evidence.voxel_size
        z_score = (math.log(size) - usual.log_size) / usual.log_size_sd
        if abs(z_score) > estimator.MAX_SIZE_Z_SCORE:
            kind = FlagKind.LARGE if z_score > 0 else FlagKind.SMALL
            yield Flag(kind, Location(evidence.plane, shape.center))
        if shape.border_point and usual.border_fraction <= MAX_UNUSUAL_BORDER_FRACTION:
            yield Flag(FlagKind.CUT, Location(evidence.plane, shape.border_point))
    if is_unlike:
        yield Flag(FlagKind.UNLIKE_TRAINING, least_certain)
