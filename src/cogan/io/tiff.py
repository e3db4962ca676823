"""TIFF: a stack of pages is a volume, and a single page is a radiograph."""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import tifffile
from PIL import Image

from cogan.files import read_json
from cogan.io import raster
from cogan.io.codec import Codec
from cogan.io.grid import Grid
from cogan.io.structures import Structure

COLOR_TYPES = {"RGB", "YCBCR", "PALETTE", "SEPARATED"}
MAX_CHANNEL_COUNT = 4  # a longer axis of channels is a stack that was saved with no axis names
MM_PER_UNIT = {"mm": 1.0, "cm": 10.0, "m": 1e3, "nm": 1e-6} | dict.fromkeys(
    ("um", "µm", "μm", "\\u00b5m", "micron", "microns"), 1e-3
)
# The axes to flip, for each value of the Orientation tag. From 5, rows and columns then swap.
FLIPPED_AXES = {2: (2,), 3: (1, 2), 4: (1,), 6: (1,), 7: (1, 2), 8: (2,)}


class _Stack:
    """The pages of an open TIFF file as an array of (slice, row, column, channel)."""

    def __init__(self, file: tifffile.TiffFile) -> None:
        self.page = file.pages.first
        self.photometric = getattr(self.page.photometric, "name", "")
        self.orientation = int(self.page.tags.valueof("Orientation", 1))
        self.series = [series for series in file.series if not series.keyframe.is_reduced]
        if len({series.shape for series in self.series}) != 1:
            raise ValueError("its pages have different sizes")
        # Pages that were appended one by one are a series each.
        axes, shape = "I" + self.series[0].axes, (len(self.series), *self.series[0].shape)
        others = [n for n, axis in enumerate(axes) if axis not in "YXS" and shape[n] > 1]
        slice_axes = [n for n in others if axes[n] == "Z"] or [
            n for n in others if axes[n] != "C" or shape[n] > MAX_CHANNEL_COUNT
        ]
        if len(slice_axes) > 1:
            raise ValueError(f"its header does not say which axis of {shape[1:]} has the slices")
        self._spatial_axes = [*slice_axes, axes.index("Y"), axes.index("X")]
        self.stored_size = (1, *(shape[n] for n in self._spatial_axes))[-3:]
        self.channel_count = int(np.prod([shape[n] for n in others if n not in slice_axes]))
        self._sample_axis = axes.find("S")
        self.is_color = self.photometric in COLOR_TYPES
        if self._sample_axis >= 0 and not self.is_color and len(self.series[0].pages) > 1:
            self.channel_count *= shape[self._sample_axis]
        # Pillow reads a single page, but inverts white-is-zero only up to 8 bits.
        is_single_page = self.stored_size[0] == self.channel_count == 1
        self.is_picture = is_single_page and self.photometric != "MINISWHITE"

    def read_array(self) -> np.ndarray:
        """Return the stored samples, upright."""
        array = np.stack([series.asarray() for series in self.series])
        array = np.moveaxis(array, self._spatial_axes, range(len(self._spatial_axes)))
        array = np.flip(
            array.reshape(*self.stored_size, -1), FLIPPED_AXES.get(self.orientation, ())
        )
        array = array.swapaxes(1, 2) if self.orientation >= 5 else array
        return array.astype(np.uint8 if array.dtype == bool else array.dtype, copy=False)

    def invert(self, array: np.ndarray) -> np.ndarray:
        """Return the white-is-zero `array` with black as its lowest value."""
        if array.dtype.kind == "f":
            return np.nanmax(array) - array
        return ~array if array.dtype.kind == "i" else (2**self.page.bitspersample - 1) - array

    def convert_to_picture(self, array: np.ndarray) -> Image.Image:
        """Return the slices of the color `array`, one below the other."""
        rows = array.reshape(-1, *array.shape[2:])
        if self.channel_count > 1 or array.dtype != np.uint8 or self.photometric == "SEPARATED":
            raise ValueError("it is a color stack with more than 8-bit RGB")
        if self.photometric != "PALETTE":
            return Image.fromarray(rows)
        image, colormap = Image.fromarray(rows[..., 0]), np.asarray(self.page.colormap)
        image.putpalette((colormap.T >> 8 * int(colormap.max() > 255)).astype(np.uint8).tobytes())
        return image


