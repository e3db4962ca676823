"""Placing a mask on the grid of its image. A mask is never resampled to make it fit."""

from dataclasses import replace
from pathlib import Path

import numpy as np
from scipy import ndimage

from cogan.errors import CoganError
from cogan.io.equivalent_grids import convert_equivalent_mask
from cogan.io.formats import is_segmentation_file
from cogan.io.grid import LPS_TO_RAS, Grid, Plane
from cogan.io.mask_notices import record_notice

VOXEL_ORDER_NOTICE = "The header lacks the image's position, so the mask is used voxel for voxel."


def align_to_image(
    values: np.ndarray, path: Path, mask_grid: Grid, image_grid: Grid, plane: Plane
) -> np.ndarray:
    """Return `values`, read from `path` on `mask_grid`, as a view in `plane` of `image_grid`.

    Raises CoganError if the mask is on another grid, or if its placement is ambiguous.
    """
    values, mask_grid = convert_equivalent_mask(values, mask_grid, image_grid)
    is_cropped = mask_grid.shape != image_grid.shape and is_segmentation_file(path)
    if is_cropped and (padded := _pad_to_image_grid(values, mask_grid, image_grid)) is not None:
        return image_grid.to_view(padded, plane)
    if image_grid.shape[0] == mask_grid.shape[2] == 1 and not image_grid.has_position:
        values = _convert_to_radiograph_order(values, path, mask_grid, image_grid)
        mask_grid = replace(mask_grid, shape=values.shape)
    if _is_matched_by_index(path, mask_grid, image_grid, plane):
        mask_grid = replace(mask_grid, affine=image_grid.affine, is_calibrated=False)
    upsampling_factor = _compute_upsampling_factor(path, mask_grid, image_grid, plane)
    view = mask_grid.to_view(values, mask_grid.resolve_plane(plane))
    if upsampling_factor > 1:
        view = view.repeat(upsampling_factor, 1).repeat(upsampling_factor, 2)
    return view


def create_grid_error(path: Path, cause: str) -> CoganError:
    """Return the error for the mask at `path`, which does not fit its image because of `cause`."""
    return CoganError(
        f"The mask {path.name} is on a different grid: {cause}. Export it on the image's grid."
    )


def _is_matched_by_index(path: Path, mask_grid: Grid, image_grid: Grid, plane: Plane) -> bool:
    """Return whether storage order places the mask, because the two headers cannot."""
    has_positions = mask_grid.has_position and image_grid.has_position
    if mask_grid.shape[0] == image_grid.shape[0] == 1 and not has_positions:
        return True
    if mask_grid.shape != image_grid.shape:
        if not (has_positions or mask_grid.is_2d or image_grid.is_2d):
            raise create_grid_error(path, _describe_shapes(mask_grid, image_grid))
        return False
    if np.allclose(mask_grid.affine, image_grid.affine, atol=1e-3):
        return True
    if has_positions and (
        _compute_max_corner_distance(mask_grid, image_grid, plane) <= _get_tolerance(image_grid)
        or not _has_default_geometry(mask_grid, image_grid)
    ):
        return False
    if image_grid.modality:  # converters store the rows and slices of DICOM in different orders
        raise create_grid_error(path, "its header lacks the position of its DICOM series")
    if image_grid.has_position:
        record_notice(path, VOXEL_ORDER_NOTICE)
    return True


def _has_default_geometry(mask_grid: Grid, image_grid: Grid) -> bool:
    """Return whether origin, spacing and direction are each the image's or a library's default."""

    def decompose(grid: Grid) -> tuple[np.ndarray, ...]:
        spacing = np.linalg.norm(grid.affine[:3, :3], axis=0)
        return grid.affine[:3, 3], spacing, grid.affine[:3, :3] / spacing

    defaults = (0,), (1,), (np.eye(3), LPS_TO_RAS)
    parts = zip(decompose(mask_grid), decompose(image_grid), defaults, strict=True)
    return all(
        any(np.allclose(actual, value, atol=1e-3) for value in (expected, *default_values))
        for actual, expected, default_values in parts
    )


