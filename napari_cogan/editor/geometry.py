"""Conversions between voxel indices, slice coordinates and screen coordinates.

Voxel and slice coordinates have voxel centers at integers. Screen coordinates are (x, y).
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from cogan.io.grid import OPPOSITE_DIRECTIONS, PLANE_DIRECTIONS, Plane, change_plane
from cogan.io.scan import Scan

type Voxel = tuple[int, ...]
type Coordinates = Sequence[float] | np.ndarray

MIN_ZOOM, MAX_ZOOM = 0.5, 64.0


@dataclass(frozen=True, eq=False)
class PlaneGeometry:
    """The radiological view in `plane` of arrays that are indexed like `scan`."""

    scan: Scan
    plane: Plane

    @cached_property
    def axes(self) -> list[int]:
        """The array axes along which the view's slice, row and column indices run."""
        source = PLANE_DIRECTIONS[self.scan.plane]
        return [
            source.index(code if code in source else OPPOSITE_DIRECTIONS[code])
            for code in PLANE_DIRECTIONS[self.plane]
        ]

    @property
    def axis(self) -> int:
        """The array axis that is normal to `plane`."""
        return self.axes[0]

    @cached_property
    def is_flipped(self) -> list[bool]:
        """Whether the view's slice, row and column indices run against their array axes."""
        source = PLANE_DIRECTIONS[self.scan.plane]
        return [code not in source for code in PLANE_DIRECTIONS[self.plane]]

    @property
    def shape(self) -> tuple[int, ...]:
        """The view's (slice, row, column) shape."""
        return tuple(self.scan.shape[axis] for axis in self.axes)

    @property
    def spacing(self) -> tuple[float, ...]:
        """The view's (slice, row, column) voxel size."""
        return tuple(self.scan.spacing[axis] for axis in self.axes)

    @property
    def orientation_letters(self) -> str:
        """The anatomical directions at the top, bottom, left and right."""
        _, down, right = list(PLANE_DIRECTIONS[self.plane])
        return OPPOSITE_DIRECTIONS[down] + down + OPPOSITE_DIRECTIONS[right] + right

    def to_view(self, voxel: Coordinates) -> np.ndarray:
        """Convert array coordinates to the view's (slice, row, column)."""
        return self._flip_coordinates(np.asarray(voxel)[self.axes])

    def to_voxel(self, coordinates: Coordinates) -> np.ndarray:
        """Convert the view's (slice, row, column) to array coordinates."""
        return self._flip_coordinates(np.asarray(coordinates))[np.argsort(self.axes)]

    def get_slice_index(self, voxel: Coordinates) -> int:
        """Return the view's index of the slice through `voxel`."""
        return int(self.to_view(voxel)[0])

    def get_slice(self, volume: np.ndarray, slice_index: int) -> np.ndarray:
        """Return the view's slice `slice_index` of `volume`, without copying."""
        return change_plane(volume, self.scan.plane, self.plane)[slice_index]

    def _flip_coordinates(self, coordinates: np.ndarray) -> np.ndarray:
        return np.where(self.is_flipped, np.subtract(self.shape, 1) - coordinates, coordinates)


@dataclass(frozen=True)
class Viewport:
    """A slice's position on a surface of `size`. All pairs are (x, y).

    Attributes:
        size: The surface's size in screen pixels.
        spacing: The size of a slice pixel, in the scan's unit.
        scale: Screen pixels per unit, the same in both directions.
        center: The slice coordinates at the center of the surface.
    """

    size: tuple[int, int]
    spacing: tuple[float, float]
    scale: float
    center: tuple[float, float]

    @classmethod
    def fit_slice(cls, geometry: PlaneGeometry, size: tuple[int, int]) -> Viewport:
        """Return the viewport in which a whole slice of `geometry` just fits into `size`."""
        (_, height, width), (_, row_spacing, column_spacing) = geometry.shape, geometry.spacing
        scale = min(size[0] / (width * column_spacing), size[1] / (height * row_spacing))
        return cls(size, (column_spacing, row_spacing), scale, ((width - 1) / 2, (height - 1) / 2))

    @property
    def magnification(self) -> np.ndarray:
        """Screen pixels per slice pixel."""
        return np.multiply(self.spacing, self.scale)

    def to_screen(self, position: Coordinates) -> np.ndarray:
        """Convert the slice coordinates `position` (column, row) to screen coordinates."""
        return np.subtract(position, self.center) * self.magnification + np.divide(self.size, 2)

    def to_slice(self, position: Coordinates) -> np.ndarray:
        """Convert the screen coordinates `position` to slice coordinates (column, row)."""
        return np.subtract(position, np.divide(self.size, 2)) / self.magnification + self.center

    def scale_resolution(self, factor: float) -> Viewport:
        """Return the same view on a surface with `factor` times as many pixels across."""
        size = round(self.size[0] * factor), round(self.size[1] * factor)
        return replace(self, size=size, scale=self.scale * factor)


def round_to_voxel(position: Coordinates) -> Voxel:
    """Return the index of the voxel that contains `position`."""
    return tuple(np.floor(np.add(position, 0.5)).astype(int).tolist())


def is_inside(voxel: Voxel, shape: Sequence[int]) -> bool:
    """Return whether `voxel` is a valid index for `shape`."""
    return all(0 <= index < length for index, length in zip(voxel, shape, strict=True))
