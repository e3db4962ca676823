"""Answering prompts by region growing, with no model. Importing this imports scikit-image."""

from collections.abc import Sequence

import numpy as np
from scipy import ndimage

from cogan.editing.region_growing import grow_region
from cogan.editing.regions import set_class_region
from cogan.prompts.inputs import Box, Point, Prompt, SliceImage, get_corners, rasterize_prompt

CORE_DEPTH_FRACTION = 0.8  # of the greatest distance from a region's boundary


def apply_prompts(
    image: SliceImage, mask: np.ndarray, class_index: int, prompts: Sequence[Prompt]
) -> np.ndarray:
    """Return `mask` with the last of `prompts` applied, as `PromptSegmenter.apply_prompts` does."""
    region, prompt = mask == class_index, prompts[-1]
    covered = rasterize_prompt(prompt, mask.shape)
    seeds, excluded = np.zeros_like(region), np.zeros_like(region)
    for each in prompts:
        if isinstance(each, Box):
            center = Point(tuple(get_corners(each).mean(axis=0)))
            seeds = rasterize_prompt(center, mask.shape)
            excluded = ~rasterize_prompt(each, mask.shape)
        else:
            pixels = ndimage.binary_dilation(rasterize_prompt(each, mask.shape))
            seeds[pixels], excluded[pixels] = each.is_positive, not each.is_positive

    def grow_seeds(seeds: np.ndarray) -> np.ndarray:
        seeded = set_class_region(mask, class_index, seeds & ~excluded)
        if not (seeded == class_index).any():
            return np.zeros_like(region)
        grown = grow_region(seeded, class_index, image.pixels, image.display_range, excluded)
        return grown == class_index

    if isinstance(prompt, Box):
        region = np.where(covered, grow_seeds(seeds), region)
    elif prompt.is_positive:
        region |= ndimage.binary_propagation(covered, mask=grow_seeds(seeds) | covered)
    elif (touched := ndimage.binary_propagation(covered & region, mask=region)).any():
        if not (seeds & touched).any():  # the region was painted, grown or proposed
            depth = ndimage.distance_transform_edt(touched & ~excluded)
            seeds = depth > CORE_DEPTH_FRACTION * depth.max()
        removed = touched & ~grow_seeds(seeds & touched) | covered
        region &= ~ndimage.binary_propagation(covered, mask=removed)
    return set_class_region(mask, class_index, region)
