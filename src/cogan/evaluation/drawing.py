"""Boundaries as line segments and meshes, and their colors, for the window and the report."""

from collections.abc import Sequence

import numpy as np
from skimage import measure

from cogan.evaluation.boxes import IndexedMask, find_bounding_box, get_box_origin
from cogan.evaluation.case_evaluation import CaseEvaluation
from cogan.evaluation.maps import MAP_COLORS, MapKind
from cogan.io.structures import GREEN, YELLOW

WITHIN_TOLERANCE_COLOR, MEASUREMENT_COLOR = GREEN, YELLOW
TOO_SMALL_COLOR, TOO_LARGE_COLOR = "#2050ff", "#e03000"
SCALE_IN_TOLERANCES = 5  # the signed distance at which the color scale saturates
MAX_MESH_VOXEL_COUNT = 2_000_000

type ColoredSegments = tuple[np.ndarray, np.ndarray]  # one RGBA color, or one for each segment


def compute_outline_segments(region: np.ndarray, level: float = 0.5) -> np.ndarray:
    """Return the contour at `level` of a Boolean 2D `region`, as (segment, end, row or column)."""
    box = find_bounding_box(region)
    origin = get_box_origin(box) - 1
    contours = measure.find_contours(np.pad(region[box], 1).astype(np.float32), level)
    segments = [np.stack([points[:-1], points[1:]], axis=1) + origin for points in contours]
    return np.concatenate(segments) if segments else np.zeros((0, 2, 2))


def compute_mask_outlines(
    mask: IndexedMask, class_indices: Sequence[int], slice_index: int, level: float = 0.5
) -> np.ndarray:
    """Return the outline segments of all `class_indices` on one slice of `mask`."""
    segments = [
        compute_outline_segments(mask.values[slice_index] == class_index, level)
        for class_index in class_indices
        if mask.spans_slice(class_index, slice_index)
    ]
    return np.concatenate([np.zeros((0, 2, 2)), *segments])


def compute_distance_outlines(
    evaluation: CaseEvaluation, class_indices: Sequence[int], slice_index: int, tolerance: float
) -> list[ColoredSegments]:
    """Return one slice's predicted outlines, colored by signed distance where there is a truth."""
    outlines, mask = [], evaluation.predicted_mask
    for class_index in class_indices:
        if not mask.spans_slice(class_index, slice_index):
            continue
        comparison = evaluation.compare_class(class_index)
        if comparison and evaluation.find_scored_slices([class_index])[slice_index]:
            origin = get_box_origin(comparison.box)
            segments = compute_outline_segments(comparison.predicted[slice_index - origin[0]])
            segments += origin[1:]
            midpoints = np.insert(segments.mean(axis=1), 0, slice_index, axis=1)
            colors = get_distance_colors(comparison.compute_signed_distances(midpoints), tolerance)
        else:
            segments = compute_mask_outlines(mask, [class_index], slice_index)
            colors = convert_to_rgba(MAP_COLORS[MapKind.FINAL])
        outlines.append((segments, colors))
    return outlines


def compute_mesh(mask: IndexedMask, class_index: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the vertices, in voxels, and the triangles of a class that occurs in `mask`."""
    box, region = mask.crop_class(class_index)
    step = max(1, round((region.size / MAX_MESH_VOXEL_COUNT) ** (1 / 3)))
    padded = np.pad(region, step).astype(np.float32)
    vertices, faces, *_ = measure.marching_cubes(padded, 0.5, step_size=step)
    return vertices + get_box_origin(box) - step, faces


def get_distance_colors(distances: np.ndarray, tolerance: float) -> np.ndarray:
    """Return RGBA for signed `distances`: green within `tolerance`, warm above and blue below."""
    excess = (np.abs(distances) - tolerance) / ((SCALE_IN_TOLERANCES - 1) * tolerance)
    weight = np.clip(excess, 0, 1)[:, None]
    warm = (1 - weight) * convert_to_rgba(YELLOW) + weight * convert_to_rgba(TOO_LARGE_COLOR)
    cool = (1 - weight) * convert_to_rgba("#7fe0ff") + weight * convert_to_rgba(TOO_SMALL_COLOR)
    colors = np.where(distances[:, None] > 0, warm, cool)
    return np.where(excess[:, None] > 1e-6, colors, convert_to_rgba(WITHIN_TOLERANCE_COLOR))


def convert_to_rgba(color: str) -> np.ndarray:
    """Return the opaque RGBA, from 0 to 1, of a "#rrggbb" `color`."""
    return np.array([*bytes.fromhex(color[1:]), 255]) / 255


def get_distance_legend(tolerance: float, unit: str) -> list[tuple[str, str]]:
    """Return the (text, color) of the middle and both ends of the signed distance's scale."""
    limit = f"{SCALE_IN_TOLERANCES * tolerance:g} {unit}"
    return [
        (f"{limit} too small", TOO_SMALL_COLOR),
        (f"Within {tolerance:g} {unit}", WITHIN_TOLERANCE_COLOR),
        (f"{limit} too large", TOO_LARGE_COLOR),
    ]
