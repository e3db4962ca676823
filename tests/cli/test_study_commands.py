"""The commands that create, extend and export a study."""

import nibabel as nib
import numpy as np
import pytest
from cli_helpers import read_csv_rows, run_cli
from dicoms import save_series
from helpers import get_world_points

from cogan.files import read_json
from cogan.study.study import Study


def read_array(path):
    return np.asarray(nib.load(path).dataobj)


@pytest.fixture
def dicom_directory(phantoms, tmp_path):
    image = nib.load(phantoms / "imagesTr" / "synthetic_01.nii.gz")
    save_series(tmp_path / "later", image.get_fdata(), image.affine)
    return tmp_path / "later"


@pytest.mark.parametrize(
    ("mask_use", "label_count", "held_out_count"),
    [("labels", 60, 0), ("reference", 0, 0), ("sample", 20, 1)],
)
def test_new_applies_mask_use(phantoms, tmp_path, capsys, mask_use, label_count, held_out_count):
    assert run_cli("new", phantoms, "-o", tmp_path, "--masks", mask_use, "--slices", 20) == 0
    assert f"6 scan(s), {label_count} confirmed slice(s)" in capsys.readouterr().out
    study = Study(tmp_path)
    actual = len(study.read_training_labels()), len(study.held_out_case_names), study.goal
    assert actual == (label_count, held_out_count, 20)


def test_new_names_the_structures(phantoms, tmp_path):
    assert run_cli("new", phantoms / "imagesTr", "-o", tmp_path, "--structures", "a", "b") == 0
    assert [structure.name for structure in Study(tmp_path).structures] == ["a", "b"]


def test_add_skips_scans_that_the_study_has(study, dicom_directory, capsys):
    for added_count in (1, 0):
        assert run_cli("add", study.directory, dicom_directory) == 0
        assert f"Added {added_count} scan(s). The study has 7." in capsys.readouterr().out
    assert Study(study.directory).cases.keys() - study.cases.keys() == {"later"}


def test_export_of_masks_requires_a_model(study, tmp_path, capsys):
    assert run_cli("export", study.directory, "-o", tmp_path / "masks") == 1
    assert "has no model" in capsys.readouterr().err
    assert not (tmp_path / "masks").exists()


@pytest.mark.parametrize(("layout", "suffix"), [("msd", ".nii.gz"), ("nnunet", "_0000.nii.gz")])
def test_export_of_dataset_has_the_images_and_confirmed_slices(
    study, phantoms, tmp_path, layout, suffix
):
    output_directory = tmp_path / layout
    assert run_cli("export", study.directory, "-o", output_directory, "--format", layout) == 0
    confirmed_count, ignore_value = 0, 2
    for name in study.cases:
        is_held_out = name in study.held_out_case_names
        image_path = (
            output_directory / ("imagesTs" if is_held_out else "imagesTr") / (name + suffix)
        )
        expected_image = read_array(phantoms / "imagesTr" / f"{name}.nii.gz")
        assert np.array_equal(read_array(image_path), expected_image)
        if not is_held_out:
            mask = read_array(output_directory / "labelsTr" / f"{name}.nii.gz")
            truth = read_array(phantoms / "labelsTr" / f"{name}.nii.gz")
            is_confirmed = (mask != ignore_value).any(axis=(0, 1))
            assert np.array_equal(mask[..., is_confirmed], truth[..., is_confirmed])
            confirmed_count += is_confirmed.sum()
    assert (confirmed_count, read_json(output_directory / "dataset.json")["numTraining"]) == (24, 4)


@pytest.mark.slow
def test_export_writes_the_same_masks_in_each_format(trained, phantoms, dicom_directory, tmp_path):
    nifti, nrrd, csv_path = tmp_path / "nifti", tmp_path / "nrrd", tmp_path / "table.csv"
    assert run_cli("add", trained.directory, dicom_directory) == 0
    assert run_cli("export", trained.directory, "-o", nifti, "--csv", csv_path) == 0
    sizes = {row["case"]: float(row["size"]) for row in read_csv_rows(csv_path)}
    assert sizes.keys() == {*trained.cases, "later"}
    for name, size in sizes.items():
        voxel_count = np.count_nonzero(read_array(nifti / f"{name}.nii.gz"))
        assert size == pytest.approx(voxel_count * 2 * 2 * 5 / 1000, rel=1e-4)  # in mL

    # The DICOM series has the voxels of synthetic_01.
    dicom_mask = nib.load(nifti / "later.nii.gz")
    truth = nib.load(phantoms / "labelsTr" / "synthetic_01.nii.gz")
    actual, expected = (set(get_world_points(m.dataobj, m.affine)) for m in (dicom_mask, truth))
    assert 2 * len(actual & expected) / (len(actual) + len(expected)) > 0.7

    assert run_cli("export", trained.directory, "-o", nrrd, "--format", "seg-nrrd") == 0
    assert (nrrd / "later.seg.nrrd").exists()
    assert run_cli("evaluate", nrrd, nifti, "--csv", csv_path) == 0
    assert [float(row["dice"]) for row in read_csv_rows(csv_path)] == [1] * 7
    assert run_cli("evaluate", nrrd, phantoms, "--csv", csv_path) == 0
    assert min(float(row["dice"]) for row in read_csv_rows(csv_path)) > 0.7
    assert run_cli("export", trained.directory, "-o", nifti) == 1
