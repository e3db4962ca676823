import numpy as np
import pytest
from helpers import build_oblique_affine
from hypothesis import given
from hypothesis import strategies as st
from skimage import measure

from cogan.evaluation.measures import (
    convert_to_size,
    get_size_unit,
    measure_cardiothoracic_ratio,
    measure_longest_diameter,
)
from cogan.io.grid import PLANE_DIRECTIONS, Grid
from cogan.io.structures import enumerate_structures


def test_convert_to_size_gives_pixels_if_the_spacing_is_unknown():
    unknown, known = Grid.from_radiograph(10, 10), Grid.from_radiograph(10, 10, (2, 2))
    assert (unknown.unit, get_size_unit(unknown)) == ("pixels", "pixels")
    assert convert_to_size(100, unknown, "coronal") == 100
    assert (get_size_unit(known), convert_to_size(100, known, "coronal")) == ("cm²", 4)


def test_measure_cardiothoracic_ratio_needs_the_heart_and_both_lungs():
    mask = np.zeros((1, 50, 120), np.uint8)
    structures = enumerate_structures(["Heart", "left_lung", "right lung"])
    mask[0, 5:30, 10:50], mask[0, 5:30, 70:110], mask[0, 30:45, 40:85] = 3, 2, 1
    assert measure_cardiothoracic_ratio(mask, structures).ratio == 0.45
    assert measure_cardiothoracic_ratio(mask * (mask != 2), structures) is None
    assert measure_cardiothoracic_ratio(mask, enumerate_structures("abc")) is None


@given(st.integers(0, 10**6), st.sampled_from(list(PLANE_DIRECTIONS)))
def test_measure_longest_diameter_matches_all_pairs_on_sheared_grids(seed, plane):
    rng = np.random.default_rng(seed)
    affine = build_oblique_affine(rng.uniform(1, 4, 3) * rng.choice([-1, 1], 3))
    affine[:3, 1] += 0.1 * affine[:3, 0]
    region, expected = rng.random((9, 8, 3)) < 0.35, 0.0
    for slice_index in range(3):
        components = measure.label(region[..., slice_index], connectivity=2)
        for component in measure.regionprops(components):
            points = component.coords @ affine[:3, :2].T
            expected = max(expected, np.linalg.norm(points[:, None] - points, axis=-1).max())
    order = rng.permutation(3)  # of the stored axes
    region = region.transpose(order)
    grid = Grid(region.shape, affine[:, [*order, 3]])
    actual = measure_longest_diameter(grid.to_view(region, plane), grid, plane)
    assert actual == pytest.approx(expected)
