"""Resizing probabilities and labels between the working size and a scan's size."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional


def convert_to_mask(probabilities: Tensor, size: Sequence[int]) -> np.ndarray:
    """Return the uint8 argmax (slice, row, column) of `probabilities`, resized to `size` first.

    Resizing the probabilities, and not the mask, keeps the boundaries smooth.
    """
    mask = np.zeros((len(probabilities), *size), np.uint8)
    maps = probabilities.numpy()
    # Interpolation is a weighted mean, so a class that nowhere exceeds the background cannot win.
    exceeds_background = maps[:, 1:] > maps[:, :1]
    has_class = exceeds_background.any((2, 3))
    row_weights, column_weights = _get_weights(maps.shape[2:], tuple(size))
    for index in np.flatnonzero(has_class.any(1)):
        is_foreground = exceeds_background[index].any(0)
        rows = find_extent(row_weights @ is_foreground.any(1))
        columns = find_extent(column_weights @ is_foreground.any(0))
        classes = np.flatnonzero(has_class[index]) + 1
        best, *others = resize_region(maps[index, [0, *classes]], size, rows, columns)
        for class_index, resized in zip(classes, others, strict=True):
            mask[index, rows, columns][resized > best] = class_index
            np.maximum(best, resized, out=best)
    return mask


def resize_region(
    images: np.ndarray, size: Sequence[int], rows: slice, columns: slice
) -> np.ndarray:
    """Return `rows` and `columns` of what `resize_images` makes of `images` (..., row, column)."""
    if images.shape[-2:] == tuple(size):
        return images[..., rows, columns]
    row_weights, column_weights = _get_weights(images.shape[-2:], tuple(size))
    row_weights, column_weights = row_weights[rows], column_weights[columns]
    source_rows, source_columns = (
        find_extent(row_weights.any(0)),
        find_extent(column_weights.any(0)),
    )
    # In torch, since NumPy's matrix product would start a second thread pool.
    left, source, right = map(
        torch.tensor,
        (
            row_weights[:, source_rows],
            images[..., source_rows, source_columns],
            column_weights[:, source_columns],
        ),
    )
    return (left @ (source @ right.T)).numpy()


def resize_labels(labels: np.ndarray, size: Sequence[int]) -> np.ndarray:
    """Return `labels` (..., row, column) at `size`, by nearest-neighbor interpolation."""
    if labels.shape[-2:] == tuple(size):
        return labels
    rows, columns = (
        ((np.arange(length) + 0.5) * source_length / length).astype(int)
        for source_length, length in zip(labels.shape[-2:], size, strict=True)
    )
    return labels.take(rows, -2).take(columns, -1)


def find_extent(values: np.ndarray) -> slice:
    """Return the slice from the first to the last nonzero element of the 1D `values`."""
    indices = np.flatnonzero(values)
    return slice(int(indices[0]), int(indices[-1]) + 1) if len(indices) else slice(0, 0)


@lru_cache(8)
def _get_weights(source_size: tuple[int, ...], size: tuple[int, ...]) -> list[np.ndarray]:
    """Return the interpolation matrices (target, source) for the rows and for the columns."""
    is_downsampling = size[0] < source_size[0]
    return [
        functional.interpolate(
            torch.eye(source_length)[None, None],
            (length, source_length),
            mode="bilinear",
            antialias=is_downsampling,
        )[0, 0].numpy()
        for source_length, length in zip(source_size, size, strict=True)
    ]
