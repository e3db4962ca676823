"""The ratio estimator of a mask's errors, with all of its statistical constants.

A structure's true error volume is a scale times the error volume that the evidence expects. The
few held-out slices estimate only that scale, and the evidence of whole volumes does the rest.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from cogan.quality.calibration import StructureCalibration
from cogan.quality.evidence import Feature

# Of the expected error. The probabilities' own expected false positives and negatives have 1.
DISAGREEMENT_WEIGHT, BOUNDARY_WEIGHT, REMOVED_WEIGHT = 0.25, 0.35, 0.1
# The normal prior of the log scale: its pooled value, and a structure's deviation from that.
PRIOR_LOG_SCALE, PRIOR_SD, STRUCTURE_SD = -0.05, 0.25, 0.15
PATIENT_SD, SLICE_SD = 0.35, 0.6  # of the log ratio that one patient, and one slice, gives
PSEUDO_ERROR_AREA = 2.0  # pixels on both sides of the ratio, which keep its logarithm finite
PRIOR_BALANCED_PATIENT_COUNT = 20  # the weight of "as many false negatives as false positives"
MIN_COMMON_PREVALENCE = 0.75  # from which an empty or tiny mask counts as an error
MAX_SIZE_Z_SCORE = 3.0
# The 90 % interval of a size reaches this multiple of the expected false positives below it, and
# of the false negatives above it.
SIZE_INTERVAL_FACTOR = 1.8


class ErrorSamples(NamedTuple):
    """Errors on labelled voxels, each as (patient, structure)."""

    expected: np.ndarray
    false_positive: np.ndarray
    false_negative: np.ndarray
    slice_count: np.ndarray


class ErrorEstimate(NamedTuple):
    """Volumes in voxels at the working size, each as (..., structure)."""

    predicted: np.ndarray
    false_positive: np.ndarray
    false_negative: np.ndarray

    @property
    def dice(self) -> np.ndarray:
        """The expected Dice. NaN where the structure is taken to be truly absent."""
        overlap = 2 * (self.predicted - self.false_positive)
        with np.errstate(invalid="ignore"):
            return overlap / (overlap + self.false_positive + self.false_negative)

    @property
    def size_interval(self) -> tuple[np.ndarray, np.ndarray]:
        """The lower and upper limits of the true volume's 90 % interval."""
        return (
            np.maximum(self.predicted - SIZE_INTERVAL_FACTOR * self.false_positive, 0),
            self.predicted + SIZE_INTERVAL_FACTOR * self.false_negative,
        )


def compute_expected_error(areas: np.ndarray) -> np.ndarray:
    """Return the uncalibrated error area for `areas` (..., Feature). It is linear in them."""
    weights = np.zeros(len(Feature))
    weights[[Feature.FALSE_POSITIVE, Feature.FALSE_NEGATIVE]] = 1
    weights[[Feature.FIRST_GENERATOR, Feature.LAST_GENERATOR]] = DISAGREEMENT_WEIGHT
    weights[Feature.GENERATOR_OVERLAP] = -2 * DISAGREEMENT_WEIGHT
    weights[[Feature.BOUNDARY, Feature.REMOVED]] = BOUNDARY_WEIGHT, REMOVED_WEIGHT
    return areas @ weights


def compute_uncertain_area(areas: np.ndarray) -> np.ndarray:
    """Return `compute_expected_error` without the part that every boundary has."""
    return np.maximum(
        compute_expected_error(areas) - BOUNDARY_WEIGHT * areas[..., Feature.BOUNDARY], 0
    )


def fit_log_scales(samples: ErrorSamples) -> tuple[np.ndarray, np.ndarray]:
    """Return each structure's posterior log scale and its SD, shrunk towards the pooled one."""
    log_ratios, precisions = _measure_log_ratios(samples)
    pooling_weights = precisions / (1 + precisions * STRUCTURE_SD**2)
    pooled_precision = PRIOR_SD**-2 + pooling_weights.sum()
    pooled = (PRIOR_LOG_SCALE / PRIOR_SD**2 + pooling_weights @ log_ratios) / pooled_precision
    log_scales, sds = update_log_scales(pooled, STRUCTURE_SD, samples)
    return log_scales, np.hypot(sds, (sds / STRUCTURE_SD) ** 2 / np.sqrt(pooled_precision))


def update_log_scales(
    prior: np.ndarray | float, prior_sd: np.ndarray | float, samples: ErrorSamples
) -> tuple[np.ndarray, np.ndarray]:
    """Return each structure's log scale and its SD, from a normal prior and `samples`."""
    log_ratios, precisions = _measure_log_ratios(samples)
    variances = 1 / (prior_sd**-2 + precisions)
    return (prior / prior_sd**2 + precisions * log_ratios) * variances, np.sqrt(variances)


def fit_false_negative_fractions(samples: ErrorSamples) -> np.ndarray:
    """Return each structure's fraction of the error that is false negative, shrunk to a half."""
    errors = (samples.false_positive + samples.false_negative).sum(0)
    observed = (samples.false_negative.sum(0) + PSEUDO_ERROR_AREA / 2) / (
        errors + PSEUDO_ERROR_AREA
    )
    patient_counts = np.count_nonzero(samples.slice_count, axis=0)
    return 0.5 + (observed - 0.5) * patient_counts / (patient_counts + PRIOR_BALANCED_PATIENT_COUNT)


def estimate_errors(
    totals: np.ndarray,
    voxel_size: np.ndarray | float,
    structures: Sequence[StructureCalibration],
    log_scales: np.ndarray | None = None,
) -> ErrorEstimate:
    """Return the calibrated errors for `totals` (..., structure, Feature) of whole cases.

    `voxel_size` and `log_scales`, which replaces the stored ones, broadcast to (..., structure).
    """
    if log_scales is None:
        log_scales = np.array([s.log_scale for s in structures])
    predicted = totals[..., Feature.PREDICTED]
    errors = np.exp(log_scales) * compute_expected_error(totals) * (predicted > 0)
    fractions = np.array([s.false_negative_fraction for s in structures])
    # Networks are confident where they miss a structure, so its usual size is the only evidence.
    is_common = np.array([s.prevalence >= MIN_COMMON_PREVALENCE for s in structures])
    usual_size = np.exp([s.log_size for s in structures]) / voxel_size
    min_size = usual_size * np.exp([-MAX_SIZE_Z_SCORE * s.log_size_sd for s in structures])
    missed = is_common * usual_size * np.maximum(1 - predicted / min_size, 0)
    return ErrorEstimate(
        predicted,
        predicted * np.tanh(errors * (1 - fractions) / np.maximum(predicted, 1)),  # at most all
        np.maximum(errors * fractions, missed),
    )


def _measure_log_ratios(samples: ErrorSamples) -> tuple[np.ndarray, np.ndarray]:
    """Return each structure's observed log scale, and its precision, which is 0 without labels."""
    errors = (samples.false_positive + samples.false_negative).sum(0)
    ratios = (errors + PSEUDO_ERROR_AREA) / (samples.expected.sum(0) + PSEUDO_ERROR_AREA)
    counts = samples.slice_count
    return np.log(ratios), (counts / (counts * PATIENT_SD**2 + SLICE_SD**2)).sum(0)
