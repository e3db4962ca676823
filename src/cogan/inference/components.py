"""The connected components of a predicted mask, and the model's confidence in them."""

from collections.abc import Collection, Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from scipy import ndimage
from torch import Tensor

from cogan.inference.resizing import resize_region


class Confidence(NamedTuple):
    """What post-processing needs of the probabilities, in less memory than they take."""

    background: Tensor  # its probability (slice, row, column), at the working size
    peaks: Tensor  # (slice, structure): the highest foreground probability among a class's pixels


def summarize_confidence(probabilities: Tensor) -> Confidence:
    """Return the confidence of `probabilities` (slice, class, row, column)."""
    maps = probabilities.flatten(2).numpy()
    peaks = np.zeros(maps.shape[:2], np.float32)
    slices, pixels = np.divmod(np.flatnonzero(maps[:, 0] < 0.5), maps.shape[2])
    foreground = maps[slices, :, pixels]
    np.maximum.at(peaks, (slices, foreground.argmax(1)), 1 - foreground[:, 0])
    return Confidence(probabilities[:, 0].clone(), torch.from_numpy(peaks[:, 1:]))


class Components:
    """The 26-connected components of one class. Tables are indexed (slice, component).

    Args:
        coordinates: The slice, row and column indices of the class's voxels, in C order.
        shape: The shape of their mask.
        class_index: The class, from 1.
        confidence: Of the probabilities that gave the mask.
    """

    def __init__(
        self,
        coordinates: tuple[np.ndarray, ...],
        shape: tuple[int, ...],
        class_index: int,
        confidence: Confidence,
    ) -> None:
        self.coordinates, self.class_index = coordinates, class_index
        self._shape, self._confidence = shape, confidence
        compact_coordinates = tuple(map(_remove_gaps, coordinates))
        compact = np.zeros([axis.max() + 1 for axis in compact_coordinates], bool)
        compact[compact_coordinates] = True
        labels, self._count = ndimage.label(compact, np.ones((3, 3, 3)))
        self._table_indices = coordinates[0] * self._count + labels[compact_coordinates] - 1
        self.areas = self.sum_voxels()

    @property
    def peaks(self) -> np.ndarray:
        """The class's peak probability on each slice."""
        return self._confidence.peaks[:, self.class_index - 1].double().numpy()

    @cached_property
    def background_sums(self) -> np.ndarray:
        """The table of summed background probabilities."""
        slices, rows, columns = (slice(axis.min(), axis.max() + 1) for axis in self.coordinates)
        background = resize_region(
            self._confidence.background[slices].numpy(), self._shape[1:], rows, columns
        )
        return self.sum_voxels(background[tuple(axis - axis.min() for axis in self.coordinates)])

    def sum_voxels(self, values: np.ndarray | None = None) -> np.ndarray:
        """Return the table of sums of `values`, one for each voxel, or else of voxel counts."""
        sums = np.bincount(self._table_indices, values, self._shape[0] * self._count)
        return sums.reshape(-1, self._count)

    def select_voxels(self, is_selected: np.ndarray) -> tuple[np.ndarray, ...]:
        """Return the coordinates of the voxels that the Boolean table `is_selected` marks."""
        is_voxel_selected = is_selected.ravel()[self._table_indices]
        return tuple(axis[is_voxel_selected] for axis in self.coordinates)


def find_components(
    mask: np.ndarray, confidence: Confidence, class_indices: Collection[int]
) -> Iterator[Components]:
    """Yield the components of each of `class_indices` that `mask` (slice, row, column) contains."""
    flat_indices = np.flatnonzero(mask > 0)
    classes = mask.ravel()[flat_indices]
    for class_index in class_indices:
        if len(indices := flat_indices[classes == class_index]):
            yield Components(
                np.unravel_index(indices, mask.shape), mask.shape, class_index, confidence
            )


def _remove_gaps(indices: np.ndarray) -> np.ndarray:
    """Renumber `indices` so that each gap is one wide. Outliers then add little to label."""
    is_used = np.bincount(indices) > 0
    is_used[:-1] |= is_used[1:]
    return (np.cumsum(is_used) - 1)[indices]
