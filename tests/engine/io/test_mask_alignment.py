import nibabel as nib
import numpy as np
import pytest
from cases import save_nrrd
from dicoms import save_series
from helpers import run_and_collect_problems, save_image, save_volume

from cogan.errors import CoganError
from cogan.io.formats import ImageSource, read_grid
from cogan.io.layouts import find_dataset
from cogan.io.mask_notices import process_masks
from cogan.io.masks import read_label_map
from cogan.study.create import create_study
from cogan.tasks import finish

LABELS = np.zeros((6, 7, 4), np.uint8)
LABELS[1:3, 2:6, 1:3] = 1
CENTERED_AFFINE = nib.affines.from_matvec(np.diag([2, 2, 5]), [-5, -6, -7.5])
SEGMENTS = {"Segment0_Name": "heart", "Segment1_Name": "lung"}


def read_with_notices(path, image):
    grid = read_grid(image)
    plane = grid.resolve_plane(None)
    task = process_masks(
        "", [path], lambda p: grid.to_source(read_label_map(p, grid, plane), plane)
    )
    return run_and_collect_problems(task)


@pytest.mark.parametrize(
    "affine", [None, np.eye(4), np.diag([-2, -2, 5, 1]), np.diag([2, 2, 5, 1])]
)
def test_read_label_map_uses_a_mask_without_position_voxel_for_voxel(tmp_path, affine):
    mask = nib.Nifti1Image(LABELS, affine)
    if affine is None:  # nibabel's substitute is the image's grid, mirrored
        mask.header.set_zooms((2, 2, 5))
    mask.to_filename(path := tmp_path / "m.nii")
    image = save_volume(tmp_path / "a.nii", LABELS, CENTERED_AFFINE)
    (values,), (notice,) = read_with_notices(path, image)
    assert np.array_equal(values, LABELS)
    assert "m.nii: The header lacks the image's position" in notice
    series = ImageSource(tuple(save_series(tmp_path / "ct", LABELS * 1.0, CENTERED_AFFINE)))
    assert "m.nii is on a different grid" in read_with_notices(path, series)[1][0]


def test_read_label_map_follows_the_header_of_a_reoriented_mask(tmp_path):
    image = save_volume(tmp_path / "a.nii", LABELS, CENTERED_AFFINE)
    nib.load(image).slicer[::-1].to_filename(tmp_path / "m.nii")
    (values,), notices = read_with_notices(tmp_path / "m.nii", image)
    assert (np.array_equal(values, LABELS), notices) == (True, [])


def test_read_label_map_orients_a_nifti_mask_of_a_picture_or_refuses_it(tmp_path):
    picture = LABELS[..., 1]
    image = save_image(tmp_path / "a.png", picture)
    for stored, signs in [(picture.T, [-1, -1]), (picture, [1, 1]), (picture.T, [1, 1])]:
        path = save_volume(tmp_path / "m.nii", stored, np.diag([*signs, 1, 1]))
        assert np.array_equal(read_with_notices(path, image)[0], [[picture]])
    square = read_grid(save_image(tmp_path / "a.png", picture[:, :6]))
    with pytest.raises(CoganError, match="rows from its columns"):
        read_label_map(save_volume(tmp_path / "m.nii", picture[:, :6]), square, "coronal")


@pytest.mark.parametrize("name", ["m.seg.nrrd", "m.nrrd"])
@pytest.mark.parametrize("spacing", [(1, 1), (0.2, 0.3)])
def test_read_label_map_pads_a_cropped_segmentation_of_a_picture(tmp_path, spacing, name):
    image = save_image(tmp_path / "a.png", LABELS[..., 1].T)
    affine = np.diag([-spacing[0], -spacing[1], 1, 1]) @ nib.affines.from_matvec(
        np.eye(3), [1, 2, 0]
    )
    path = save_nrrd(tmp_path / name, LABELS[1:3, 2:6, 1:2], affine, {"Segment0_Name": "heart"})
    assert np.array_equal(read_with_notices(path, image)[0], [[LABELS[..., 1].T]])


@pytest.mark.parametrize("axis", range(3))
def test_read_label_map_pads_a_segmentation_of_one_slice(tmp_path, axis):
    box = tuple(slice(2, 3) if n == axis else slice(1, None) for n in range(3))
    image = save_volume(tmp_path / "a.nii", LABELS, CENTERED_AFFINE)
    affine, expected = nib.load(image).slicer[box].affine, np.zeros_like(LABELS)
    path = save_nrrd(tmp_path / "m.seg.nrrd", LABELS[box], affine, {"Segment0_Name": "heart"})
    expected[box] = LABELS[box]
    assert np.array_equal(read_with_notices(path, image)[0], [expected])


def test_create_study_leaves_an_unpainted_segmentation_unlabelled(tmp_path):
    save_volume(tmp_path / "data" / "a.nii", LABELS, CENTERED_AFFINE)
    save_nrrd(tmp_path / "data" / "a.seg.nrrd", np.zeros((1, 1, 1), np.uint8), np.eye(4), SEGMENTS)
    dataset = finish(find_dataset(tmp_path / "data"))
    study, (notice,) = run_and_collect_problems(create_study(tmp_path / "study", dataset))
    assert [structure.name for structure in study.structures] == ["heart", "lung"]
    assert "Nothing is painted" in notice
    assert not list(study.labels.read_annotations("a"))