def read_grid(path: Path) -> Grid:
    """Read the header. A stack has no position, and its pages are taken for axial slices."""
    with tifffile.TiffFile(path) as file:
        if (stack := _Stack(file)).is_picture:
            return raster.read_grid(path)
        slice_count, *size = stack.stored_size
        spacing = _read_spacing(path, file) if slice_count > 1 else None
    row_count, column_count = size[::-1] if stack.orientation >= 5 else size
    if slice_count == 1:
        grid = Grid.from_radiograph(row_count, column_count)
    else:
        axis_vectors = np.diag(spacing[::-1] if spacing else (1.0, 1.0, 1.0))
        grid = Grid.from_lps((column_count, row_count, slice_count), axis_vectors, (0, 0, 0))
    return replace(
        grid, channel_count=stack.channel_count, is_calibrated=bool(spacing), has_position=False
    )


def read_pixels(path: Path) -> np.ndarray:
    """Return the image in grayscale, with black as its lowest value."""
    with tifffile.TiffFile(path) as file:
        if (stack := _Stack(file)).is_picture:
            return raster.read_pixels(path)
        array = stack.read_array()
        if stack.is_color:
            gray = stack.convert_to_picture(array).convert("L")
            array = np.asarray(gray).reshape(*array.shape[:3], 1)
    array = array[..., : stack.channel_count]
    array = stack.invert(array) if stack.photometric == "MINISWHITE" else array
    return _convert_to_storage_order(array.astype(np.float32) if array.itemsize > 2 else array)


def read_mask(path: Path) -> np.ndarray:
    """Return the stored values, or a number for each color."""
    with tifffile.TiffFile(path) as file:
        if (stack := _Stack(file)).is_picture:
            return raster.read_mask(path)
        array = stack.read_array()
        values = array[..., 0]
        if stack.is_color:
            values = raster.decode_mask(stack.convert_to_picture(array), path)[0].reshape(
                values.shape
            )
    if stack.photometric == "MINISWHITE":
        # ImageJ and tifffile give this tag to masks whose background is stored as 0.
        inverted, border = stack.invert(values), np.ones(values.shape[1:], bool)
        border[1:-1, 1:-1] = False
        values = min(values, inverted, key=lambda v: np.count_nonzero(v[:, border]))
    return _convert_to_storage_order(values)


def read_colors(path: Path) -> tuple[Structure, ...]:
    """Return the nonzero values of `read_mask`, named by color. A grayscale file has none."""
    with tifffile.TiffFile(path) as file:
        if not (stack := _Stack(file)).is_color:
            return ()
        if stack.is_picture:
            return raster.read_colors(path)
        return raster.decode_mask(stack.convert_to_picture(stack.read_array()), path)[1]


def _convert_to_storage_order(array: np.ndarray) -> np.ndarray:
    return array if len(array) == 1 else array.swapaxes(0, 2)


def _read_spacing(path: Path, file: tifffile.TiffFile) -> list[float] | None:
    """Return (slice, row, column) in mm, from nnU-Net's JSON file, OME or ImageJ metadata."""
    for stem in (path.stem, re.sub(r"_\d{4}$", "", path.stem)):
        sidecar = path.with_name(f"{stem}.json")
        if sidecar.is_file() and "spacing" in (fields := read_json(sidecar)):
            if len(spacing := list(map(float, fields["spacing"]))) != 3 or min(spacing) <= 0:
                raise ValueError(f"{sidecar.name} must give 3 positive numbers as its spacing")
            return spacing
    spacing = [0.0]
    if file.ome_metadata:
        fields = dict(re.findall(r'PhysicalSize(\w+)="([^"]*)"', file.ome_metadata))
        spacing = [
            float(fields.get(axis, 0)) * MM_PER_UNIT.get(fields.get(f"{axis}Unit", "µm"), 0)
            for axis in "ZYX"
        ]
    elif fields := file.imagej_metadata:
        scale = MM_PER_UNIT.get(str(fields.get("unit")).lower(), 0)
        width, height = (1 / (resolution or 1) for resolution in file.pages.first.resolution)
        spacing = [scale * length for length in (abs(fields.get("spacing", 1)), height, width)]
    return spacing if min(spacing) > 0 else None


CODEC = Codec(
    read_grid,
    read_pixels,
    read_mask,
    read_colors=read_colors,
    read_earlier_pixels=raster.read_pixels,
)
