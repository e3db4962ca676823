"""Removing the shear of a gantry tilt, for files whose readers need orthogonal axes.

Each slice is shifted in its plane by whole pixels. That changes no value, can be undone, and moves
a voxel by at most half a pixel along each axis.
"""

from dataclasses import dataclass, replace

import numpy as np

from cogan.io.grid import Grid

MIN_SHIFT = 0.01  # pixels, over the whole stack
MAX_IN_PLANE_COSINE = 0.02


@dataclass(frozen=True, eq=False)
class ShearCorrection:
    """The map from `sheared_grid` to the orthogonal `grid`, which is larger in plane."""

    sheared_grid: Grid
    grid: Grid
    offsets: np.ndarray  # for each slice, the index in `grid` of its first pixel

    def apply(self, array: np.ndarray) -> np.ndarray:
        """Return `array` on `grid`, padded with its minimum. Axes after the third are kept."""
        shape = *self.grid.shape, *array.shape[3:]
        result = np.full(shape, np.fmin.reduce(array, None), array.dtype, order="F")
        for slice_index in range(len(self.offsets)):
            result[self._get_region(slice_index)] = array[:, :, slice_index]
        return result

    def invert(self, array: np.ndarray) -> np.ndarray:
        """Return `array`, which is on `grid`, on `sheared_grid`."""
        return np.stack([array[self._get_region(n)] for n in range(len(self.offsets))], axis=2)

    def _get_region(self, slice_index: int) -> tuple[slice, slice, int]:
        starts = self.offsets[slice_index]
        first, second = map(slice, starts, starts + self.sheared_grid.shape[:2], strict=True)
        return first, second, slice_index


def find_shear_correction(grid: Grid) -> ShearCorrection | None:
    """Return the correction for `grid`, or None unless its last axis is oblique to its slices."""
    plane_vectors, slice_vector = grid.affine[:3, :2], grid.affine[:3, 2]
    first, second = (plane_vectors / np.linalg.norm(plane_vectors, axis=0)).T
    shift = np.linalg.lstsq(plane_vectors, slice_vector)[0]  # in pixels per slice
    shifts = np.outer(range(grid.shape[2]), shift)
    if grid.is_2d or abs(first @ second) > MAX_IN_PLANE_COSINE or np.abs(shifts).max() < MIN_SHIFT:
        return None
    offsets = shifts.round().astype(int)
    start, padding = offsets.min(axis=0), np.ptp(offsets, axis=0)
    affine = grid.affine.copy()
    affine[:3, 2] -= plane_vectors @ shift
    affine[:3, 3] += plane_vectors @ start
    shape = *(padding + grid.shape[:2]).tolist(), grid.shape[2]
    return ShearCorrection(grid, replace(grid, shape=shape, affine=affine), offsets - start)
