"""Fitting a model's calibration to the patients that its training segmented."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from cogan.quality import estimator
from cogan.quality.calibration import Calibration, StructureCalibration
from cogan.quality.estimator import ErrorSamples, compute_expected_error, estimate_errors
from cogan.quality.evidence import CaseEvidence, Feature, LabelComparison

BOOTSTRAP_COUNT = 200
INTERVAL_QUANTILES = (0.05, 0.95)
# The final model over the one that held patients out: its true error for equal evidence, and its
# expected error. Both were measured on development splits of five tasks, and varied little.
FINAL_SCALE_RATIO, FINAL_EVIDENCE_RATIO = 1.15, 0.76
# Floors of the SDs, since a few patients can be alike by chance.
MIN_LOG_SIZE_SD, MIN_SCAN_FEATURE_SD = 0.2, 0.1
COMPONENT_COUNT_QUANTILE = 0.95
MAD_TO_SD = 1.4826


@dataclass(frozen=True, eq=False)
class CalibrationCase:
    """One case that a training segmented whole. See `fit_calibration`."""

    patient: str  # groups the cases of one patient, and is not stored
    evidence: CaseEvidence
    comparison: LabelComparison | None = None
    is_held_out: bool = False


def fit_calibration(cases: Sequence[CalibrationCase]) -> Calibration:
    """Return the calibration for `Model.calibration`. The result depends on `cases` alone.

    Pass one `CalibrationCase` for each case, held out or not, that was segmented whole while the
    held-out patients were still unseen; at least one. For each:

    - `patient` is `Case.patient`.
    - `evidence` is `EvidenceAccumulator.measure_case(mask, slices)`, after `add_batch` for each
      `ProbabilityBatch`, with the mask that the chosen post-processing gives.
    - `comparison` is `EvidenceAccumulator.compare_with_labels(mask, labels)` if the case has any
      label. Held-out cases set the level. The others give the Dice on trained slices, for advice.
    - `is_held_out` is whether the networks had seen no label of the patient.
    """
    structure_count = len(cases[0].evidence.shapes)
    held_out = [case for case in cases if case.is_held_out and case.comparison]
    samples = _collect_samples(held_out, structure_count)
    log_scales, log_scale_sds = estimator.fit_log_scales(samples)
    fractions = estimator.fit_false_negative_fractions(samples)
    trained = [case for case in cases if not case.is_held_out]
    structures = [
        StructureCalibration(
            log_scale=float(log_scales[index] + np.log(FINAL_SCALE_RATIO)),
            log_scale_sd=float(log_scale_sds[index]),
            false_negative_fraction=float(fractions[index]),
            prevalence=_estimate_prevalence(cases, index),
            held_out_patient_count=int(np.count_nonzero(samples.slice_count[:, index])),
            held_out_slice_count=int(samples.slice_count[:, index].sum()),
            held_out_dice=_compute_pooled_dice(held_out, index),
            trained_dice=_compute_pooled_dice(trained, index),
            **_describe_masks(cases, index),
        )
        for index in range(structure_count)
    ]
    dice, replicates = _estimate_mean_dice(cases, samples, structures)
    features = np.array([case.evidence.scan_features for case in cases])
    return Calibration(
        tuple(
            replace(s, expected_dice=float(d), dice_interval=_compute_interval(d, r))
            for s, d, r in zip(structures, dice, replicates.T, strict=True)
        ),
        float(dice.mean()),
        _compute_interval(dice.mean(), replicates.mean(1)),
        len(samples.expected),
        tuple(np.median(features, 0).tolist()),
        tuple((np.maximum(features.std(0), MIN_SCAN_FEATURE_SD) * (1 + 1 / len(cases))).tolist()),
    )


def _collect_samples(held_out: Sequence[CalibrationCase], structure_count: int) -> ErrorSamples:
    patients = list(dict.fromkeys(case.patient for case in held_out))
    sums = np.zeros((len(ErrorSamples._fields), len(patients), structure_count))
    for case in held_out:
        comparison = case.comparison
        assert comparison
        sums[:, patients.index(case.patient)] += ErrorSamples(
            compute_expected_error(comparison.totals),
            comparison.totals[:, Feature.PREDICTED] - comparison.overlap,
            comparison.true_area - comparison.overlap,
            comparison.slice_count,
        )
    return ErrorSamples(*sums)


def _estimate_mean_dice(
    cases: Sequence[CalibrationCase],
    samples: ErrorSamples,
    structures: Sequence[StructureCalibration],
) -> tuple[np.ndarray, np.ndarray]:
    """Return each structure's mean expected Dice, and its (replicate, structure) bootstrap."""
    totals = np.stack([case.evidence.totals for case in cases])
    voxel_sizes = np.array([[case.evidence.voxel_size] for case in cases])
    offset = np.log(FINAL_SCALE_RATIO * FINAL_EVIDENCE_RATIO)
    _, patient_indices = np.unique([case.patient for case in cases], return_inverse=True)

    def compute_mean(log_scales: np.ndarray, weights: np.ndarray) -> np.ndarray:
        dice = estimate_errors(totals, voxel_sizes, structures, log_scales + offset).dice
        return weights @ np.nan_to_num(dice) / np.maximum(weights @ np.isfinite(dice), 1e-9)

    rng, replicates, held_out_count = np.random.default_rng(0), [], len(samples.expected)
    for _ in range(BOOTSTRAP_COUNT):
        drawn = rng.choice(held_out_count, held_out_count)
        log_scales, sds = estimator.fit_log_scales(ErrorSamples(*(a[drawn] for a in samples)))
        # A bootstrap of a few patients is too narrow, so the posterior's width is added to it.
        weights = rng.exponential(size=patient_indices.max() + 1)[patient_indices]
        replicates.append(compute_mean(log_scales + sds * rng.normal(), weights))
    mean = compute_mean(estimator.fit_log_scales(samples)[0], np.ones(len(cases)))
    return mean, np.array(replicates)


