"""2D radiographs and masks in PNG, JPEG, TIFF, BMP and GIF, through Pillow."""

from pathlib import Path

import numpy as np
from PIL import ExifTags, Image, ImageOps, PngImagePlugin

from cogan.io.codec import Codec, MaskExport, UnsupportedMaskError
from cogan.io.grid import Grid
from cogan.io.mask_colors import ColorStructure, get_color_name, label_colors
from cogan.io.mask_notices import record_notice
from cogan.io.structures import (
    Structure,
    format_header_comment,
    get_structure_rgb,
    parse_header_comment,
)

GRAYSCALE_MODES = {"L", "I", "F", "I;16", "I;16B", "I;16L"}
TRANSPOSING_ORIENTATIONS = {5, 6, 7, 8}
COLOR_MAP_NOTICE = (
    "Its colors may come from a color map. If that was scaled to each file's own range, one color "
    "is different structures in different files. Save such masks as label values."
)


def read_grid(path: Path) -> Grid:
    """Return an uncalibrated grid of the size after applying the EXIF orientation."""
    # The DPI field describes a screen or a printer, not the patient.
    with Image.open(path) as image:
        if getattr(image, "n_frames", 1) > 1 and image.format != "TIFF":  # see cogan.io.tiff
            raise ValueError("it has several frames, and no slice spacing")
        column_count, row_count = image.size
        # Pillow decodes a whole PNG to find EXIF data, so call it only if the header has some.
        if "exif" in image.info and (
            image.getexif().get(ExifTags.Base.Orientation) in TRANSPOSING_ORIENTATIONS
        ):
            row_count, column_count = column_count, row_count
    return Grid.from_radiograph(row_count, column_count)


def read_pixels(path: Path) -> np.ndarray:
    """Return the image in grayscale, of shape (1, row, column, 1)."""
    image = _load_upright(path)
    gray = np.asarray(image if image.mode in GRAYSCALE_MODES else image.convert("L"))
    return gray.astype(gray.dtype.newbyteorder("="))[None, :, :, None]


def read_mask(path: Path) -> np.ndarray:
    """Return gray levels, palette indices, or a number for each color, as (1, row, column)."""
    return decode_mask(_load_upright(path), path)[0][None]


def read_colors(path: Path) -> tuple[Structure, ...]:
    """Return the nonzero values of `read_mask`, named by color. A grayscale file has none."""
    with Image.open(path) as image:
        if image.mode in GRAYSCALE_MODES:
            return ()
    return decode_mask(_load_upright(path), path)[1]


def read_structures(path: Path) -> tuple[Structure, ...]:
    """Return the structures in the `Comment` text chunk."""
    with Image.open(path) as image:
        return parse_header_comment(str(image.info.get("Comment", "")))


def write_mask(export: MaskExport, target: Path) -> None:
    """Write a PNG: 0 and 255 for a single structure of value 1, and else a label map."""
    if target.suffix.lower() != ".png" or export.grid.shape[0] != 1:
        raise UnsupportedMaskError
    mask = export.to_label_map()
    if [structure.value for structure in export.structures] == [1]:
        mask *= 255
    image = Image.fromarray(mask[0])
    if mask.dtype == np.uint8 and mask.max() < 255:  # small values would look black
        image.putpalette([0, 0, 0, *(c for n in range(1, 256) for c in get_structure_rgb(n))])
    png_info = PngImagePlugin.PngInfo()
    png_info.add_text("Comment", format_header_comment(export.structures))
    image.save(target, "PNG", pnginfo=png_info)


def decode_mask(image: Image.Image, path: Path) -> tuple[np.ndarray, tuple[Structure, ...]]:
    """Return the results of `read_mask`, in two dimensions, and `read_colors` for `image`."""
    if image.mode in GRAYSCALE_MODES:
        return np.asarray(image), ()
    rgba = np.asarray(image.convert("RGBA"))
    pixels, alpha = rgba[..., :3], rgba[..., 3]
    if alpha.min() == 0:
        pixels = pixels * (alpha > alpha.max() // 2)[..., None]
        if not pixels.any():  # black on transparent
            return (alpha > alpha.max() // 2).astype(np.uint8), ()
    red, green, blue = np.moveaxis(pixels, -1, 0)
    if np.array_equal(red, green) and np.array_equal(red, blue):
        levels = np.flatnonzero(np.bincount(red.ravel())[1:]) + 1
        return red, tuple(Structure(int(v), get_color_name(np.full(3, v))) for v in levels)
    indices, colors = label_colors(pixels, path)
    names = list(map(get_color_name, colors))
    if image.mode == "P":
        # The palette's indices are label values if each region has one, and the background 0.
        stored, values = np.asarray(image), np.zeros(len(colors), np.uint8)
        values[indices] = stored
        if (
            values[0] == 0
            and values.tolist() != [0, 255]
            and np.array_equal(values[indices], stored)
        ):
            return stored, tuple(map(Structure, values[1:].tolist(), names[1:], strict=True))
    if len(colors) > 2 and np.ptp(colors[0]) > 0:  # a drawn mask has a neutral background
        record_notice(path, COLOR_MAP_NOTICE)
    return indices, tuple(ColorStructure(value, name) for value, name in enumerate(names) if value)


def _load_upright(path: Path) -> Image.Image:
    # Given a path, Pillow memory-maps a TIFF, which corrupts one that has an orientation tag.
    with path.open("rb") as file, Image.open(file) as image:
        image.load()
        return ImageOps.exif_transpose(image)


CODEC = Codec(
    read_grid, read_pixels, read_mask, read_structures, write_mask, read_colors=read_colors
)
