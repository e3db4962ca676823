"""The user's prompts. Positions are (row, column), with pixel centers at integers."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from cogan.editing.mask_edit import find_bounding_box

type Position = tuple[float, float]


@dataclass(frozen=True)
class Box:
    """A box around the structure, from any corner `start` to the opposite corner `end`."""

    start: Position
    end: Position


@dataclass(frozen=True)
class Point:
    """A click inside the structure if `is_positive`, else outside it."""

    position: Position
    is_positive: bool = True


@dataclass(frozen=True)
class Scribble:
    """A polyline through `positions`, inside the structure if `is_positive`, else outside it."""

    positions: tuple[Position, ...]
    is_positive: bool = True


type Prompt = Box | Point | Scribble


@dataclass(frozen=True, eq=False)
class SliceImage:
    """The intensities (row, column) of a slice, and those that are displayed as black and white."""

    pixels: np.ndarray
    display_range: tuple[float, float]


def get_corners(box: Box) -> np.ndarray:
    """Return the lower and the upper corner of `box`, as (corner, axis)."""
    return np.sort(np.array([box.start, box.end], float), axis=0)


def find_enclosing_box(region: np.ndarray) -> Box:
    """Return the box along the outer edges of the pixels of the non-empty `region`."""
    rows, columns = find_bounding_box(region)
    return Box((rows.start - 0.5, columns.start - 0.5), (rows.stop - 0.5, columns.stop - 0.5))


def find_interior_point(region: np.ndarray) -> Point:
    """Return a positive point where the non-empty `region` is thickest."""
    rows, columns = box = find_bounding_box(region)
    depth = ndimage.distance_transform_edt(np.pad(region[box], 1))
    row, column = np.unravel_index(depth.argmax(), depth.shape)
    return Point((float(rows.start + row - 1), float(columns.start + column - 1)))


def rasterize_prompt(prompt: Prompt, shape: tuple[int, ...]) -> np.ndarray:
    """Return the Boolean pixels that `prompt` covers in a slice of `shape`. There may be none."""
    covered = np.zeros(shape, bool)
    if isinstance(prompt, Box):
        lower, upper = get_corners(prompt)
        starts, stops = np.ceil(lower).clip(0).astype(int), np.floor(upper + 1).clip(0).astype(int)
        covered[starts[0] : stops[0], starts[1] : stops[1]] = True
        return covered
    indices = np.rint(trace_path(prompt)).astype(int)
    covered[*indices[((indices >= 0) & (indices < shape)).all(axis=1)].T] = True
    return covered


def trace_path(prompt: Point | Scribble) -> np.ndarray:
    """Return positions (position, axis) along `prompt`, at most half a pixel apart."""
    vertices = np.array([prompt.position] if isinstance(prompt, Point) else prompt.positions, float)
    lengths = np.r_[0, np.linalg.norm(np.diff(vertices, axis=0), axis=1).cumsum()]
    steps = np.linspace(0, lengths[-1], int(np.ceil(2 * lengths[-1])) + 1)
    return np.stack([np.interp(steps, lengths, values) for values in vertices.T], axis=1)
