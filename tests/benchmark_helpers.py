"""Helpers for the tests that run a benchmark."""

from dataclasses import replace

from cogan.methods.recipes import PAPER_RECIPES


def use_small_networks(monkeypatch):
    """Give each generator of the paper recipe G1's architecture, with four channels."""
    dense_config = PAPER_RECIPES["diff-cogan"].generators["G1"]
    for method in ("supervised", "diff-cogan", "co-training", "semi-gan-g2"):
        recipe = PAPER_RECIPES[method]
        generators = {
            name: replace(dense_config, is_rotated=config.is_rotated)
            for name, config in recipe.generators.items()
        }
        recipe = replace(recipe, generators=generators, widths=(4, 4), paper_image_sizes=(32,))
        monkeypatch.setitem(PAPER_RECIPES, method, recipe)
