"""Conversion between a 2D Boolean region and polygons, with pixel centers at integers."""

from collections.abc import Iterator, Sequence

import numpy as np
from skimage.measure import find_contours

SNAP_DISTANCE = 0.02  # in pixels, for coordinates that were rounded in mm
# A keyhole's channel bends by this much, so that it passes through no pixel center.
CHANNEL_OFFSET = 0.125

type Point = tuple[float, float]


def fill_polygons(polygons: Sequence[np.ndarray], shape: Sequence[int]) -> np.ndarray:
    """Return the pixels whose centers are inside an odd number of `polygons`, or on an edge.

    A polygon has a (row, column) for each vertex. Nested polygons and keyholes both make holes.
    """
    starts = _snap(np.concatenate(polygons))
    ends = _snap(np.concatenate([np.roll(polygon, -1, axis=0) for polygon in polygons]))
    rows, columns = _intersect_rows(starts, ends, shape[0])
    crossing_counts = np.zeros((shape[0], shape[1] + 1), np.uint8)
    np.add.at(crossing_counts, (rows, np.ceil(columns).clip(0, shape[1]).astype(int)), 1)
    region = (crossing_counts.cumsum(axis=1, dtype=np.uint8)[:, :-1] & 1).astype(bool)
    # Tools that trace a mask put the edges through the centers of its outermost pixels.
    column_crossings = _intersect_rows(starts[:, ::-1], ends[:, ::-1], shape[1])[::-1]
    points = np.concatenate([starts, np.c_[rows, columns], np.c_[column_crossings]])
    is_center = (np.abs(points - points.round()) < 1e-9).all(axis=1)
    centers = points[is_center].round()
    region[tuple(centers[((centers >= 0) & (centers < shape)).all(axis=1)].astype(int).T)] = True
    return region


def trace_polygons(region: np.ndarray) -> Iterator[np.ndarray]:
    """Yield a polygon for each piece of `region`, from which `fill_polygons` restores it exactly.

    A channel of zero width joins each hole to the outline around it. This keyhole form is read
    correctly whether a program combines polygons by union or by parity.
    """
    if not region.any():
        return
    padded = np.pad(region, 1)
    outlines: list[list[Point]] = []
    holes: dict[Point, list[Point]] = {}  # keyed by the vertex at which the channel starts
    for closed_ring in find_contours(padded, 0.5):
        ring = np.roll(closed_ring[:-1], -closed_ring[:-1, 0].argmin(), axis=0)
        points: list[Point] = list(map(tuple, ring.tolist()))
        top, column = points[0]
        if not padded[int(top), int(column)]:  # the pixel above the topmost vertex
            outlines.append(points)
            continue
        start = np.flatnonzero(~padded[: int(top) + 1, int(column)])[-1] + 0.5
        channel = [(start + 0.25, column + CHANNEL_OFFSET), (top - 0.25, column + CHANNEL_OFFSET)]
        holes[start, column] = [*channel, *points, points[0], *channel[::-1], (start, column)]
    for outline in outlines:
        vertices, pending = [], outline[::-1]
        while pending:
            vertices.append(pending.pop())
            pending += holes.pop(vertices[-1], [])[::-1]
        yield _remove_collinear_vertices(np.array(vertices)) - 1


def _snap(points: np.ndarray) -> np.ndarray:
    return np.where(np.abs(points - points.round()) < SNAP_DISTANCE, points.round(), points)


def _intersect_rows(
    starts: np.ndarray, ends: np.ndarray, row_count: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return the (rows, columns) at which edges cross the rows. An edge excludes its lower end."""
    limits = np.ceil(np.sort([starts[:, 0], ends[:, 0]], axis=0)).clip(0, row_count).astype(int)
    counts = limits[1] - limits[0]
    edges = np.repeat(np.arange(len(starts)), counts)
    rows = limits[0, edges] + np.arange(len(edges)) - (counts.cumsum() - counts)[edges]
    steps = (ends - starts)[edges]
    return rows, starts[edges, 1] + (rows - starts[edges, 0]) * steps[:, 1] / steps[:, 0]


def _remove_collinear_vertices(polygon: np.ndarray) -> np.ndarray:
    before, after = polygon - np.roll(polygon, 1, axis=0), np.roll(polygon, -1, axis=0) - polygon
    return polygon[before[:, 0] * after[:, 1] != before[:, 1] * after[:, 0]]
