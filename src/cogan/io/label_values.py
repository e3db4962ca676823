"""Converting the values that a mask file stores to integer label values."""

from collections.abc import Collection
from itertools import pairwise
from pathlib import Path

import numpy as np

from cogan.errors import CoganError
from cogan.io.mask_colors import BLENDED_NOTICE, has_blended_colors, quantize_colors
from cogan.io.mask_notices import record_notice

MAX_LABEL_VALUE_COUNT = 200
MAX_GRAY_STRUCTURE_COUNT = 16
MIN_WHITE_FRACTION = 0.98
VOID_VALUE = 255  # unlabelled, in a label map whose other values are small
MAX_SMALL_VALUE = 38  # higher values beside 255 are gray levels


def convert_to_label_values(stored: np.ndarray, path: Path, keep_255: bool) -> np.ndarray:
    """Round, quantize or threshold `stored`. Raise CoganError if its values are an image's.

    A binary mask of 0 and 255 becomes 0 and 1, unless `keep_255`.
    """
    stored = np.nan_to_num(stored) if stored.dtype.kind == "f" else stored
    values = stored.ravel("K")  # in memory order, which is far faster for a transposed volume
    foreground = values[values != 0].astype(np.float32)
    if not foreground.size:
        return np.zeros(stored.shape, np.uint8)
    levels, max_value = np.unique(foreground), float(foreground.max())
    is_integral = bool(np.abs(levels - levels.round()).max() < 0.1)
    binary_value = np.uint8(255 if keep_255 and max_value > 1.01 else 1)
    if levels[0] > -0.1 and max_value < 2**16:
        is_full_scale = max_value in (255, 65535)
        if is_full_scale and levels[0] >= MIN_WHITE_FRACTION * max_value:
            return (stored > 0) * binary_value
        # Two levels, or small label values beside a void, are no antialiasing.
        may_be_blended = len(levels) > 2 and levels[-2] > MAX_SMALL_VALUE and is_integral
        is_picture = stored.dtype == np.uint8 and stored.shape[0] == 1
        white_count = np.count_nonzero(foreground >= 0.85 * max_value)
        gray_count = np.count_nonzero(foreground > 0.15 * max_value) - white_count
        is_blended = (
            may_be_blended
            and (is_picture or is_full_scale)
            and has_blended_colors(_select_fullest_slice(stored))
        )
        # In an enlarged mask, each level of a soft edge is a block of equal pixels.
        has_soft_edges = is_blended or (
            len(levels) > MAX_GRAY_STRUCTURE_COUNT and 0 < gray_count < white_count
        )
        if is_blended and is_picture and (quantized := quantize_colors(stored[0, ..., None])):
            indices, grays = quantized
            if grays.min() == 0 and not set(grays.flat) <= {0, 255}:
                record_notice(path, BLENDED_NOTICE)
                return grays[indices, 0][None]
        if (
            is_integral
            and not (has_soft_edges and is_full_scale)
            and len(levels) <= MAX_LABEL_VALUE_COUNT
            and not _is_noisy(stored, levels)
        ):
            return (stored.round() if stored.dtype.kind == "f" else stored).astype(
                np.min_scalar_type(round(max_value)), copy=False
            )
        # Antialiasing and JPEG ringing leave nearly every pixel close to black or to white.
        if (is_full_scale or max_value <= 1.01) and gray_count < min(
            white_count * 2, stored.size / 10
        ):
            return (stored > max_value / 2) * binary_value
    raise CoganError(
        f"{path.name} is not a mask: it holds {len(levels):,} different values from "
        f"{min(levels[0], 0):g} to {max_value:g}, as an image does. Give a label map."
    )


def find_void_value(values: Collection[int]) -> int | None:
    """Return VOID_VALUE if the nonzero `values` are that and small label values."""
    others = set(values) - {VOID_VALUE}
    has_void = VOID_VALUE in values and others and max(others) <= MAX_SMALL_VALUE
    return VOID_VALUE if has_void else None


def _select_fullest_slice(stored: np.ndarray) -> np.ndarray:
    slices = np.moveaxis(stored, int(np.argmin(stored.shape)), 0)
    return slices[np.count_nonzero(slices, axis=(1, 2)).argmax()].round().astype(np.int32)


def _is_noisy(stored: np.ndarray, levels: np.ndarray) -> bool:
    """Return whether most neighboring pixels differ, as in an image and not in a label map."""
    if len(levels) <= 8:
        return False
    lines = np.moveaxis(stored, int(np.argmax(stored.shape)), 0)
    change_count = sum(np.count_nonzero(first != second) for first, second in pairwise(lines))
    return bool(change_count > 0.6 * np.count_nonzero(stored))
