"""Voxel grids, and reorientation between storage order and viewing planes.

A view is indexed (slice, row, column). It is a permutation and flip of the stored array, never a
resampling, so a brush stroke stays in one slice of an oblique scan.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Literal

import numpy as np
from nibabel import orientations

type Plane = Literal["axial", "coronal", "sagittal"]

# The direction in which slice, row and column indices increase, in the radiological view.
PLANE_DIRECTIONS: dict[Plane, str] = {"axial": "SPL", "coronal": "PIL", "sagittal": "LIP"}
OPPOSITE_DIRECTIONS = dict(zip("LRAPSI", "RLPAIS", strict=True))
THICK_SLICE_RATIO = 1.5
LPS_TO_RAS = np.diag([-1.0, -1.0, 1.0])


@dataclass(frozen=True, eq=False)
class Grid:
    """The geometry of an image in storage order."""

    shape: tuple[int, ...]  # always three axes
    affine: np.ndarray  # voxel to RAS world
    channel_count: int = 1
    is_calibrated: bool = True  # the affine is in mm, as opposed to pixels
    has_position: bool = True  # the affine gives patient coordinates, not only an orientation
    modality: str = ""  # from the header, if it has one
    qform: np.ndarray | None = None  # of a NIfTI file, if it disagrees with the sform in `affine`
    is_qform_preferred_by_itk: bool = False

    @classmethod
    def from_radiograph(
        cls,
        row_count: int,
        column_count: int,
        pixel_spacing_mm: Sequence[float] | None = None,
        axis_codes: str = "IL",
    ) -> Grid:
        """Return a grid of shape (1, row_count, column_count), without a position.

        `pixel_spacing_mm` is (height, width). `axis_codes` has the anatomical directions in which
        the row and column indices increase.
        """
        row_direction, column_direction = (
            np.eye(3)["RASLPI".index(code) % 3] * (1 if code in "RAS" else -1)
            for code in axis_codes
        )
        height, width = pixel_spacing_mm or (1.0, 1.0)
        affine = np.eye(4)
        affine[:3, :3] = np.column_stack(
            [
                np.cross(row_direction, column_direction),
                row_direction * height,
                column_direction * width,
            ]
        )
        return cls(
            (1, row_count, column_count),
            affine,
            is_calibrated=pixel_spacing_mm is not None,
            has_position=False,
        )

    @classmethod
    def from_lps(
        cls, size: Sequence[int], axis_vectors: np.ndarray, origin: Sequence[float]
    ) -> Grid:
        """Return the grid for DICOM or ITK geometry, in LPS coordinates and mm.

        `size` is (columns, rows, slices). The columns of the 3 × 3 `axis_vectors` are the
        displacement per voxel along each, and `origin` is the center of the first voxel.
        """
        affine = np.eye(4)
        affine[:3] = LPS_TO_RAS @ np.column_stack([axis_vectors, origin])
        if not is_valid_affine(affine):
            raise ValueError("its header gives no valid position in space")
        if size[2] == 1:  # a radiograph's axis order, so that a PNG file can be its mask
            return cls(tuple(size[::-1]), affine[:, [2, 1, 0, 3]])
        return cls(tuple(size), affine)

    def from_stack(self, stack: np.ndarray) -> np.ndarray:
        """Convert `stack` (slice, row, column, ...) to `from_lps` storage order, or back."""
        return stack if self.shape[0] == 1 else stack.swapaxes(0, 2)

    @property
    def is_2d(self) -> bool:
        """Whether any axis has length 1."""
        return 1 in self.shape

    @property
    def itk_affine(self) -> np.ndarray:
        """The affine with which programs built on ITK, such as 3D Slicer, show the image."""
        if self.qform is not None and self.is_qform_preferred_by_itk:
            return self.qform
        return self.affine

    @property
    def unit(self) -> str:
        """The unit of distances: "mm" or "pixels"."""
        return "mm" if self.is_calibrated else "pixels"

    @cached_property
    def acquired_plane(self) -> Plane | None:
        """The plane of a 2D image or of thick slices. None for a nearly isotropic volume."""
        for plane in PLANE_DIRECTIONS:
            if self.get_view_shape(plane)[0] == 1:
                return plane
        for plane in PLANE_DIRECTIONS:
            thickness, *pixel_spacing = self.get_view_spacing(plane)
            if thickness >= THICK_SLICE_RATIO * max(pixel_spacing):
                return plane
        return None

    def resolve_plane(self, preferred_plane: Plane | None) -> Plane:
        """Return `preferred_plane` for a volume, and otherwise the acquired or axial plane."""
        return (None if self.is_2d else preferred_plane) or self.acquired_plane or "axial"

    def get_view_shape(self, plane: Plane) -> tuple[int, ...]:
        """Return the (slice, row, column) shape in `plane`."""
        return tuple(self.shape[axis] for axis in self._source_axes[plane])

    def get_view_spacing(self, plane: Plane) -> tuple[float, ...]:
        """Return the (slice, row, column) voxel size in `plane`, in `unit`."""
        sizes = np.linalg.norm(self.affine[:3, :3], axis=0)
        return tuple(float(sizes[axis]) for axis in self._source_axes[plane])

    def get_view_steps(self, plane: Plane) -> np.ndarray:
        """Return as rows the world displacement per slice, row and column in `plane`."""
        view_to_source = orientations.inv_ornt_aff(self._get_view_transform(plane), self.shape)
        return (self.affine @ view_to_source)[:3, :3].T

    def to_view(self, array: np.ndarray, plane: Plane) -> np.ndarray:
        """Reorient the first three axes of `array` from storage order to `plane`."""
        return orientations.apply_orientation(array, self._get_view_transform(plane))

    def to_source(self, view: np.ndarray, plane: Plane) -> np.ndarray:
        """Reorient the first three axes of `view` from `plane` to storage order."""
        transform = orientations.ornt_transform(_get_plane_orientation(plane), self._orientation)
        return orientations.apply_orientation(view, transform)

    @cached_property
    def _orientation(self) -> np.ndarray:
        return orientations.io_orientation(self.affine)

    def _get_view_transform(self, plane: Plane) -> np.ndarray:
        return orientations.ornt_transform(self._orientation, _get_plane_orientation(plane))

    @cached_property
    def _source_axes(self) -> dict[Plane, list[int]]:
        return {
            plane: np.argsort(self._get_view_transform(plane)[:, 0]).tolist()
            for plane in PLANE_DIRECTIONS
        }


@cache
def _get_plane_orientation(plane: Plane) -> np.ndarray:
    return orientations.axcodes2ornt(PLANE_DIRECTIONS[plane])


def change_plane(view: np.ndarray, source_plane: Plane, target_plane: Plane) -> np.ndarray:
    """Reorient `view` from `source_plane` to `target_plane`, without copying."""
    transform = orientations.ornt_transform(
        _get_plane_orientation(source_plane), _get_plane_orientation(target_plane)
    )
    return orientations.apply_orientation(view, transform)


def is_valid_affine(affine: np.ndarray) -> bool:
    """Return whether the 4 × 4 `affine` is finite and invertible."""
    return bool(np.isfinite(affine).all() and np.linalg.matrix_rank(affine[:3, :3]) == 3)