def _compute_interval(estimate: float, replicates: np.ndarray) -> tuple[float, float]:
    low, high = np.quantile(replicates, INTERVAL_QUANTILES)
    return float(min(low, estimate)), float(max(high, estimate))


def _compute_pooled_dice(cases: Sequence[CalibrationCase], index: int) -> float | None:
    comparisons = [case.comparison for case in cases if case.comparison]
    area = sum(c.totals[index, Feature.PREDICTED] + c.true_area[index] for c in comparisons)
    return float(2 * sum(c.overlap[index] for c in comparisons) / area) if area else None


def _estimate_prevalence(cases: Sequence[CalibrationCase], index: int) -> float:
    """Return the fraction of `cases` with the structure, allowing for missed ones."""
    is_found = np.array([case.evidence.shapes[index].component_count > 0 for case in cases])
    is_labelled = np.array([bool(c.comparison and c.comparison.true_area[index]) for c in cases])
    if not is_found.any():
        return 1.0
    sensitivity = is_found[is_labelled].mean() if is_labelled.any() else 1.0
    present_count = np.count_nonzero(is_found | is_labelled)
    return float(present_count / (present_count + sensitivity * (len(cases) - present_count)))


def _describe_masks(cases: Sequence[CalibrationCase], index: int) -> dict:
    """Return the fields of `StructureCalibration` that describe the structure's usual mask."""
    found = [case.evidence for case in cases if case.evidence.shapes[index].component_count]
    if not found:  # with nothing known to be usual, no size or shape is unusual
        log_size = float(np.log(cases[0].evidence.voxel_size))
        return {
            "log_size": log_size,
            "log_size_sd": 10.0,
            "max_component_count": 99,
            "border_fraction": 1,
        }
    log_sizes = np.log([e.totals[index, Feature.PREDICTED] * e.voxel_size for e in found])
    sd = max(MAD_TO_SD * np.median(np.abs(log_sizes - np.median(log_sizes))), MIN_LOG_SIZE_SD)
    shapes = [evidence.shapes[index] for evidence in found]
    counts = [shape.component_count for shape in shapes]
    return {
        "log_size": float(np.median(log_sizes)),
        "log_size_sd": float(sd * (1 + 2 / len(found))),  # both estimates are noisy
        "max_component_count": int(np.quantile(counts, COMPONENT_COUNT_QUANTILE, method="higher")),
        "border_fraction": float(np.mean([shape.border_point is not None for shape in shapes])),
    }
