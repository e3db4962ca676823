"""Static figures of a case's worst slice."""

import io
from collections.abc import Mapping

import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.collections import LineCollection
from matplotlib.colors import ListedColormap, Normalize
from matplotlib.figure import Figure

from cogan.evaluation import drawing, error_maps
from cogan.evaluation.boxes import IndexedMask, find_bounding_box
from cogan.evaluation.case_evaluation import CaseEvaluation
from cogan.evaluation.maps import MAP_COLORS, MAP_TITLES, REGION_COLORS, MapKind, RegionKind
from cogan.evaluation.summary import find_worst_slice
from cogan.io.scan import read_scan
from cogan.io.structures import IGNORE


def render_worst_slice(
    evaluation: CaseEvaluation,
    tolerance: float,
    maps: Mapping[MapKind, IndexedMask] | None = None,
    title: str = "",
) -> bytes:
    """Return a PNG of the worst slice's outlines, and its errors and distances if it is scored.

    `maps` defaults to the final mask, and `title` to the case's name.
    """
    class_indices = evaluation.class_indices
    worst = find_worst_slice(error_maps.compute_slice_results(evaluation, class_indices))
    slice_index, masks = worst.slice_index, dict(maps or {MapKind.FINAL: evaluation.predicted_mask})
    if evaluation.context:
        masks[MapKind.CURRENT] = evaluation.current_mask
    if evaluation.indexed_truth and worst.is_scored:
        masks[MapKind.TRUTH] = evaluation.indexed_truth.mask

    figure = Figure(figsize=(11 if worst.is_scored else 4.5, 3.9), dpi=90, layout="constrained")
    suffix = "" if evaluation.grid.is_2d else f", slice {slice_index}"
    figure.suptitle(f"{title or evaluation.name}{suffix}", parse_math=False)
    axes = figure.subplots(1, 3 if worst.is_scored else 1, squeeze=False)[0]
    slices = np.stack([mask.values[slice_index] for mask in masks.values()])
    _draw_images(axes, evaluation, slice_index, np.any((slices > 0) & (slices != IGNORE), axis=0))
    for kind, mask in masks.items():
        segments = drawing.compute_mask_outlines(mask, class_indices, slice_index)
        _draw_segments(axes[0], segments, MAP_COLORS[kind], MAP_TITLES[kind])
    axes[0].set_title("Outlines")
    axes[0].legend(fontsize=7, facecolor="#222222", labelcolor="white", loc="lower left")
    if worst.is_scored:
        _draw_errors(axes[1], evaluation, slice_index)
        _draw_distances(figure, axes[2], evaluation, slice_index, tolerance)
    return encode_png(figure)


def encode_png(figure: Figure) -> bytes:
    """Return `figure` encoded as PNG."""
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png")
    return buffer.getvalue()


def _draw_images(
    all_axes: np.ndarray, evaluation: CaseEvaluation, slice_index: int, foreground: np.ndarray
) -> None:
    """Draw the image in each of `all_axes`, cropped to `foreground` with a margin."""
    pixels, (low, high) = np.zeros(foreground.shape), (0.0, 1.0)
    if evaluation.image:
        scan = read_scan(evaluation.image, evaluation.plane)
        pixels, (low, high) = scan.pixels[0, slice_index], scan.get_display_range()
    box = find_bounding_box(foreground if foreground.any() else ~foreground)
    margin = max(side.stop - side.start for side in box) // 2 + 4
    (top, bottom), (left, right) = (
        (max(side.start - margin, 0) - 0.5, min(side.stop + margin, length) - 0.5)
        for side, length in zip(box, foreground.shape, strict=True)
    )
    aspect = evaluation.spacing[1] / evaluation.spacing[2]
    for axes in all_axes:
        axes.imshow(pixels, cmap="gray", vmin=low, vmax=high, aspect=aspect)
        axes.set(xlim=(left, right), ylim=(bottom, top), xticks=[], yticks=[])


def _draw_errors(axes: Axes, evaluation: CaseEvaluation, slice_index: int) -> None:
    for kind, find_regions in (
        (RegionKind.FALSE_POSITIVE, error_maps.find_false_positives),
        (RegionKind.FALSE_NEGATIVE, error_maps.find_false_negatives),
    ):
        regions = find_regions(evaluation, evaluation.class_indices)
        region = error_maps.compose_volume(regions, evaluation.predicted.shape)[slice_index]
        rgba = region[..., None] * drawing.convert_to_rgba(REGION_COLORS[kind])
        axes.imshow(rgba, aspect=axes.get_aspect())
    axes.set_title("Marked wrongly (orange), missed (blue)")


def _draw_distances(
    figure: Figure, axes: Axes, evaluation: CaseEvaluation, slice_index: int, tolerance: float
) -> None:
    for segments, colors in drawing.compute_distance_outlines(
        evaluation, evaluation.annotated_class_indices, slice_index, tolerance
    ):
        _draw_segments(axes, segments, colors)
    limit = drawing.SCALE_IN_TOLERANCES * tolerance
    colors = drawing.get_distance_colors(np.linspace(-limit, limit, 201), tolerance)
    scale = ScalarMappable(Normalize(-limit, limit), ListedColormap(colors))
    figure.colorbar(scale, ax=axes, label=f"too small  ←  {evaluation.grid.unit}  →  too large")
    axes.set_title("Distance from the true boundary")


def _draw_segments(
    axes: Axes, segments: np.ndarray, colors: str | np.ndarray, label: str = ""
) -> None:
    lines = LineCollection(list(segments[..., ::-1]), colors=colors, label=label, capstyle="round")
    axes.add_collection(lines, autolim=False)
