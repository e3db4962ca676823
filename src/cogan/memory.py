"""Keeping the resident memory of large volumes low."""

import ctypes
import math
import mmap
import platform
from collections.abc import Iterable

import numpy as np


def stack_mask_slices(slices: Iterable[np.ndarray], shape: tuple[int, ...]) -> np.ndarray:
    """Return the 2D `slices` as a writable uint8 volume of `shape`, resident only in part.

    Only the rows that have foreground are written, and unwritten pages occupy no memory.
    """
    # Unlike `np.zeros`, this does not request huge pages, each of which spans several slices.
    buffer = mmap.mmap(-1, math.prod(shape), access=mmap.ACCESS_COPY)
    volume = np.frombuffer(buffer, np.uint8).reshape(shape)
    for target, values in zip(volume, slices, strict=True):
        has_foreground = values.any(axis=1)
        target[has_foreground] = values[has_foreground]
    return volume


def copy_mask(values: np.ndarray) -> np.ndarray:
    """Return a C-contiguous copy of the mask `values`, as `stack_mask_slices` does."""
    return stack_mask_slices(values, values.shape)


def release_free_memory() -> None:
    """Trim glibc's heaps, which keep gigabytes after training threads have freed them."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)
