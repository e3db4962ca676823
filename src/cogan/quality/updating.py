"""Updating a calibration from the masks that a user has approved, with or without corrections."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from cogan.quality import estimator
from cogan.quality.calibration import Calibration
from cogan.quality.estimator import ErrorSamples
from cogan.quality.evidence import CaseEvidence, Feature
from cogan.schema import Schema

MIN_ACCEPTED_DICE = 0.85  # a reader is assumed to correct a mask at least this far


@dataclass(frozen=True)
class Correction:
    """How an approved mask differs from the prediction, for each structure that it covers."""

    mask_id: int
    removed: tuple[float, ...]  # in the unit of `CaseEvidence.voxel_size`
    added: tuple[float, ...]
    is_major: bool  # it changed by more than smoothing does


CORRECTION_SCHEMA = Schema(
    Correction, {"mask": "mask_id", "removed": "removed", "added": "added", "major": "is_major"}
)


def update_calibration(
    calibration: Calibration, reviews: Sequence[tuple[CaseEvidence, Correction]]
) -> Calibration:
    """Return the model's `calibration` with its error scales updated by `reviews`.

    Readers leave small errors alone, so a correction is only a lower bound of the true error, and
    an unedited approval is no Dice of 1. The error is taken as the correction, or else as the
    estimate limited to what a reader would accept, whichever is larger.
    """
    if not reviews:
        return calibration
    structures = calibration.structures
    samples = ErrorSamples(*np.stack([_build_sample(calibration, *r) for r in reviews], 1))
    log_scales, sds = estimator.update_log_scales(
        np.array([s.log_scale for s in structures]),
        np.array([s.log_scale_sd for s in structures]),
        samples,
    )
    updated = (
        replace(s, log_scale=float(log_scale), log_scale_sd=float(sd))
        for s, log_scale, sd in zip(structures, log_scales, sds, strict=True)
    )
    return replace(calibration, structures=tuple(updated))


def _build_sample(
    calibration: Calibration, evidence: CaseEvidence, correction: Correction
) -> ErrorSamples:
    sizes, count = evidence.totals[:, Feature.PREDICTED], len(correction.added)
    expected = estimator.compute_expected_error(evidence.totals)
    estimated = expected * np.exp([s.log_scale for s in calibration.structures])
    corrected = np.zeros_like(sizes)
    corrected[:count] = np.add(correction.removed, correction.added) / evidence.voxel_size
    errors = np.maximum(corrected, np.minimum(estimated, 2 * sizes * (1 - MIN_ACCEPTED_DICE)))
    # The scale has no part in the estimate for an empty mask, so such a mask says nothing of it.
    is_used = (sizes > 0) & (np.arange(len(sizes)) < count)
    slice_counts = np.count_nonzero(evidence.areas[..., Feature.PREDICTED], axis=0)
    return ErrorSamples(*is_used * np.array([expected, errors / 2, errors / 2, slice_counts]))
