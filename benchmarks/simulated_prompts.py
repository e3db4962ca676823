"""The prompts of a simulated reader, who sees the ground truth and has an imprecise hand."""

import numpy as np
from scipy import ndimage

from cogan.prompts.inputs import Box, Point, SliceImage, find_enclosing_box, get_corners
from cogan.prompts.segmenter import PromptSegmenter

BOX_JITTER_FRACTION = 0.05  # the standard deviation of each edge, of the box's side
MIN_BOX_JITTER = 0.5  # pixels
CLICK_DEPTH_FRACTION = 0.6  # a click lands anywhere this deep in the error, of its greatest depth
MIN_PROMPTED_FRACTION, MIN_BOXED_FRACTION = 0.05, 0.25  # of the boundary that is left to redraw


def count_boundary_pixels(region: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """Count the boundary pixels of `truth`, those that `region` misses, and its false ones."""
    true, proposed = (mask & ~ndimage.binary_erosion(mask) for mask in (truth, region))
    near_true, near_proposed = map(ndimage.binary_dilation, (true, proposed))
    return np.array([true.sum(), (true & ~near_proposed).sum(), (proposed & ~near_true).sum()])


def correct_structure(
    segmenter: PromptSegmenter,
    image: SliceImage,
    mask: np.ndarray,
    truth: np.ndarray,
    class_index: int,
    max_prompt_count: int,
    rng: np.random.Generator,
) -> tuple[np.ndarray, int, int]:
    """Return `mask` with `class_index` corrected towards `truth`, and the prompts and undos used.

    The reader draws a box if much of the boundary is wrong, and otherwise clicks. A prompt that
    makes the boundary worse is undone, and still counts.
    """
    true_region, prompts, prompt_count = truth == class_index, [], 0

    def compute_error(candidate: np.ndarray) -> float:
        total, missed, false = count_boundary_pixels(candidate == class_index, true_region)
        return (missed + false) / (2 * total) if (candidate == class_index).any() else 1.0

    while (
        prompt_count < max_prompt_count and (error := compute_error(mask)) > MIN_PROMPTED_FRACTION
    ):
        if (prompt_count == 0 and error > MIN_BOXED_FRACTION) or not (mask == class_index).any():
            prompt = draw_box(true_region, rng)
        else:
            prompt = draw_click(mask == class_index, true_region, rng)
        corrected = segmenter.apply_prompts(image, mask, class_index, [*prompts, prompt])
        prompt_count += 1
        if compute_error(corrected) <= error:
            mask, prompts = corrected, [*prompts, prompt]
    return mask, prompt_count, prompt_count - len(prompts)


def draw_box(truth: np.ndarray, rng: np.random.Generator) -> Box:
    """Return a jittered box around the Boolean `truth`."""
    corners = get_corners(find_enclosing_box(truth))
    deviation = np.maximum(BOX_JITTER_FRACTION * (corners[1] - corners[0]), MIN_BOX_JITTER)
    start, end = rng.normal(corners, deviation).tolist()
    return Box(tuple(start), tuple(end))


def draw_click(region: np.ndarray, truth: np.ndarray, rng: np.random.Generator) -> Point:
    """Return a jittered click in the thickest error of `region`, which differs from `truth`."""
    depths = [ndimage.distance_transform_edt(error) for error in (region & ~truth, truth & ~region)]
    is_positive = bool(depths[1].max() >= depths[0].max())
    depth = depths[is_positive]
    components, _ = ndimage.label(depth >= CLICK_DEPTH_FRACTION * depth.max())
    sizes = np.bincount(components.ravel())
    deepest = max(np.unique(components[depth == depth.max()]), key=lambda label: sizes[label])
    position = rng.choice(np.argwhere(components == deepest)) + rng.uniform(-0.5, 0.5, 2)
    return Point(tuple(position.tolist()), is_positive)
