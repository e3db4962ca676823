"""The operations behind a model's `PostprocessingStep`s.

Each takes a class's `Components` and the table (slice, component) of the areas that earlier steps
have left. It returns what to keep, as Booleans that broadcast to that table.
"""

from collections.abc import Callable, Sequence

import numpy as np

from cogan.errors import CoganError
from cogan.inference.components import Components, Confidence, find_components
from cogan.model.postprocessing_steps import (
    FILTER_CONNECTED_COMPONENTS,
    KEEP_LARGEST_COMPONENTS,
    REMOVE_LOW_CONFIDENCE_COMPONENTS,
    REMOVE_LOW_CONFIDENCE_END_SLICES,
    PostprocessingStep,
)

MIN_BACKGROUND_PROBABILITY = 0.01  # ratios between lower values are noise
# A structure that is connected in a volume can have several components on one of its slices.
VOLUME_STEP_NAMES = (KEEP_LARGEST_COMPONENTS, REMOVE_LOW_CONFIDENCE_END_SLICES)


def remove_low_confidence_components(
    components: Components, areas: np.ndarray, *, min_confidence: float
) -> np.ndarray:
    """Keep the largest component, and those with a mean probability of `min_confidence`."""
    is_kept = keep_largest_components(components, areas, count=1)
    if len(is_kept) > 1:
        is_kept |= _compute_background_means(components, areas) <= 1 - min_confidence
    return is_kept


def remove_low_confidence_end_slices(
    components: Components, areas: np.ndarray, *, min_confidence: float, exponent: float = 1
) -> np.ndarray:
    """Keep the slices from the first to the last confident one.

    A slice is confident if its peak is at least `min_confidence` times the 75th percentile of the
    class's peaks, raised to `exponent`.
    """
    peaks, is_kept = components.peaks, np.ones((len(areas), 1), bool)
    if len(indices := np.flatnonzero(peaks * areas.any(1))):
        threshold = min_confidence * np.percentile(peaks[indices], 75) ** exponent
        confident = indices[peaks[indices] >= threshold]
        is_kept[indices[(indices < confident[0]) | (indices > confident[-1])]] = False
    return is_kept


def keep_largest_components(components: Components, areas: np.ndarray, *, count: int) -> np.ndarray:
    """Keep the `count` largest components."""
    return np.argsort(np.argsort(-areas.sum(0), stable=True)) < count


def filter_connected_components(
    components: Components,
    areas: np.ndarray,
    *,
    min_size_fraction: float,
    max_background_ratio: float,
) -> np.ndarray:
    """Keep the components that are large and confident, relative to the others.

    Args:
        components: Of one class.
        areas: What is left of them.
        min_size_fraction: The smallest size that is kept, relative to the largest component.
        max_background_ratio: The highest mean background probability that is kept, relative to
            the most confident of the remaining components.
    """
    sizes = areas.sum(0)
    is_kept = sizes >= min_size_fraction * sizes.max()
    if is_kept.sum() > 1:
        means = _compute_background_means(components, areas)
        is_kept &= means <= max_background_ratio * max(
            means[is_kept].min(), MIN_BACKGROUND_PROBABILITY
        )
    return is_kept


OPERATIONS: dict[str, Callable[..., np.ndarray]] = {
    REMOVE_LOW_CONFIDENCE_COMPONENTS: remove_low_confidence_components,
    REMOVE_LOW_CONFIDENCE_END_SLICES: remove_low_confidence_end_slices,
    KEEP_LARGEST_COMPONENTS: keep_largest_components,
    FILTER_CONNECTED_COMPONENTS: filter_connected_components,
}


def apply_step(components: Components, areas: np.ndarray, step: PostprocessingStep) -> np.ndarray:
    """Return the table `areas` of `components`, with 0 for what `step` removes."""
    return areas * OPERATIONS[step.name](components, areas, **step.parameters)


def apply_postprocessing(
    mask: np.ndarray, confidence: Confidence, steps: Sequence[PostprocessingStep]
) -> None:
    """Apply `steps` in order to `mask` (slice, row, column), in place."""
    if not steps:
        return
    for step in steps:
        if step.name not in OPERATIONS:
            raise CoganError(
                f"The model's post-processing step {step.name!r} is unknown. Update napari-cogan."
            )
    class_indices = {index for step in steps for index in step.class_indices}
    for components in find_components(mask, confidence, class_indices):
        areas = components.areas
        for step in steps:
            if components.class_index in step.class_indices:
                areas = apply_step(components, areas, step)
        mask[components.select_voxels(areas == 0)] = 0


def select_slice_steps(
    steps: Sequence[PostprocessingStep], is_2d: bool
) -> list[PostprocessingStep]:
    """Return those of `steps` that apply to a single slice. That of a 2D image takes all."""
    return [step for step in steps if is_2d or step.name not in VOLUME_STEP_NAMES]


def _compute_background_means(components: Components, areas: np.ndarray) -> np.ndarray:
    return (components.background_sums * (areas > 0)).sum(0) / np.maximum(areas.sum(0), 1)
