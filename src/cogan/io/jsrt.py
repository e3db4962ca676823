"""The headerless radiographs of the Japanese Society of Radiological Technology."""

from pathlib import Path

import numpy as np

from cogan.io.codec import Codec
from cogan.io.grid import Grid

IMAGE_SIDE_PIXELS = 2048
PIXEL_SPACING_MM = 0.175
MAX_STORED_VALUE = 4095


def read_grid(path: Path) -> Grid:
    """Return the fixed JSRT grid, after validating the file size."""
    byte_count, expected_byte_count = path.stat().st_size, 2 * IMAGE_SIDE_PIXELS * IMAGE_SIDE_PIXELS
    if byte_count != expected_byte_count:
        raise ValueError(
            f"it has {byte_count:,} bytes, and a JSRT image has {expected_byte_count:,}"
        )
    return Grid.from_radiograph(
        IMAGE_SIDE_PIXELS, IMAGE_SIDE_PIXELS, (PIXEL_SPACING_MM, PIXEL_SPACING_MM)
    )


def read_pixels(path: Path) -> np.ndarray:
    """Return the 12-bit values inverted, so that bone is bright."""
    stored = np.fromfile(path, ">u2").reshape(1, IMAGE_SIDE_PIXELS, IMAGE_SIDE_PIXELS, 1)
    if np.mean(stored > MAX_STORED_VALUE) > 0.01:
        raise ValueError("its values are not the big-endian 12 bits of a JSRT image")
    return MAX_STORED_VALUE - np.minimum(stored, MAX_STORED_VALUE)


CODEC = Codec(read_grid, read_pixels)