def _convert_to_radiograph_order(
    values: np.ndarray, path: Path, mask_grid: Grid, image_grid: Grid
) -> np.ndarray:
    """Convert a 2D NIfTI mask. ITK stores columns first, and a nibabel script stores either."""
    if (np.diag(mask_grid.affine) > 0).all():
        if values.shape[0] == values.shape[1]:
            raise create_grid_error(path, "its header does not tell its rows from its columns")
        record_notice(path, VOXEL_ORDER_NOTICE)
        if values.shape[:2] == image_grid.shape[1:]:
            return np.moveaxis(values, 2, 0)
    return values.swapaxes(0, 2)


def _pad_to_image_grid(values: np.ndarray, mask_grid: Grid, image_grid: Grid) -> np.ndarray | None:
    """Undo a crop to the segments' bounding box. None if `mask_grid` is not such a crop."""
    if not values.any():  # the geometry of an empty segmentation is a placeholder
        return np.zeros(image_grid.shape, values.dtype)
    affine = image_grid.affine
    if not image_grid.has_position:
        # 3D Slicer puts the first pixel of such an image at the origin, with its axes along LPS.
        spacing = np.linalg.norm(mask_grid.affine[:3, :3], axis=0)
        spacing = spacing[::-1] if mask_grid.shape[0] == 1 else spacing
        size = image_grid.shape[::-1] if image_grid.shape[0] == 1 else image_grid.shape
        affine = Grid.from_lps(size, np.diag(spacing), (0, 0, 0)).affine
    image_to_mask = np.linalg.inv(mask_grid.affine) @ affine
    rounded = image_to_mask.round()
    if np.abs(image_to_mask - rounded).max() > 0.01 or np.abs(rounded[:3, :3]).sum() != 3:
        return None
    padded = ndimage.affine_transform(values, rounded, output_shape=image_grid.shape, order=0)
    return padded if np.count_nonzero(padded) == np.count_nonzero(values) else None


def _compute_upsampling_factor(path: Path, mask_grid: Grid, image_grid: Grid, plane: Plane) -> int:
    """Validate the mask's grid. An uncalibrated one may be smaller by an integer factor."""
    shape, expected_shape = (
        mask_grid.get_view_shape(mask_grid.resolve_plane(plane)),
        image_grid.get_view_shape(plane),
    )
    is_scalable = not (mask_grid.is_calibrated or is_segmentation_file(path))
    factor = max(expected_shape[1] // shape[1], 1) if is_scalable else 1
    if (shape[0], shape[1] * factor, shape[2] * factor) != expected_shape:
        cause = _describe_shapes(mask_grid, image_grid)
    elif mask_grid.channel_count > 1:
        cause = f"it has {mask_grid.channel_count} channels"
    elif (
        mask_grid.is_calibrated
        and image_grid.has_position
        and (distance := _compute_max_corner_distance(mask_grid, image_grid, plane))
        > _get_tolerance(image_grid)
    ):
        cause = f"its header places it {distance:.1f} mm away from its image"
    else:
        return factor
    raise create_grid_error(path, cause)


def _get_tolerance(grid: Grid) -> float:
    return min(grid.get_view_spacing("axial")) / 2


def _describe_shapes(*grids: Grid) -> str:
    mask, image = (" × ".join(str(length) for length in g.shape if length > 1) for g in grids)
    return f"it is {mask} and its image is {image}"


def _compute_max_corner_distance(first: Grid, second: Grid, plane: Plane) -> float:
    """Return the largest distance in mm between corresponding corners of two grids."""
    corners = []
    for grid in (first, second):
        voxels = np.moveaxis(np.indices((2, 2, 2)), 0, -1) * (np.array(grid.shape) - 1)
        corners.append(grid.to_view(voxels @ grid.affine[:3, :3].T + grid.affine[:3, 3], plane))
    return float(np.linalg.norm(corners[0] - corners[1], axis=-1).max())
