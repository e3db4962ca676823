import numpy as np
import pytest
from skimage import measure

from cogan.editing.scissors import clear_slices, cut_polygon, fill_polygon


@pytest.mark.parametrize("axis", range(3))
@pytest.mark.parametrize("remove_inside", [True, False])
def test_cut_polygon_equals_point_in_polygon_test(axis, remove_inside):
    rng = np.random.default_rng(axis)
    label_map = rng.integers(0, 3, (14, 16, 18), np.uint8)
    angles = np.linspace(0, 2 * np.pi, 15, endpoint=False)
    vertices = 7 + rng.uniform(2, 12, (15, 1)) * np.c_[np.sin(angles), np.cos(angles)]
    expected = label_map.copy()
    slices = np.moveaxis(expected, axis, 0)[3:9]
    is_inside = measure.grid_points_in_poly(slices.shape[1:], vertices)
    slices[(slices == 1) & (is_inside == remove_inside)] = 0
    cut_polygon(label_map, 1, axis, vertices, range(3, 9), remove_inside).write_into(label_map)
    assert np.array_equal(label_map, expected)


def test_fill_polygon_fills_an_outline_that_circles_twice():
    square = [(1.5, 1.5), (1.5, 5.5), (4.5, 5.5), (4.5, 1.5)]
    edit = fill_polygon(np.zeros((8, 8, 8), np.uint8), 3, 1, square * 2, 6)
    assert edit.origin == (2, 6, 2)
    assert np.array_equal(edit.values, np.full((3, 1, 4), 3))


@pytest.mark.parametrize(
    ("slice_range", "remaining"),
    [(range(-2, 2), [2, 3, 4]), (range(3, 99), [0, 1, 2]), (range(0), [0, 1, 2, 3, 4])],
)
def test_clear_slices_clips_the_range(slice_range, remaining):
    label_map = np.ones((2, 5, 2), np.uint8)
    clear_slices(label_map, 1, 1, slice_range).write_into(label_map)
    assert np.flatnonzero(label_map.any(axis=(0, 2))).tolist() == remaining
