import numpy as np
import pytest

from cogan.editing.volume_operations import smooth_structure


def smooth_region(region, spacing):
    label_map = region.astype(np.uint8)
    smooth_structure(label_map, 1, spacing).write_into(label_map)
    return label_map == 1


def measure_radii(shape, spacing):
    offsets = np.moveaxis(np.indices(shape), 0, -1) - np.array(shape) // 2
    return np.linalg.norm(offsets * spacing, axis=-1)


@pytest.mark.parametrize(
    ("shape", "spacing"),
    [((41, 41, 41), (1, 1, 1)), ((9, 41, 51), (6, 1, 0.8)), ((1, 121, 121), (1, 0.3, 0.3))],
)
def test_smooth_structure_removes_roughness_and_preserves_volume(shape, spacing):
    radii = measure_radii(shape, spacing)
    rough = radii + np.random.default_rng(0).uniform(-1.5, 1.5, shape) * spacing[1] < 15
    smoothed = smooth_region(rough, spacing)
    assert (smoothed != (radii < 15)).sum() < 0.6 * (rough != (radii < 15)).sum()
    assert smoothed.sum() == pytest.approx(rough.sum(), rel=0.005)


@pytest.mark.parametrize("part", [np.s_[30, 30, :], np.s_[29:31, 29:31, :], np.s_[30, 20:40, :]])
def test_smooth_structure_keeps_thin_parts(part):
    region = measure_radii((61, 61, 91), 1) < 26
    region[part] = True
    assert smooth_region(region, (1, 1, 1))[part].all()


@pytest.mark.parametrize("thickness", [2, 3, 8])
def test_smooth_structure_keeps_the_end_slices(thickness):
    region = measure_radii((9, 61, 61), (8, 1, 1)) < 25
    areas = smooth_region(region, (thickness, 1, 1)).sum(axis=(1, 2))
    assert areas == pytest.approx(region.sum(axis=(1, 2)), rel=0.15)


def test_smooth_structure_keeps_a_flat_surface_at_the_border():
    region = np.zeros((20, 20, 20), bool)
    region[:, :9] = True
    assert np.array_equal(smooth_region(region, (1, 1, 1)), region)
