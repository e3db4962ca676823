"""Clinical measurements of a mask: sizes, diameters, intensities and the cardiothoracic ratio."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import ndimage, spatial

from cogan.evaluation.boxes import IndexedMask
from cogan.io.grid import Grid, Plane, change_plane
from cogan.io.structures import Structure, normalize_name
from cogan.study.current_mask import CurrentMask

EIGHT_CONNECTIVITY = np.ones((3, 3), bool)


def get_size_unit(grid: Grid) -> str:
    """Return "mL" for a volume, "cm²" for a 2D image, or "pixels" if the spacing is unknown."""
    if not grid.is_calibrated:
        return "pixels"
    return "cm²" if grid.is_2d else "mL"


def convert_to_size(voxel_count: int, grid: Grid, plane: Plane) -> float:
    """Return the volume or area of `voxel_count` voxels, in the unit of `get_size_unit`."""
    if not grid.is_calibrated:
        return float(voxel_count)
    if grid.is_2d:
        return voxel_count * math.prod(grid.get_view_spacing(plane)[1:]) / 100
    return voxel_count * abs(float(np.linalg.det(grid.affine[:3, :3]))) / 1000


@dataclass(frozen=True, eq=False)
class CardiothoracicRatio:
    """Two horizontal lines between pixel edges, each as (end, row or column)."""

    heart: np.ndarray
    chest: np.ndarray

    @property
    def ratio(self) -> float:
        """The heart's width over the chest's."""
        return float(np.ptp(self.heart[:, 1]) / np.ptp(self.chest[:, 1]))


def measure_cardiothoracic_ratio(
    mask: np.ndarray, structures: Sequence[Structure]
) -> CardiothoracicRatio | None:
    """Return the ratio in a (1, row, column) `mask`, or None without a heart and both lungs.

    They are the `structures` whose names contain "heart" and "lung".
    """
    if len(mask) > 1:
        return None
    names = [normalize_name(structure.name) for structure in structures]
    heart, lungs = (
        np.isin(mask[0], [index for index, name in enumerate(names, 1) if keyword in name])
        for keyword in ("heart", "lung")
    )
    if not (heart.any() and lungs.any()):
        return None
    result = CardiothoracicRatio(_find_width_line(heart), _find_width_line(lungs))
    has_both_lungs = result.chest[0, 1] < result.heart[:, 1].mean() < result.chest[1, 1]
    return result if has_both_lungs and result.ratio < 1 else None


class StructureMeasurements(NamedTuple):
    """One structure's measurements. NaN is unknown or undefined."""

    size: float = math.nan  # in the unit of `get_size_unit`
    diameter: float = math.nan  # of `measure_longest_diameter`, in the grid's unit
    intensities: Sequence[tuple[float, float]] = ()  # each channel's mean and standard deviation


class MaskMeasurements(NamedTuple):
    """The measurements of each structure of a mask, and its ratio, or NaN if that has none."""

    structures: list[StructureMeasurements]
    cardiothoracic_ratio: float


def measure_mask(mask: CurrentMask, pixels: np.ndarray | None = None) -> MaskMeasurements:
    """Measure `mask`, with intensities if `pixels` (slice, row, column, channel) are given."""
    grid, indexed_mask = mask.case.grid, IndexedMask(mask.values)

    def measure_structure(class_index: int) -> StructureMeasurements:
        if class_index not in indexed_mask.boxes:
            return StructureMeasurements(0.0 if class_index <= mask.class_count else math.nan)
        box, region = indexed_mask.crop_class(class_index)
        channels = () if pixels is None else np.moveaxis(pixels[box], -1, 0)
        return StructureMeasurements(
            convert_to_size(int(np.count_nonzero(region)), grid, mask.plane),
            measure_longest_diameter(region, grid, mask.plane),
            [_compute_mean_and_deviation(channel[region]) for channel in channels],
        )

    ratio = measure_cardiothoracic_ratio(mask.values, mask.structures)
    return MaskMeasurements(
        [measure_structure(index) for index in range(1, len(mask.structures) + 1)],
        ratio.ratio if ratio else math.nan,
    )


def measure_longest_diameter(region: np.ndarray, grid: Grid, plane: Plane) -> float:
    """Return the longest axial diameter of a Boolean `region` in `plane`, in the grid's unit.

    It is the largest distance between two voxel centers in one 8-connected component of one axial
    slice of `grid`. A 2D image is measured in its own plane.
    """
    measured_plane, diameter = grid.resolve_plane("axial"), 0.0
    steps = grid.get_view_steps(measured_plane)[1:]
    step_lengths = np.linalg.norm(steps, axis=1)
    for slice_region in change_plane(region, plane, measured_plane):
        components, _ = ndimage.label(slice_region, EIGHT_CONNECTIVITY)
        for label, box in enumerate(ndimage.find_objects(components), 1):
            if np.subtract(components[box].shape, 1) @ step_lengths > diameter:  # an upper bound
                points = _find_row_ends(components[box] == label) @ steps
                diameter = max(diameter, float(spatial.distance.pdist(points).max()))
    return diameter


def _find_row_ends(component: np.ndarray) -> np.ndarray:
    """Return each row's first and last pixel, which include the vertices of the convex hull."""
    first, last = component.argmax(1), component.shape[1] - 1 - component[:, ::-1].argmax(1)
    return np.column_stack([np.tile(np.arange(len(component)), 2), np.concatenate([first, last])])


def _compute_mean_and_deviation(values: np.ndarray) -> tuple[float, float]:
    if not len(values := values[np.isfinite(values)]):
        return math.nan, math.nan
    deviation = values.std(dtype=np.float64, ddof=1) if len(values) > 1 else math.nan
    return float(values.mean(dtype=np.float64)), float(deviation)


def _find_width_line(region: np.ndarray) -> np.ndarray:
    left, right = np.flatnonzero(region.any(axis=0))[[0, -1]]
    row = np.mean([np.flatnonzero(region[:, column]).mean() for column in (left, right)])
    return np.array([[row, left - 0.5], [row, right + 0.5]])
