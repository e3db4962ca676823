import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from matplotlib.path import Path as PolygonPath
from scipy import ndimage

from cogan.io.polygons import fill_polygons, trace_polygons


def fill_with_matplotlib(polygon, shape):
    return PolygonPath(polygon).contains_points(list(np.ndindex(shape))).reshape(shape)


@given(st.integers(0, 999), st.floats(0.3, 0.9), st.integers(1, 14))
def test_trace_polygons_round_trips_holes_and_pieces_by_parity_and_union(seed, density, height):
    region = np.random.default_rng(seed).random((height, 13)) < density
    region[0, 0] = True
    polygons = list(trace_polygons(region))
    assert len(polygons) == ndimage.label(region)[1]
    assert np.array_equal(fill_polygons(polygons, region.shape), region)
    union = np.any([fill_with_matplotlib(polygon, region.shape) for polygon in polygons], axis=0)
    assert np.array_equal(union, region)


@given(st.integers(0, 999))
def test_fill_polygons_matches_matplotlib_beyond_the_image(seed):
    polygon = np.random.default_rng(seed).integers(-4, 14, (7, 2)) + np.array([0.3141, 0.5772])
    assert np.array_equal(fill_polygons([polygon], (9, 11)), fill_with_matplotlib(polygon, (9, 11)))


def test_fill_polygons_includes_the_pixel_centers_on_an_outline_and_around_a_hole():
    square = np.array([[-1, -1], [-1, 1], [1, 1], [1, -1]])
    expected = np.pad(np.pad(np.zeros((1, 1), bool), 3, constant_values=True), 1)
    assert np.array_equal(fill_polygons([3 * square + 4.004, square + 3.996], (9, 9)), expected)
