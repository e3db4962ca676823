"""The regions that a person sees in a mask that was saved as a picture."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import ImageColor
from scipy import ndimage

from cogan.io.mask_notices import record_notice
from cogan.io.structures import Structure

MAX_COLOR_COUNT = 200
MAX_BLENDED_COLOR_COUNT = 16
MIN_COLOR_DISTANCE = 40  # in any channel, between two structures of a blended picture
MAX_FLAT_RANGE = 16  # in any channel, within 3 × 3 pixels
MIN_BORDER_FRACTION = 0.1  # of the picture's border, for a color to be the background
LUMINANCE_WEIGHTS = (0.299, 0.587, 0.114)
BLENDED_NOTICE = "Each pixel of a blended or compressed edge goes to the nearest structure."
COLOR_NAMES = {ImageColor.getrgb(name): name for name in sorted(ImageColor.colormap)}


@dataclass(frozen=True)
class ColorStructure(Structure):
    """A structure that only its color identifies. Its `value` means nothing outside its file."""


def get_color_name(color: np.ndarray) -> str:
    """Return the CSS name of the RGB `color`, or else "#rrggbb"."""
    return COLOR_NAMES.get(tuple(color.tolist()), f"#{color.astype(np.uint8).tobytes().hex()}")


def label_colors(pixels: np.ndarray, path: Path) -> tuple[np.ndarray, np.ndarray]:
    """Return each pixel's index into the colors of the regions, and those colors.

    `pixels`, read from `path`, is (row, column, RGB). The background has index 0. Raises
    ValueError for a photograph.
    """
    codes = _encode_colors(pixels)
    if not has_blended_colors(codes):
        _, first_indices = np.unique(codes, return_index=True)
        colors = pixels.reshape(-1, 3)[first_indices]
        indices = np.searchsorted(codes.ravel()[first_indices], codes)
    elif quantized := quantize_colors(pixels):
        indices, colors = quantized
        record_notice(path, BLENDED_NOTICE)
        # JPEG shifts a color by a different amount in each file.
        rounded = np.array([0, 128, 255], np.uint8)[(colors / 127.5).round().astype(int)]
        if path.suffix.lower() in (".jpg", ".jpeg") and len(np.unique(rounded, axis=0)) == len(
            colors
        ):
            colors = rounded
    else:
        raise ValueError("it is not a mask, having the many colors of an image")
    is_foreground = np.arange(len(colors)) != _find_background(indices, colors)
    order = np.lexsort((_encode_colors(colors), is_foreground))
    return np.argsort(order).astype(np.uint8)[indices], colors[order]


def has_blended_colors(codes: np.ndarray) -> bool:
    """Return whether most values of the 2D `codes` are scattered, as in antialiased edges.

    In a region, even a wall that is one pixel thick, nearly every pixel has two equal neighbors.
    """
    values, counts = np.unique(codes, return_counts=True)
    if len(values) <= 3 or len(values) > MAX_COLOR_COUNT:
        return len(values) > 3
    padded, (row_count, column_count) = np.pad(codes, 1, "edge"), codes.shape
    equal_counts = np.zeros(codes.shape, np.uint8)  # a pixel also equals itself
    for row, column in np.ndindex(3, 3):
        equal_counts += padded[row : row + row_count, column : column + column_count] == codes
    scattered = np.searchsorted(values, codes[equal_counts < 3])
    is_scattered = np.bincount(scattered, minlength=len(values)) > 0.2 * counts
    return bool(is_scattered.sum() >= max(len(values) / 3, 2))


def quantize_colors(pixels: np.ndarray) -> tuple[np.ndarray, np.ndarray] | None:
    """Undo antialiasing and JPEG noise in `pixels` (row, column, channel).

    Return each pixel's index into the colors of the flat regions, and those colors. Return None if
    such regions do not make up the picture.
    """
    signed, size = pixels.astype(np.int16), (3, 3, 1)
    ranges = ndimage.maximum_filter(signed, size) - ndimage.minimum_filter(signed, size)
    is_flat = ranges.max(axis=-1) <= MAX_FLAT_RANGE
    remaining, colors = signed[is_flat], list[np.ndarray]()
    while len(remaining) >= 4:
        if len(colors) == MAX_BLENDED_COLOR_COUNT:
            return None
        _, first, counts = np.unique(_encode_colors(remaining), True, return_counts=True)
        colors.append(remaining[first[counts.argmax()]])
        remaining = remaining[np.abs(remaining - colors[-1]).max(axis=-1) > MIN_COLOR_DISTANCE]
    if len(colors) < 2:
        return None
    indices, min_costs = np.zeros(is_flat.shape, np.uint8), np.full(is_flat.shape, np.inf)
    is_exact = np.zeros(is_flat.shape, bool)
    weights = LUMINANCE_WEIGHTS if pixels.shape[-1] == 3 else (1,)  # JPEG blurs hue the most
    for index, color in enumerate(colors):
        distances = np.abs(signed - color).max(axis=-1)
        is_exact |= distances <= 4 * len(color)  # JPEG distorts hue more than brightness
        # A blend of two colors may equal a third, so a region must be nearby to take a pixel.
        is_interior = ndimage.minimum_filter(distances <= MIN_COLOR_DISTANCE, 3)
        is_nearby = ndimage.maximum_filter(is_interior, 11)
        costs = np.abs(signed - color) @ weights + 256 * ~is_nearby
        indices[costs < min_costs] = index
        min_costs = np.minimum(costs, min_costs)
    if is_exact.mean() < 0.65 or is_exact[is_flat & (indices > 0)].mean() < 0.3:
        return None
    table = np.array(colors)
    return indices, np.select([table < 8, table > 247], [0, 255], table).astype(np.uint8)


def _encode_colors(pixels: np.ndarray) -> np.ndarray:
    """Return an integer for each color, in the order red, green, blue."""
    return pixels @ (256 ** np.arange(pixels.shape[-1], dtype=np.int32))


def _find_background(indices: np.ndarray, colors: np.ndarray) -> int:
    """Return the index of black, else white, else the darkest, among the border's colors."""
    border = np.concatenate([indices[0], indices[-1], indices[:, 0], indices[:, -1]])
    fractions = np.bincount(border, minlength=len(colors)) / len(border)
    is_black, is_white = colors.max(axis=1) == 0, colors.min(axis=1) == 255
    is_candidate = fractions >= min(MIN_BORDER_FRACTION, fractions.max())
    if is_black.any() and not (is_white & is_candidate).any():
        is_candidate |= is_black
    luminance = colors @ LUMINANCE_WEIGHTS
    return int(np.lexsort((luminance, ~is_white, ~is_black, ~is_candidate))[0])
