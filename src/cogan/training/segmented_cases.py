"""Whole training cases as the model in training segments them, at the working size."""

from dataclasses import dataclass, replace

import numpy as np
import torch
from scipy import ndimage
from torch import Tensor

from cogan.inference.components import Confidence, summarize_confidence
from cogan.inference.evidence import EvidenceAccumulator
from cogan.inference.postprocessing import apply_postprocessing
from cogan.inference.probabilities import predict_probabilities
from cogan.inference.resizing import convert_to_mask
from cogan.io.case import Case
from cogan.io.grid import Plane
from cogan.model.model import Model
from cogan.quality.scan_features import select_feature_slices
from cogan.study.study import Study
from cogan.training.image_cache import read_cached_volume


@dataclass(frozen=True, eq=False)
class SegmentedCase:
    """The ensemble's result for `case`, in `plane`."""

    case: Case
    plane: Plane
    mask: np.ndarray  # (slice, row, column)
    confidence: Confidence
    accumulator: EvidenceAccumulator
    feature_slices: np.ndarray  # for `EvidenceAccumulator.measure_case`

    def with_postprocessing(self, model: Model) -> SegmentedCase:
        """Return the case with the post-processing steps of `model` applied to its mask."""
        mask = self.mask.copy()
        apply_postprocessing(mask, self.confidence, model.postprocessing_steps)
        return replace(self, mask=mask)

    def encode_soft_labels(self, slice_indices: list[int]) -> np.ndarray:
        """Return uint8 (slice, 2, row, column): each pixel's class, and its fraction to 255.

        The fraction is the sharpened probability, which keeps a boundary's subpixel position. It is
        0 beyond a pixel from the mask, so that what post-processing removed is background.
        """
        mask = self.mask[slice_indices]
        classes = np.where(mask > 0, mask, ndimage.maximum_filter(mask, 3, axes=(1, 2)))
        background = self.confidence.background[slice_indices].numpy()
        foreground = np.square(1 - background)
        fractions = np.rint(255 * foreground / (foreground + np.square(background))) * (classes > 0)
        return np.stack([classes, fractions.astype(np.uint8)], 1)


def segment_cached_case(model: Model, study: Study, case: Case) -> SegmentedCase:
    """Return the result of `model` for `case`, before post-processing."""
    plane = model.plan.get_prediction_plane(case.grid)
    volume = read_cached_volume(study, case, model.plan, plane)
    slice_count, _, *size = volume.shape
    mask, accumulator = (
        np.zeros((slice_count, *size), np.uint8),
        EvidenceAccumulator(case.grid, plane),
    )
    confidence = Confidence(
        torch.empty(mask.shape), torch.empty(slice_count, len(model.structures))
    )
    for batch in predict_probabilities(model, volume, case.grid, plane):
        indices = batch.slice_indices
        confidence.background[indices], confidence.peaks[indices] = summarize_confidence(
            batch.ensemble
        )
        mask[indices] = convert_to_mask(batch.ensemble, size)
        accumulator.add_batch(batch)
    feature_slices = volume[select_feature_slices(slice_count)]
    return SegmentedCase(case, plane, mask, confidence, accumulator, feature_slices)


def decode_soft_labels(encoded: np.ndarray, structure_count: int) -> Tensor:
    """Return (slice, each structure then IGNORE, row, column) for `encode_soft_labels`' result."""
    class_indices = np.arange(1, structure_count + 2, dtype=np.uint8)[:, None, None]
    return torch.from_numpy((encoded[:, :1] == class_indices) * encoded[:, 1:])
