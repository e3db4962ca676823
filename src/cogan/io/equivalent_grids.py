"""Recognizing a mask whose header describes its image's voxels in another way."""

from dataclasses import replace
from itertools import product

import numpy as np

from cogan.io.grid import Grid
from cogan.io.shear import find_shear_correction

AFFINE_TOLERANCE = 0.005  # NIfTI stores single precision, and a qform as a quaternion


def convert_equivalent_mask(
    values: np.ndarray, mask_grid: Grid, image_grid: Grid
) -> tuple[np.ndarray, Grid]:
    """Return `values` and `mask_grid` on `image_grid` if the two are equivalent, else unchanged.

    They are if they share a qform or sform, since programs differ in which one they copy, or if
    the mask was written without the shear of `image_grid`.
    """
    if _have_common_form(mask_grid, image_grid):
        return values, replace(mask_grid, affine=image_grid.affine)
    correction = find_shear_correction(image_grid)
    if correction and _have_common_form(mask_grid, correction.grid):
        # Labels in the padding lie outside the image.
        sheared = correction.invert(values)
        return sheared, replace(mask_grid, shape=image_grid.shape, affine=image_grid.affine)
    return values, mask_grid


def _have_common_form(first: Grid, second: Grid) -> bool:
    forms = ([form for form in (g.affine, g.qform) if form is not None] for g in (first, second))
    return first.shape == second.shape and any(
        np.allclose(a, b, rtol=0, atol=AFFINE_TOLERANCE) for a, b in product(*forms)
    )
