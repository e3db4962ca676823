"""The plan: how a model's inputs are resampled and normalized, and its networks sized."""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np

from cogan.io.grid import Grid, Plane


@dataclass(frozen=True)
class Plan:
    """Settings that `planning.derive_plan` takes from the data, as nnU-Net's plans are.

    The networks work on cells: squares of `pixel_unshuffle_factor` pixels at the working size.
    """

    planes: tuple[Plane, ...]  # in which the model predicts, most labelled first
    channel_count: int
    modality: str | None  # empty if it is only known not to be CT
    is_2d: bool
    pixel_size: float  # the target spacing in mm; for 2D images, a fraction of the image's size
    pixel_unshuffle_factor: int
    patch_size: tuple[int, int]  # rows and columns of a training sample
    widths: tuple[int, ...]  # feature channels at each level: nnU-Net's `features_per_stage`
    neighbor_spacing_mm: float | None  # to the nearest slices that are added as input channels
    ct_window: tuple[float, float] | None  # in HU; None scales each image by its own statistics
    max_rotation_degrees: float  # of the augmentation
    fixed_size: int | None = None  # the papers resize every slice to a square of this many pixels
    neighbor_steps: tuple[int, ...] = (1,)  # multiples of `neighbor_spacing_mm`, on either side
    # "range" maps percentiles or the CT window to 0 and 1. "robust" standardizes by the body's
    # median and spread, and takes the arcsinh of CT with the window mapped to -1 and 1.
    normalization: Literal["range", "robust"] = "range"
    # Pixels within this ratio of `pixel_size` are not resampled, since that blurs small structures.
    max_native_ratio: float = 1.0

    @property
    def slice_offsets_mm(self) -> list[float]:
        """The positions of one input's slices. Backbones take the first, middle and last."""
        spacing = self.neighbor_spacing_mm
        distances = [step * spacing for step in self.neighbor_steps] if spacing else []
        return [*(-distance for distance in distances), 0.0, *reversed(distances)]

    @property
    def input_channel_count(self) -> int:
        """The image's channels times the slices in one input."""
        return self.channel_count * len(self.slice_offsets_mm)

    @property
    def cell_size(self) -> float:
        """The size of the networks' finest cell, in the unit of `pixel_size`."""
        return self.pixel_size * self.pixel_unshuffle_factor

    @property
    def total_stride(self) -> int:
        """The number that an input's rows and columns must be multiples of."""
        return self.pixel_unshuffle_factor * 2 ** (len(self.widths) - 1)

    def get_prediction_plane(self, grid: Grid) -> Plane:
        """Return the plane in which an image on `grid` is segmented."""
        acquired_plane = grid.acquired_plane
        return grid.resolve_plane(
            acquired_plane if acquired_plane in self.planes else self.planes[0]
        )

    def get_working_size(self, grid: Grid, plane: Plane) -> tuple[int, int]:
        """Return the rows and columns of a slice of `grid` in `plane`, after resampling."""
        if self.fixed_size:
            return self.fixed_size, self.fixed_size
        extent = compute_slice_extent(grid, plane, self.is_2d)
        native_size = grid.get_view_shape(plane)[1:]
        log_ratios = np.log(extent / self.pixel_size / native_size)
        if np.abs(log_ratios).max() < math.log(self.max_native_ratio):
            return native_size[0], native_size[1]
        row_count, column_count = np.maximum(np.round(extent / self.pixel_size), 1)
        return int(row_count), int(column_count)


def compute_slice_extent(grid: Grid, plane: Plane, is_2d: bool) -> np.ndarray:
    """Return a slice's height and width in mm or, if `is_2d`, scaled to an area of 1."""
    extent = np.multiply(grid.get_view_shape(plane)[1:], grid.get_view_spacing(plane)[1:])
    return extent / math.sqrt(extent.prod()) if is_2d else extent
