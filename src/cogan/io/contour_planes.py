"""Assigning the planes of a DICOM SEG or an RT structure set to the slices of an image."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from nibabel.affines import apply_affine

from cogan.io.grid import LPS_TO_RAS, Grid
from cogan.io.mask_alignment import create_grid_error
from cogan.io.mask_notices import record_notice

# Distances along the slice axis, in slices.
MAX_PLANE_EXTENT = 0.5
SAME_PLANE_DISTANCE = 0.05
ON_SLICE_DISTANCE = 0.25

OUTSIDE_NOTICE = "Some structures reach beyond the image, and those parts are left out."
RESAMPLED_NOTICE = "It was not drawn on the image's own voxels, and is resampled to the nearest."


@dataclass(frozen=True, eq=False)
class ContourTarget:
    """The image onto which the file at `path` is read.

    Args:
        path: The DICOM SEG or RT structure set.
        grid: The grid of the image.
        frame_positions: The LPS position of each acquired DICOM frame. Other slices of `grid` are
            interpolated. If it is empty, every slice counts as acquired.
    """

    path: Path
    grid: Grid
    frame_positions: Sequence[Sequence[float]]

    def convert_to_indices(self, points: np.ndarray) -> np.ndarray:
        """Return the fractional voxel indices of the LPS `points`."""
        return apply_affine(np.linalg.inv(self.grid.affine), points @ LPS_TO_RAS)

    def find_slice_axis(self, planes: Sequence[np.ndarray]) -> int:
        """Return the axis along which the indices in each of `planes` are constant."""
        extents = np.max([np.ptp(points, axis=0) for points in planes], axis=0)
        if extents.min() > MAX_PLANE_EXTENT:
            raise create_grid_error(self.path, "its planes are oblique to the image's slices")
        return int(extents.argmin())

    def check_overlap(self, planes: Sequence[np.ndarray]) -> None:
        """Raise CoganError if the bounding boxes of all `planes` of indices miss the image."""
        limits = np.array(self.grid.shape) - 0.5
        if not any(((p.max(axis=0) >= -0.5) & (p.min(axis=0) <= limits)).all() for p in planes):
            raise create_grid_error(self.path, "it lies outside the image")

    def assign_slices(self, depths: np.ndarray, axis: int) -> Iterator[tuple[int, np.ndarray]]:
        """Yield each slice index along `axis` with the indices of the `depths` that belong to it.

        An interpolated slice without a plane of its own takes that of the nearest acquired one.
        """
        slice_count = self.grid.shape[axis]
        acquired = np.arange(slice_count, dtype=float)
        if len(self.frame_positions) > 1 and axis == 2:
            acquired = self.convert_to_indices(np.array(self.frame_positions))[:, axis]
        on_slice_depths = np.concatenate([acquired, np.arange(slice_count)])
        is_inside = (depths >= -0.5) & (depths <= slice_count - 0.5)
        if not is_inside.all():
            record_notice(self.path, OUTSIDE_NOTICE)
        if (
            np.abs(depths[is_inside, None] - on_slice_depths).min(axis=1) > ON_SLICE_DISTANCE
        ).any():
            record_notice(self.path, RESAMPLED_NOTICE)
        for slice_index in range(slice_count):
            has_own_plane = np.abs(depths - slice_index).min() <= ON_SLICE_DISTANCE
            nearest_acquired = acquired[np.abs(acquired - slice_index).argmin()]
            distances = np.abs(depths - (slice_index if has_own_plane else nearest_acquired))
            if distances.min() <= 0.5 + 1e-6:
                offsets = np.abs(depths - depths[distances.argmin()])
                yield slice_index, np.flatnonzero(offsets <= SAME_PLANE_DISTANCE)
