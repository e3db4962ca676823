"""Finding the part of a volume that may contain a structure, so that the rest is skipped."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from scipy import ndimage
from torch import Tensor

from cogan.inference.resizing import find_extent
from cogan.model.ensemble import Region
from cogan.model.plan import Plan

# Below it, the other generators would need about 0.75 to make a pixel foreground.
MIN_CANDIDATE_PROBABILITY = 0.05
MAX_SAMPLING_DISTANCE_CELLS = 2  # between the localizer's slices
CONTEXT_CELL_COUNT = 16  # on each side of the candidates


class Candidates(NamedTuple):
    """The rows and the columns of each slice that the generators must segment."""

    has_row: np.ndarray  # (slice, row)
    has_column: np.ndarray  # (slice, column)

    def get_slice_indices(self, slice_indices: range) -> list[int]:
        """Return those of `slice_indices` that have candidates."""
        return [index for index in slice_indices if self.has_row[index].any()]

    def get_region(self, slice_indices: list[int]) -> Region:
        """Return the bounding box of the candidates on `slice_indices`."""
        rows, columns = (find_extent(table[slice_indices].any(0)) for table in self)
        return rows, columns


def get_sampling_step(plan: Plan, thickness: float) -> int:
    """Return the step between the localizer's slices, for slices of `thickness` mm."""
    return max(int(MAX_SAMPLING_DISTANCE_CELLS * plan.cell_size / thickness), 1)


def find_candidates(
    batches: Iterable[tuple[range, Tensor]], shape: tuple[int, ...], step: int, plan: Plan
) -> Candidates | None:
    """Return where the localizer gives any structure a low probability, with margins.

    Args:
        batches: Slice indices, and the localizer's probabilities (slice, class, row, column).
        shape: The volume's slices, rows and columns.
        step: Between the slices of `batches`.
        plan: The model's plan.

    Returns:
        None if the localizer misses a structure, which another generator may find anywhere.
    """
    tables = has_row, has_column = [np.zeros((shape[0], length), bool) for length in shape[1:]]
    peaks = []
    for indices, probabilities in batches:
        foreground = probabilities[:, 1:]
        is_candidate = (foreground.amax(1) > MIN_CANDIDATE_PROBABILITY).numpy()
        has_row[indices], has_column[indices] = is_candidate.any(2), is_candidate.any(1)
        peaks.append(foreground.amax((0, 2, 3)).numpy())
    if (np.max(peaks, 0) <= 0.5).any():
        return None
    margins = np.array([step + 1, CONTEXT_CELL_COUNT * plan.pixel_unshuffle_factor])
    return Candidates(*(ndimage.maximum_filter(table, 2 * margins + 1) for table in tables))
