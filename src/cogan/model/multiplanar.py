"""Inputs in the two planes that are orthogonal to a volume's slices.

Volumes are indexed (slice, channel or class, row, column), at the working size.
"""

import math
from dataclasses import replace

import numpy as np
from torch import Tensor
from torch.nn import functional

from cogan.io.grid import Grid, Plane
from cogan.model.plan import Plan
from cogan.model.preprocessing import convert_to_inputs, get_neighbor_indices
from cogan.model.regions import DEFAULT_ROTATION_DEGREES

# Each orthogonal member's name, and the axis along which it slices a volume.
ORTHOGONAL_SLICE_AXES = {"orthogonal-rows": 2, "orthogonal-columns": 3}
MAX_THICKNESS_PIXELS = 1.25  # with thicker slices, the orthogonal planes have too little detail
MAX_VOXEL_COUNT = 2**20  # on larger volumes, the generators need the whole time budget


def get_orthogonal_plan(plan: Plan) -> Plan:
    """Return the plan of the orthogonal members of a model with `plan`."""
    return replace(
        plan,
        neighbor_spacing_mm=plan.cell_size,
        neighbor_steps=(1,),
        max_rotation_degrees=DEFAULT_ROTATION_DEGREES,
    )


def supports_orthogonal_planes(plan: Plan, grid: Grid, plane: Plane) -> bool:
    """Return whether a volume on `grid`, sliced in `plane`, is small and nearly isotropic."""
    is_thick = grid.get_view_spacing(plane)[0] > MAX_THICKNESS_PIXELS * plan.pixel_size
    if plan.is_2d or plan.fixed_size or is_thick:
        return False
    pixel_count = math.prod(plan.get_working_size(grid, plane))
    return compute_isotropic_depth(plan, grid, plane) * pixel_count <= MAX_VOXEL_COUNT


def compute_isotropic_depth(plan: Plan, grid: Grid, plane: Plane) -> int:
    """Return the slice count at which voxels of the working size are cubes."""
    return max(
        round(grid.get_view_shape(plane)[0] * grid.get_view_spacing(plane)[0] / plan.pixel_size), 1
    )


def resample_depth(volume: Tensor, depth: int) -> Tensor:
    """Return `volume` linearly resampled to `depth` slices."""
    if len(volume) == depth:
        return volume
    size = (depth, *volume.shape[2:])
    resampled = functional.interpolate(volume.swapaxes(0, 1)[None], size, mode="trilinear")
    return resampled[0].swapaxes(0, 1)


def build_orthogonal_inputs(
    preprocessed: np.ndarray, plan: Plan, depth: int, slice_axis: int
) -> Tensor:
    """Return the inputs for every slice along `slice_axis` of a volume resampled to `depth`.

    `preprocessed` is the result of `preprocess_slices`, and `plan` is the orthogonal plan.
    """
    volume = resample_depth(convert_to_inputs(np.array(preprocessed[:, None]), plan), depth)
    slices = volume.swapaxes(0, slice_axis)
    neighbor_indices = get_neighbor_indices(range(len(slices)), len(slices), plan.pixel_size, plan)
    return slices[neighbor_indices].flatten(1, 2)
