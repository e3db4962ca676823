"""Pseudo-labels from post-processed whole cases: which to trust, their pool and stored form."""

import io
import json
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch

from cogan.model.plan import Plan
from cogan.model.preprocessing import pad_or_crop_images
from cogan.quality.evidence import Feature
from cogan.quality.fitting import CalibrationCase
from cogan.study.annotations import SliceKey
from cogan.study.split import TrainingSplit, subsample_items
from cogan.tasks import finish
from cogan.training.pools import LabelledPool, compute_pool_capacity, load_slices
from cogan.training.segmented_cases import SegmentedCase, decode_soft_labels

MIN_LABEL_DICE = 0.7  # of a structure on the labelled slices, before it is pseudo-labelled
MIN_SIZE_FRACTION = 0.3  # of the median size; a smaller structure may have been missed
MIN_SLICE_COUNT, MAX_SLICE_COUNT = 20, 3000  # fewer slices would be memorized
MIN_EMPTY_FRACTION = 0.25  # of the pool, if it cannot hold every slice


@dataclass(frozen=True, eq=False)
class PseudoLabels:
    """The targets of some unlabelled slices."""

    keys: list[SliceKey]
    encoded: list[np.ndarray]  # as from `encode_soft_labels`, for each key
    unknown: np.ndarray  # (slice, structure): True where the structure is not pseudo-labelled

    @cached_property
    def stored_bytes(self) -> bytes:
        """The compressed form, which `from_bytes` reads."""
        buffer = io.BytesIO()
        np.savez_compressed(
            buffer,
            keys=np.array(json.dumps(self.keys)),
            shapes=np.array([labels.shape for labels in self.encoded]),
            values=np.concatenate(self.encoded, axis=None),
            unknown=self.unknown,
        )
        return buffer.getvalue()

    @classmethod
    def from_bytes(cls, stored_bytes: bytes) -> PseudoLabels:
        """Return the pseudo-labels in `stored_bytes`."""
        with np.load(io.BytesIO(stored_bytes)) as arrays:
            shapes, keys = arrays["shapes"], json.loads(arrays["keys"].item())
            parts = np.split(arrays["values"], shapes.prod(1).cumsum()[:-1])
            encoded = [part.reshape(shape) for part, shape in zip(parts, shapes, strict=True)]
            return cls([SliceKey(*key) for key in keys], encoded, arrays["unknown"])

    def build_pool(
        self, split: TrainingSplit, plan: Plan, allowed_keys: Collection[SliceKey]
    ) -> LabelledPool | None:
        """Return a pool of those of the slices that are still in `allowed_keys`, if any."""
        indices = {key: index for index, key in enumerate(self.keys) if key in allowed_keys}
        pool, keys = finish(load_slices(split, plan, list(indices), "Preparing pseudo-labels"))
        if not keys:
            return None
        structure_count, canvas_size = len(split.structures), pool.images.shape[2:]
        soft_labels = torch.empty(len(keys), structure_count + 1, *canvas_size, dtype=torch.uint8)
        for row, key in zip(soft_labels, keys, strict=True):
            decoded = decode_soft_labels(self.encoded[indices[key]][None], structure_count)
            row[:] = pad_or_crop_images(decoded[0], canvas_size)
        unknown = torch.from_numpy(
            np.pad(self.unknown[[indices[key] for key in keys]], [(0, 0), (1, 0)])
        )
        return LabelledPool(
            pool.images, pool.sizes, soft_labels, unknown if unknown.any() else None
        )


def find_unreliable_structures(cases: Sequence[CalibrationCase]) -> np.ndarray:
    """Return Booleans (case, structure): True where a mask must not become a pseudo-label.

    A pseudo-label that lacks a structure teaches the networks never to find it. So a structure
    is marked unless it has `MIN_LABEL_DICE` on the labelled slices, and where it is very small.
    """
    sizes = np.array(
        [c.evidence.totals[:, Feature.PREDICTED] * c.evidence.voxel_size for c in cases]
    )
    overlaps, areas = np.zeros((2, sizes.shape[1]))
    for comparison in filter(None, (case.comparison for case in cases)):
        overlaps += comparison.overlap
        areas += comparison.true_area + comparison.totals[:, Feature.PREDICTED]
    is_learned = 2 * overlaps > MIN_LABEL_DICE * areas
    return ~is_learned | find_undersized_structures(sizes)


def find_undersized_structures(sizes: np.ndarray) -> np.ndarray:
    """Return True where `sizes` (case, structure) are 0, or far below the structure's median."""
    return sizes <= MIN_SIZE_FRACTION * np.median(sizes, 0)


def make_pseudo_labels(
    split: TrainingSplit,
    plan: Plan,
    cases: Sequence[SegmentedCase],
    is_unreliable: np.ndarray,
    allowed_keys: Collection[SliceKey],
) -> PseudoLabels | None:
    """Return pseudo-labels for a bounded sample of the slices of `cases` in `allowed_keys`."""
    foreground, empty = list[tuple[int, SliceKey]](), list[tuple[int, SliceKey]]()
    for case_index in np.flatnonzero(~is_unreliable.all(1)).tolist():
        segmented = cases[case_index]
        for key in split.study.list_slice_keys(segmented.case, segmented.plane):
            if key in allowed_keys:
                (foreground if segmented.mask[key.slice_index].any() else empty).append(
                    (case_index, key)
                )
    capacity = min(compute_pool_capacity(split, plan), MAX_SLICE_COUNT)
    empty = subsample_items(
        empty, max(capacity - len(foreground), int(MIN_EMPTY_FRACTION * capacity))
    )
    selected = sorted(empty + subsample_items(foreground, capacity - len(empty)))
    if len(selected) < MIN_SLICE_COUNT:
        return None
    encoded = []
    for case_index, key in selected:
        labels = cases[case_index].encode_soft_labels([key.slice_index])[0]
        labels[:, np.append(False, is_unreliable[case_index])[labels[0]]] = 0
        encoded.append(labels)
    case_indices, keys = map(list, zip(*selected, strict=True))
    return PseudoLabels(keys, encoded, is_unreliable[case_indices])
