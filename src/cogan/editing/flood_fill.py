"""Flood fill of a volume, on runs of voxels: an order of magnitude faster than `ndimage.label`."""

from collections.abc import Sequence

import numpy as np
from scipy import sparse


def flood_fill(region: np.ndarray, point: Sequence[int], is_fully_connected: bool) -> np.ndarray:
    """Return the component of the Boolean 3D `region` that contains the true voxel `point`.

    Voxels are neighbors across a face, and with `is_fully_connected` across an edge or a corner.
    """
    # The padding ends each run within its row, and keeps neighbors from wrapping around.
    padded = np.pad(region, ((0, 0), (1, 0), (1, 0)))
    voxels = padded.ravel()
    transitions = np.flatnonzero(voxels[1:] != voxels[:-1]) + 1
    transitions = np.append(transitions, voxels.size) if voxels[-1] else transitions
    starts, stops = transitions[::2].copy(), transitions[1::2].copy()
    row_stride, slice_stride = padded.shape[2], padded[0].size
    offsets = [row_stride, slice_stride]
    if is_fully_connected:
        offsets += [slice_stride - row_stride, slice_stride + row_stride]
    links = [_find_overlaps(starts, stops, offset, int(is_fully_connected)) for offset in offsets]
    sources, targets = np.concatenate(links, axis=1)
    graph = sparse.coo_array((np.ones(len(sources), bool), (sources, targets)), (len(starts),) * 2)
    _, labels = sparse.csgraph.connected_components(graph, directed=False)

    seed = np.ravel_multi_index(tuple(np.add(point, (0, 1, 1))), padded.shape)
    values = np.zeros(len(transitions) + 1, bool)
    values[1::2] = labels == labels[np.searchsorted(starts, seed, "right") - 1]
    lengths = np.diff(transitions, prepend=0, append=voxels.size)
    return values.repeat(lengths).reshape(padded.shape)[:, 1:, 1:]


def _find_overlaps(starts: np.ndarray, stops: np.ndarray, offset: int, margin: int) -> np.ndarray:
    """Return the pairs (2, n) of runs that overlap once the first is shifted and widened."""
    first_targets = np.searchsorted(stops, starts + offset - margin, "right")
    counts = np.searchsorted(starts, stops + offset + margin, "left") - first_targets
    sources = np.arange(len(starts)).repeat(counts)
    targets = np.arange(len(sources)) + (first_targets - counts.cumsum() + counts)[sources]
    return np.stack([sources, targets])
