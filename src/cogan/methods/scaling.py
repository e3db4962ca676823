"""Scaling a fast recipe to its compute budget."""

from dataclasses import replace

import torch

from cogan.methods.recipes import Recipe
from cogan.model.device import has_bfloat16

# Budgets are in minutes of one core in float32.
BFLOAT16_SPEEDUP, CUDA_CORE_COUNT = 2.5, 50
MAX_UNDERFITTING_BUDGET, MAX_SHORT_BUDGET, MIN_LONG_BUDGET = 1.5, 3, 50
UNDERFITTING_INTENSITY_STRENGTH = 0.2
CUDA_BATCH_SIZE = 32
EXTRA_MEMBER_NAME = "EXTRA"


def scale_recipe_to_compute_budget(
    recipe: Recipe, device: torch.device, minutes: float, is_warm_start: bool = False
) -> Recipe:
    """Return a fast `recipe` with the batches, networks and resolution for `minutes` on `device`.

    On a short CPU budget, more steps gain more than larger batches. A GPU idles on small batches.
    """
    if recipe.follows_paper:
        return recipe
    core_count = torch.get_num_threads() * (BFLOAT16_SPEEDUP if has_bfloat16(device) else 1)
    budget = minutes * (CUDA_CORE_COUNT if device.type == "cuda" else core_count)
    if device.type == "cpu" and budget < MAX_SHORT_BUDGET:
        if budget < MAX_UNDERFITTING_BUDGET and not is_warm_start:
            # The networks cannot yet fit their labels, so harder samples only slow them down.
            strength = UNDERFITTING_INTENSITY_STRENGTH
            recipe = replace(recipe, intensity_strength=strength, pseudo_label_fraction=0.0)
        return recipe.with_half_batch_size()
    recipe = replace(recipe, trains_orthogonal_planes=minutes >= 1)
    if budget >= MIN_LONG_BUDGET:
        recipe = _enlarge_recipe(recipe)
    if device.type != "cuda":
        return recipe
    factor = CUDA_BATCH_SIZE // recipe.labelled_batch_size
    return replace(
        recipe,
        labelled_batch_size=CUDA_BATCH_SIZE,
        unlabelled_batch_size=factor * recipe.unlabelled_batch_size,
    )


def _enlarge_recipe(recipe: Recipe) -> Recipe:
    """Return `recipe` with a finer resolution, larger networks, and two sets of pseudo-labels."""
    generators = dict(recipe.generators)
    if (second := generators.get("G2")) and second.encoder == "resnet18":
        del generators["G2"]  # it stays the last, which Review shows
        if generators:
            generators[EXTRA_MEMBER_NAME] = replace(second, is_rotated=False)
        generators["G2"] = replace(second, block_counts=(2, 2, 2))
    else:
        recipe = replace(recipe, widths=tuple(3 * width // 2 for width in recipe.widths))
    return replace(
        recipe,
        generators=generators,
        target_cell_count=17,
        max_patch_cell_count=80,
        segmentation_fractions=(0.35, 0.65),
    )
