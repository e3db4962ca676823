from pathlib import Path

import nibabel as nib
import numpy as np
import pytest
import SimpleITK as sitk
from dicoms import save_series
from helpers import build_oblique_affine
from highdicom.spatial import get_volume_positions
from scipy.spatial.transform import Rotation

from cogan.io.dicom_geometry import build_stack
from cogan.io.dicom_headers import CONTRAST_KEYWORDS, Frame
from cogan.io.dicom_volumes import split_volumes
from cogan.io.formats import ImageSource, read_grid
from cogan.io.masks import read_label_map
from cogan.io.structures import Structure
from cogan.io.writing import write_mask

LPS = np.array([-1, -1, 1])
SEEDS = range(25)


def generate_frames(rng, depths, tilt=0.0, first_number=0):
    """Return shuffled frames at `depths` in a random orientation, with rounding in each."""
    axes = Rotation.random(rng=np.random.default_rng(len(depths))).as_matrix().T
    frames = [
        Frame(
            Path(str(number)),
            0,
            (4, 6),
            tuple((40 + depth * (axes[2] + tilt * axes[1])).round(rng.integers(2, 7))),
            tuple(axes[:2].ravel().round(rng.integers(4, 7))),
            (0.7, 0.9),
            0,
            (None,) * len(CONTRAST_KEYWORDS),
            0,
            "",
            0,
            number,
        )
        for number, depth in enumerate(depths, first_number)
    ]
    return [frames[index] for index in rng.permutation(len(frames))]


def compute_position_error(stack):
    voxels = np.outer(stack.slice_indices, [0, 0, 1])
    actual = nib.affines.apply_affine(stack.grid.affine, voxels) * LPS
    return np.linalg.norm(actual - [frame.position for frame in stack.frames], axis=1).max()


@pytest.mark.parametrize("seed", SEEDS)
def test_build_stack_positions_every_slice_despite_gaps_and_tilt(seed):
    rng = np.random.default_rng(seed)
    steps = [1, *rng.choice([1, 1, 1, 2, 3], rng.integers(2, 60))]
    indices = np.cumsum([0, *rng.permutation(steps)])
    frames = generate_frames(rng, indices * rng.uniform(0.5, 6), rng.uniform(-0.6, 0.6))
    (volume,) = split_volumes(frames)
    stack = build_stack(volume)
    assert stack.slice_indices.tolist() == indices.tolist()
    assert compute_position_error(stack) < 0.03


@pytest.mark.parametrize("seed", SEEDS)
def test_build_stack_approximates_two_unrelated_gaps(seed):
    rng = np.random.default_rng(seed)
    gaps = np.repeat(rng.uniform(1, 5, 2), rng.integers(3, 30, 2))
    stack = build_stack(generate_frames(rng, np.cumsum(gaps)))
    assert np.diff(stack.slice_indices).min() >= 1
    assert compute_position_error(stack) <= 0.65


@pytest.mark.parametrize("seed", SEEDS[:5])
def test_build_stack_agrees_with_highdicom_on_missing_slices(seed):
    rng = np.random.default_rng(seed)
    stack = build_stack(generate_frames(rng, np.delete(np.arange(20) * 3.0, rng.integers(1, 19))))
    spacing, indices = get_volume_positions(
        [frame.position for frame in stack.frames],
        stack.frames[0].orientation,
        allow_missing_positions=True,
        spacing_hint=3,
    )
    assert np.linalg.norm(stack.grid.affine[:3, 2]) == pytest.approx(spacing, abs=0.01)
    assert stack.slice_indices.tolist() in (indices, [19 - index for index in indices])


@pytest.mark.parametrize("seed", SEEDS)
def test_split_volumes_separates_repeats_in_any_file_order(seed):
    rng = np.random.default_rng(seed)
    depths = np.arange(rng.integers(4, 30)) * rng.uniform(1, 6)
    expected = [generate_frames(rng, depths, 0, n * len(depths)) for n in range(rng.integers(2, 6))]
    expected[rng.integers(len(expected))].pop()
    frames = [frame for volume in expected for frame in volume]
    actual = split_volumes([frames[index] for index in rng.permutation(len(frames))])
    assert list(map(set, actual)) == list(map(set, expected))


@pytest.mark.parametrize("seed", SEEDS[:4])
def test_write_mask_positions_a_tilted_series_for_nibabel_and_itk(tmp_path, seed):
    rng = np.random.default_rng(seed)
    affine = build_oblique_affine((0.9, 1.1, 5), rng.uniform(-20, 20, 3))
    affine[:3, 2] += affine[:3, 1] * rng.uniform(1, 3) * (-1) ** seed
    source = ImageSource(tuple(save_series(tmp_path, np.zeros((8, 9, 6)), affine)))
    grid, labels = read_grid(source), np.zeros((8, 9, 6), np.uint8)
    labels[rng.integers(8, size=6), rng.integers(9, size=6), range(6)] = range(1, 7)
    mask, target = grid.to_view(labels, "axial"), tmp_path / "mask.nii.gz"
    write_mask(mask, [Structure(n, str(n)) for n in range(1, 7)], source, "axial", target)
    by_nibabel, by_itk = nib.load(target), sitk.ReadImage(target)
    for value in range(1, 7):
        expected = nib.affines.apply_affine(affine, np.argwhere(labels == value)[0])
        (index,) = np.argwhere(by_nibabel.get_fdata() == value).tolist()
        points = [
            nib.affines.apply_affine(by_nibabel.affine, index),
            by_itk.TransformIndexToPhysicalPoint(index) * LPS,
        ]
        assert np.linalg.norm(points - expected, axis=1).max() <= 0.56
    assert np.array_equal(read_label_map(target, grid, "axial"), mask)
