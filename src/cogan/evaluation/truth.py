"""A case's ground truth, indexed for scoring."""

from collections.abc import Collection, Iterable, Mapping
from functools import cached_property

import numpy as np

from cogan.evaluation.boxes import Box, IndexedMask
from cogan.io.structures import IGNORE


class IndexedTruth:
    """A ground truth and where it is known. All predictions of a case share one.

    Args:
        values: Class indices (slice, row, column), with IGNORE where no class is known.
        class_indices: The annotated classes. Others are not scored.
        known_by_class: The Boolean volume in which a class is known. A class without one is known
            wherever `values` is not IGNORE.
    """

    def __init__(
        self,
        values: np.ndarray,
        class_indices: Collection[int],
        known_by_class: Mapping[int, np.ndarray],
    ) -> None:
        self.values, self.class_indices = values, class_indices
        self._known_by_class = known_by_class
        self._counts_by_volume_id: dict[int, np.ndarray] = {}  # most classes share one volume

    @cached_property
    def mask(self) -> IndexedMask:
        """`values` with its bounding boxes."""
        return IndexedMask(self.values)

    def crop_known_voxels(self, class_index: int, box: Box) -> np.ndarray:
        """Return the Boolean region within `box` in which `class_index` is known."""
        known = self._known_by_class.get(class_index)
        return self.values[box] != IGNORE if known is None else known[box]

    def count_known_voxels(self, class_index: int) -> np.ndarray:
        """Return the number of voxels on each slice in which `class_index` is known."""
        if class_index not in self.class_indices:
            return np.zeros(len(self.values), int)
        known = self._known_by_class.get(class_index)
        if id(known) not in self._counts_by_volume_id:
            slices = (values != IGNORE for values in self.values) if known is None else known
            self._counts_by_volume_id[id(known)] = np.array([*map(np.count_nonzero, slices)])
        return self._counts_by_volume_id[id(known)]

    def find_scored_slices(self, class_indices: Iterable[int]) -> np.ndarray:
        """Return for each slice whether any of `class_indices` is known on it."""
        counts = sum(map(self.count_known_voxels, class_indices), np.zeros(len(self.values), int))
        return counts > 0
