"""Masks of one scan, or of one of its slices."""

from collections.abc import Callable

import numpy as np
import torch

from cogan.inference.components import Confidence, summarize_confidence
from cogan.inference.evidence import EvidenceAccumulator
from cogan.inference.postprocessing import apply_postprocessing, select_slice_steps
from cogan.inference.probabilities import ProbabilityBatch, predict_probabilities
from cogan.inference.resizing import convert_to_mask
from cogan.io.scan import Scan
from cogan.methods.confidence import compute_expected_areas
from cogan.model.model import Model
from cogan.model.preprocessing import build_inputs, preprocess_slices
from cogan.quality.scan_features import select_feature_slices
from cogan.study.prediction import Prediction


def segment_scan(
    model: Model, scan: Scan, on_batch: Callable[[ProbabilityBatch], None] | None = None
) -> Prediction:
    """Return the prediction of `model` for `scan`. `on_batch` receives the probabilities."""
    slice_count, *size = scan.shape
    mask = np.zeros(scan.shape, np.uint8)
    generator_masks = {name: np.zeros(scan.shape, np.uint8) for name in model.generator_names}
    expected_areas = torch.zeros(2, len(model.structures))
    confidence = Confidence(
        torch.empty(slice_count, *model.plan.get_working_size(scan.grid, scan.plane)),
        torch.empty(slice_count, len(model.structures)),
    )
    volume = preprocess_slices(scan, model.plan)
    accumulator = EvidenceAccumulator(scan.grid, scan.plane)
    for batch in predict_probabilities(model, volume, scan.grid, scan.plane):
        indices = batch.slice_indices
        expected_areas += compute_expected_areas(batch.by_generator.mean(0)).sum(1)
        confidence.background[indices], confidence.peaks[indices] = summarize_confidence(
            batch.ensemble
        )
        accumulator.add_batch(batch)
        if on_batch:
            on_batch(batch)
        mask[indices] = convert_to_mask(batch.ensemble, size)
        for generator_mask, probabilities in zip(
            generator_masks.values(), batch.by_generator, strict=True
        ):
            generator_mask[indices] = convert_to_mask(probabilities, size)
    apply_postprocessing(mask, confidence, model.postprocessing_steps)
    # One minus the expected Dice of two masks sampled from the generators' mean; 1 if it is empty.
    disagreement = 1 - (expected_areas[0] / expected_areas[1].clamp(min=1e-6)).mean()
    evidence = accumulator.measure_case(mask, volume[select_feature_slices(slice_count)])
    return Prediction(mask, generator_masks, scan.plane, float(disagreement), evidence)


def segment_slice(model: Model, scan: Scan, slice_index: int) -> np.ndarray:
    """Return the generators' post-processed mask (row, column) of one slice of `scan`."""
    by_generator = model.predict_generators(build_inputs(scan, model.plan, [slice_index]))
    probabilities = model.average_generators(by_generator)
    mask = convert_to_mask(probabilities, scan.shape[1:])
    steps = select_slice_steps(model.postprocessing_steps, model.plan.is_2d)
    apply_postprocessing(mask, summarize_confidence(probabilities), steps)
    return mask[0]


def segment_slice_by_generator(model: Model, scan: Scan, slice_index: int) -> np.ndarray:
    """Return each generator's own mask of one slice of `scan`, as (generator, row, column)."""
    by_generator = model.predict_generators(build_inputs(scan, model.plan, [slice_index]))
    return convert_to_mask(by_generator[:: model.outer_generator_step, 0], scan.shape[1:])
