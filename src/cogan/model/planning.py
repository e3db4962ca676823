"""Deriving a plan from a training split's images and labels."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from cogan.io.grid import Plane, change_plane
from cogan.io.structures import IGNORE
from cogan.model import regions
from cogan.model.plan import Plan, compute_slice_extent
from cogan.study.annotations import SliceKey
from cogan.study.split import TrainingSplit, subsample_items

MAX_PLANNING_SLICE_COUNT = 300
# Cells across an image. The bound is lower for volumes, which have many slices to predict.
VOLUME_CELL_COUNT_RANGE, RADIOGRAPH_CELL_COUNT_RANGE = (64, 256), (64, 512)
# Few choices keep the cached preprocessed images valid as labels are added.
DOWNSAMPLING_FACTORS = (1, 1.5, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64)
MAX_NATIVE_RATIO = 1.22  # as far as the augmentation zooms
PATCH_MARGIN_CELL_COUNT = 8  # around all structures of a slice
NEIGHBOR_STEPS = (1, 2, 3, 5)
MAX_NEIGHBOR_DISTANCE_MM = 6  # more distant slices reduce accuracy
CT_SOFT_TISSUE_SPREAD = 60  # HU; the arcsinh is nearly linear within it, and logarithmic beyond

type Window = tuple[float, float]


def derive_plan(
    split: TrainingSplit,
    widths: tuple[int, ...],
    target_cell_count: int,
    max_patch_cell_count: int = 64,
) -> Plan:
    """Return the plan for `split`, which needs a label that is not empty.

    Args:
        split: The images and labels to measure.
        widths: The networks' feature channels at each level.
        target_cell_count: How many cells wide the smallest structure should be.
        max_patch_cell_count: The most cells along a side of a training patch.
    """
    foreground_keys = [key for key, label in split.labels.items() if not label.is_empty]
    sampled_keys = subsample_items(foreground_keys, MAX_PLANNING_SLICE_COUNT)
    planes = _choose_planes(split, sampled_keys)
    keys = [key for key in sampled_keys if key.plane in planes]
    views = [(split.cases[key.case_name].grid, key.plane) for key in keys]
    is_2d, channel_count = all(grid.is_2d for grid, _ in views), views[0][0].channel_count
    extents = np.array([compute_slice_extent(grid, plane, is_2d) for grid, plane in views])
    shapes = [grid.get_view_shape(plane)[1:] for grid, plane in views]
    native_pixel_size, median_extent = (
        float(np.median(extents / shapes)),
        np.median(extents, axis=0),
    )
    regions_by_class = regions.compute_region_properties(
        map(split.read_mask, keys), extents, len(split.structures)
    )
    label_extents = regions.estimate_label_extents(regions_by_class)
    rotation_degrees = regions.estimate_rotation_range(regions_by_class)

    smallest_size = min(map(regions.estimate_typical_size, filter(None, regions_by_class)))
    min_count, max_count = RADIOGRAPH_CELL_COUNT_RANGE if is_2d else VOLUME_CELL_COUNT_RANGE
    target_cell_size = np.clip(
        smallest_size / target_cell_count,
        median_extent.max() / max_count,
        median_extent.max() / min_count,
    )
    downsampling_factor = min(
        DOWNSAMPLING_FACTORS,
        key=lambda factor: abs(math.log(factor * native_pixel_size / target_cell_size)),
    )
    unshuffle_factor = 1 if downsampling_factor < 2 else 2
    cell_size = float(f"{downsampling_factor * native_pixel_size:.3g}")

    label_cell_count = np.percentile(label_extents, 75) / cell_size
    patch_cell_count = np.clip(
        label_cell_count + 2 * PATCH_MARGIN_CELL_COUNT,
        0.75 * max_patch_cell_count,
        max_patch_cell_count,
    )
    stride = 2 ** (len(widths) - 1)
    patch_rows, patch_columns = (
        max(math.ceil(cell_count / stride - 0.25), 2) * stride * unshuffle_factor
        for cell_count in np.minimum(median_extent / cell_size, patch_cell_count)
    )
    thickness = float(np.median([grid.get_view_spacing(plane)[0] for grid, plane in views]))
    neighbor_spacing = max(thickness, cell_size)
    modality, ct_window = _measure_intensities(split, sampled_keys, _compute_median_window)
    return Plan(
        planes=planes,
        channel_count=channel_count,
        modality=modality,
        is_2d=is_2d,
        pixel_size=cell_size / unshuffle_factor,
        pixel_unshuffle_factor=unshuffle_factor,
        patch_size=(patch_rows, patch_columns),
        widths=widths,
        neighbor_steps=_choose_neighbor_steps(neighbor_spacing, channel_count),
        neighbor_spacing_mm=neighbor_spacing if not is_2d and thickness <= 2 * cell_size else None,
        ct_window=ct_window,
        normalization="robust",
        max_native_ratio=MAX_NATIVE_RATIO,
        max_rotation_degrees=rotation_degrees,
    )


def convert_to_paper_plan(plan: Plan, split: TrainingSplit, image_sizes: Sequence[int]) -> Plan:
    """Return `plan` for single whole slices, resized to the nearest of `image_sizes` pixels."""
    keys = [key for key, label in split.labels.items() if not label.is_empty]
    shapes = (split.cases[key.case_name].grid.get_view_shape(key.plane) for key in keys)
    median_size = np.median([max(shape[1:]) for shape in shapes])
    fixed_size = min(image_sizes, key=lambda size: abs(size - median_size))
    return replace(
        plan,
        fixed_size=fixed_size,
        patch_size=(fixed_size, fixed_size),
        pixel_unshuffle_factor=1,
        neighbor_spacing_mm=None,
        normalization="range",
        ct_window=_measure_intensities(split, keys, _compute_range_window)[1]
        if plan.ct_window
        else None,
    )


def _choose_planes(split: TrainingSplit, keys: Sequence[SliceKey]) -> tuple[Plane, ...]:
    """Return the most labelled plane of each kind of acquisition, most labelled first.

    A few corrections in another plane are trained on, but must not change the prediction plane.
    """
    counts: dict[Plane | None, Counter[Plane]] = defaultdict(Counter)
    for key in keys:
        counts[split.cases[key.case_name].grid.acquired_plane][key.plane] += 1
    totals: Counter[Plane] = Counter()
    for plane_counts in counts.values():
        totals.update(dict(plane_counts.most_common(1)))
    return tuple(plane for plane, _ in totals.most_common())


def _choose_neighbor_steps(spacing_mm: float, channel_count: int) -> tuple[int, ...]:
    """Return fewer steps for a larger `channel_count`, to bound the input channels."""
    steps = tuple(step for step in NEIGHBOR_STEPS if step * spacing_mm <= MAX_NEIGHBOR_DISTANCE_MM)
    return steps[: len(NEIGHBOR_STEPS) // channel_count] or (1,)


def _measure_intensities(
    split: TrainingSplit, keys: Sequence[SliceKey], compute_window: Callable[[np.ndarray], Window]
) -> tuple[str | None, Window | None]:
    """Return the modality and, for CT, the window of the structures' values in 3 cases."""
    case_names = list(dict.fromkeys(key.case_name for key in keys))
    foreground_values, modalities, is_ct = [], set(), True
    for name in case_names[:: math.ceil(len(case_names) / 3)]:
        case_keys = [key for key in keys if key.case_name == name]
        scan = split.read_scan(split.cases[name], case_keys[0].plane)
        is_ct &= scan.is_ct
        # Values well below zero may be CT that was cropped too tightly to contain air.
        modalities.add(scan.modality or (None if scan.intensity_ranges[0][0] <= -20 else ""))
        for key in case_keys:
            mask = split.read_mask(key)
            pixels = change_plane(scan.pixels[0], scan.plane, key.plane)[key.slice_index]
            foreground_values.append(pixels[(mask > 0) & (mask != IGNORE)])
    modality = modalities.pop() if len(modalities) == 1 else None
    return modality, compute_window(np.concatenate(foreground_values)) if is_ct else None


def _compute_median_window(values: np.ndarray) -> Window:
    median = float(round(np.median(values), -1))
    return median - CT_SOFT_TISSUE_SPREAD, median + CT_SOFT_TISSUE_SPREAD


def _compute_range_window(values: np.ndarray) -> Window:
    low, high = np.percentile(values, [1, 99])
    margin = max(150, (high - low) / 4)
    return float(round(low - margin, -1)), float(round(high + margin, -1))
