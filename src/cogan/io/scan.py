"""An image in memory, reoriented to a viewing plane."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from cogan.io.formats import ImageSource, read_grid, read_pixels
from cogan.io.grid import Grid, Plane

# Width and level, in Hounsfield units.
CT_WINDOWS = {"Abdomen": (350, 40), "Lung": (1400, -500), "Bone": (1000, 400), "Brain": (100, 50)}


@dataclass(frozen=True, eq=False)
class Scan:
    """The finite `pixels` of `source`, as a view of `grid` in `plane`."""

    source: ImageSource
    grid: Grid
    plane: Plane
    pixels: np.ndarray  # channel, slice, row, column; strides can be negative

    @property
    def shape(self) -> tuple[int, ...]:
        """The (slice, row, column) shape."""
        return self.pixels.shape[1:]

    @cached_property
    def spacing(self) -> tuple[float, ...]:
        """The (slice, row, column) voxel size, in `grid.unit`."""
        return self.grid.get_view_spacing(self.plane)

    @cached_property
    def intensity_ranges(self) -> list[tuple[float, float]]:
        """The 0.5th and 99.5th percentile of each channel."""
        return [_compute_percentile_range(_subsample_volume(channel)) for channel in self.pixels]

    @cached_property
    def body_statistics(self) -> list[tuple[float, float]]:
        """The median and the robust standard deviation of each channel, without the dark air."""
        statistics = []
        for channel, (low, high) in zip(self.pixels, self.intensity_ranges, strict=True):
            values = _subsample_volume(channel)
            body = values[values > low + 0.1 * (high - low)]
            lower, median, upper = np.percentile(body if body.size else values, [16, 50, 84])
            statistics.append((float(median), float(max((upper - lower) / 2, (high - low) / 50))))
        return statistics

    @cached_property
    def is_ct(self) -> bool:
        """Whether the values are Hounsfield units: air far below 0, soft tissue near 0."""
        values = _subsample_volume(self.pixels[0])
        return bool(
            self.grid.channel_count == 1
            and np.mean(values < -700) > 0.002
            and np.mean(np.abs(values) < 200) > 0.02
            and self.intensity_ranges[0][1] < 4000
        )

    @property
    def modality(self) -> str:
        """The modality in the header, else "CT" if `is_ct`, else ""."""
        if self.grid.modality not in ("", "OT"):
            return self.grid.modality
        return "CT" if self.is_ct else ""

    def get_display_range(self, channel: int = 0) -> tuple[float, float]:
        """Return the default contrast limits of `channel`: the abdomen window for CT."""
        return (
            get_window_range(*CT_WINDOWS["Abdomen"])
            if self.is_ct
            else self.intensity_ranges[channel]
        )


def get_window_range(width: float, level: float) -> tuple[float, float]:
    """Return the (low, high) limits of the window with `width` and `level`."""
    return level - width / 2, level + width / 2


def read_scan(image: Path | ImageSource, plane: Plane | None = None) -> Scan:
    """Read `image` in `plane`, by default as acquired. Non-finite values become the minimum."""
    grid = read_grid(image)
    plane = grid.resolve_plane(plane)
    pixels = np.moveaxis(grid.to_view(read_pixels(image), plane), -1, 0)
    slice_strides = np.abs(pixels.strides[2:]).tolist()
    if slice_strides != [pixels.shape[3] * pixels.itemsize, pixels.itemsize]:
        pixels = np.ascontiguousarray(pixels)  # flipped slices are as fast, and need no copy
    if pixels.dtype.kind == "f" and not (is_finite := np.isfinite(pixels)).all():
        pixels = np.where(is_finite, pixels, pixels[is_finite].min() if is_finite.any() else 0)
    return Scan(ImageSource.from_image(image), grid, plane, pixels)


def _subsample_volume(volume: np.ndarray) -> np.ndarray:
    stride = max(1, round((volume.size / 200_000) ** 0.5))
    return volume[:, ::stride, ::stride].astype(np.float32)


def _compute_percentile_range(values: np.ndarray) -> tuple[float, float]:
    low, high = np.percentile(values, [0.5, 99.5])
    if high == low:
        high = values.max() if values.max() > low else low + max(abs(low), 1)
    return float(low), float(high)
