import numpy as np
import pytest
from scipy import ndimage

from cogan.editing.brush import paint_stroke

SHAPE, SPACING = (9, 24, 30), (3.0, 1.0, 0.7)


def paint_region(start, end, radius, **options):
    label_map = np.zeros(SHAPE, np.uint8)
    paint_stroke(label_map, 1, start, end, radius, SPACING, **options).write_into(label_map)
    return label_map == 1


@pytest.mark.parametrize("seed", range(5))
def test_paint_stroke_covers_the_radius_in_millimeters(seed):
    rng = np.random.default_rng(seed)
    start, end = rng.uniform(-2, SHAPE, (2, 3))
    end = end if seed else start
    voxels = np.moveaxis(np.indices(SHAPE), 0, -1)
    centers = np.linspace(start, end, 100)
    distance = np.min([np.linalg.norm((voxels - c) * SPACING, axis=-1) for c in centers], axis=0)
    is_clear = abs(distance - 5) > 0.01
    assert np.array_equal(paint_region(start, end, 5)[is_clear], distance[is_clear] < 5)


def test_paint_stroke_with_flat_axis_paints_a_disc():
    sphere, disc = (paint_region((4, 9, 9), (4, 9, 9), 6, flat_axis=axis) for axis in (None, 1))
    assert np.array_equal(disc[:, 9], sphere[:, 9])
    assert disc.sum() == disc[:, 9].sum() < sphere.sum()


def test_paint_stroke_with_a_tiny_radius_has_no_gaps():
    region = paint_region((0.4, 0.3, 0.2), (7.6, 20.2, 28.4), 0.01)
    assert region[0, 0, 0]
    assert region[8, 20, 28]
    assert ndimage.label(region, np.ones((3, 3, 3)))[1] == 1


def test_paint_stroke_keeps_to_the_intensity_range():
    image, stroke = np.random.default_rng(0).integers(0, 9, SHAPE), ((4, 9, 9), (4, 15, 20), 5)
    limited = paint_region(*stroke, image=image, intensity_range=(3, 5))
    assert np.array_equal(limited, paint_region(*stroke) & (image >= 3) & (image <= 5))


def test_paint_stroke_outside_the_volume_changes_nothing():
    assert not paint_region((4, -20, 5), (4, -30, 9), 3).any()
