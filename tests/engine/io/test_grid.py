import itertools

import nibabel as nib
import numpy as np
import pytest
from helpers import save_volume
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from cogan.evaluation.measures import convert_to_size
from cogan.inference.batch import segment_files
from cogan.io.grid import PLANE_DIRECTIONS, Grid, change_plane
from cogan.io.phantoms import generate_phantom
from cogan.io.scan import read_scan
from cogan.model.serialization import load_model
from cogan.tasks import finish

ORIENTATIONS = [
    np.column_stack([order, flips])
    for order in itertools.permutations(range(3))
    for flips in itertools.product((1, -1), repeat=3)
]


@pytest.mark.slow
def test_segment_files_is_invariant_to_all_48_storage_orders(tmp_path, model_directory):
    upright = nib.Nifti1Image(generate_phantom(99, (40, 48, 10))[0], np.diag([1.9, 2.1, 5, 1]))
    for n, orientation in enumerate(ORIENTATIONS):
        nib.save(upright.as_reoriented(orientation), tmp_path / f"{n}.nii")
    finish(segment_files(load_model(model_directory), [tmp_path], tmp_path / "out"))
    first = read_scan(tmp_path / "0.nii")
    expected = nib.load(tmp_path / "out" / "0.nii").get_fdata()
    assert expected.any()
    for n in range(48):
        scan, mask = read_scan(tmp_path / f"{n}.nii"), nib.load(tmp_path / "out" / f"{n}.nii")
        assert np.array_equal(scan.pixels, first.pixels)
        assert scan.spacing == pytest.approx((5, 2.1, 1.9))
        assert np.array_equal(nib.as_closest_canonical(mask).get_fdata(), expected)
        assert convert_to_size(np.count_nonzero(expected), scan.grid, scan.plane) == pytest.approx(
            expected.sum() * 0.01995
        )


def test_to_view_follows_the_radiological_convention(tmp_path):
    volume = np.zeros((4, 5, 6), np.uint8)
    volume[-1, -1, -1] = 1  # right, anterior, superior
    path = save_volume(tmp_path / "a.nii", volume)
    assert read_scan(path, "axial").pixels[0, -1, 0, 0]
    assert read_scan(path, "coronal").pixels[0, 0, 0, 0]
    assert read_scan(path, "sagittal").pixels[0, 0, 0, 0]


@pytest.mark.parametrize(("axis", "plane"), list(enumerate(["sagittal", "coronal", "axial"])))
def test_resolve_plane_defaults_to_the_plane_of_thick_slices(axis, plane):
    spacing = np.ones(4)
    spacing[axis] = 4
    assert Grid((8, 8, 8), np.diag(spacing)).resolve_plane(None) == plane


@given(
    st.integers(0, 10**6),
    st.sampled_from(list(PLANE_DIRECTIONS)),
    st.sampled_from(list(PLANE_DIRECTIONS)),
)
def test_to_view_round_trips_for_any_rotation(seed, plane, other):
    rng = np.random.default_rng(seed)
    affine = np.eye(4)
    affine[:3, :3] = Rotation.random(random_state=seed).as_matrix() * rng.uniform(-3, 3, 3)
    array = rng.integers(0, 99, rng.integers(2, 6, 3))
    grid = Grid(array.shape, affine)
    view = grid.to_view(array, plane)
    assert view.shape == grid.get_view_shape(plane)
    assert np.array_equal(grid.to_source(view, plane), array)
    assert np.array_equal(change_plane(view, plane, other), grid.to_view(array, other))
