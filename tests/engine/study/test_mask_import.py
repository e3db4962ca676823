import shutil

import numpy as np
import pytest
import SimpleITK as sitk
from dicoms import save_series
from helpers import build_oblique_affine, run_and_collect_problems, save_volume

from cogan.errors import CoganError
from cogan.io.layouts import find_dataset
from cogan.io.structures import Structure
from cogan.io.writing import write_mask
from cogan.study.case_states import Status
from cogan.study.create import Setup, create_study
from cogan.study.current_mask import read_current_mask
from cogan.study.extend import add_paths
from cogan.study.mask_import import import_case_masks, read_mask_file
from cogan.study.status import set_status
from cogan.tasks import finish


@pytest.fixture
def case(study):
    study.rename_structures(["left kidney"])
    study.add_structure("liver")
    return study.cases[min(study.held_out_case_names)]  # it has no labels


@pytest.fixture
def values(study, case):
    values = np.zeros(study.get_shape(case), np.uint8)
    values[2:5, 4:12, 6:11], values[4:8, 20:30, 15:25] = 1, 2
    return values


def save_mask(study, case, values, path, structures=None):
    source = study.dataset.get_source(case)
    write_mask(values, structures or study.structures, source, study.get_plane(case), path)
    return path


def run_import(study, *paths, **options):
    names, problems = run_and_collect_problems(
        import_case_masks(study, paths, reader="Ada", **options)
    )
    return names, " ".join(problems)


@pytest.mark.parametrize("suffix", [".nii.gz", ".nrrd", ".mha", ".seg.nrrd"])
def test_read_mask_file_matches_structures_by_name(study, case, values, tmp_path, suffix):
    structures = Structure(7, "Left_Kidney"), Structure(1, "LIVER")
    path = save_mask(study, case, values, tmp_path / f"any{suffix}", structures)
    assert np.array_equal(read_mask_file(study, case, path, np.zeros_like(values)), values)


def test_read_mask_file_pads_a_cropped_segmentation(study, case, values, tmp_path):
    path = save_mask(study, case, values, tmp_path / "any.seg.nrrd")
    image = sitk.ReadImage(path)
    cropped = image[1:-1, 1:-1, 1:-1]
    for key in filter(lambda key: key.startswith("Segment"), image.GetMetaDataKeys()):
        cropped.SetMetaData(key, image.GetMetaData(key))
    sitk.WriteImage(cropped, path)
    assert np.array_equal(read_mask_file(study, case, path, np.zeros_like(values)), values)


def test_import_case_masks_protects_edits_approvals_and_other_structures(
    study, case, values, tmp_path
):
    path = save_mask(study, case, values, tmp_path / f"{case.name}_mask.nii.gz")
    assert run_import(study, path) == ([case.name], "")
    assert study.states.read_state(case.name).status is Status.EDITED
    values[2] = 0
    save_mask(study, case, values, path, study.structures[:1])
    assert "edited by Ada" in run_import(study, path)[1]
    set_status(study, case.name, "approved")
    assert "Reopen" in run_import(study, path, overwrite=True)[1]
    assert "liver (left empty)" in run_import(study, path, as_second_reader=True)[1]
    assert "already has a second mask" in run_import(study, path, as_second_reader=True)[1]
    set_status(study, case.name, "reopen")
    assert "liver (kept as before)" in run_import(study, path, overwrite=True)[1]
    assert np.array_equal(read_current_mask(study, case, None).values, values)


def test_import_case_masks_refuses_each_unfit_file_by_name(study, case, values, tmp_path):
    path, stored = tmp_path / f"{case.name}.nii.gz", np.zeros(case.grid.shape, np.uint8)
    stored[:5, :5, :5] = 9
    shifted_affine = case.grid.affine + np.eye(4, k=3) * 20
    for save_file, expected_text in (
        (lambda: save_volume(path, stored, case.grid.affine), "label value 9"),
        (lambda: save_volume(path, stored // 9, shifted_affine), "different grid"),
        (lambda: save_mask(study, case, values, path, [Structure(1, "aorta")]), "'aorta'"),
    ):
        save_file()
        names, message = run_import(study, path)
        assert not names and path.name in message and expected_text in message
    other_path = save_mask(study, case, values, tmp_path / "nobody.nrrd")
    assert "nobody.nrrd matches no patient" in run_import(study, other_path)[1]
    message = run_import(
        study, other_path, save_mask(study, case, values, path), case_name=case.name
    )
    assert "same structure" in message[1]
    with pytest.raises(CoganError, match="no patient named typo"):
        run_import(study, path, case_name="typo")
    assert not study.masks.read_infos()


def test_import_case_masks_merges_a_binary_file_for_each_structure(study, case, values, tmp_path):
    for class_index, structure in enumerate(study.structures, 1):
        stored = case.grid.from_stack(case.grid.to_source(values, study.get_plane(case)))
        region = (stored == class_index).astype(np.uint8).T
        save_volume(tmp_path / "in" / case.name / f"{structure.name}.nii", region, case.grid.affine)
    assert run_import(study, tmp_path / "in") == ([case.name], "")
    assert np.array_equal(read_current_mask(study, case, None).values, values)


@pytest.mark.parametrize("file_name", ["{}.nii.gz", "{}.seg.nrrd", "masks/{}.nrrd"])
def test_add_paths_returns_masks_of_known_cases(study, case, values, tmp_path, file_name):
    path = save_mask(study, case, values, tmp_path / "in" / file_name.format(case.name))
    assert finish(add_paths(study, [tmp_path / "in"])) == ([], [path])
    shutil.copy(study.dataset.get_source(case).path, tmp_path)
    assert finish(add_paths(study, [tmp_path / f"{case.name}.nii.gz"])) == ([], [])
    assert finish(add_paths(study, [study.dataset.root])) == ([], [])


def test_import_case_masks_reads_a_dicom_seg_only_onto_its_own_series(tmp_path):
    rng = np.random.default_rng(0)
    for name in ("first", "second"):
        volume = rng.integers(0, 900, (30, 36, 7), np.int16)
        save_series(tmp_path / "images" / name, volume, build_oblique_affine())
    dataset = finish(find_dataset(tmp_path / "images"))
    study = finish(create_study(tmp_path / "study", dataset, Setup(["liver", "spleen"])))
    case, other_case = study.cases.values()
    values = rng.integers(0, 3, study.get_shape(case), np.uint8)
    values[1] = 0
    path = save_mask(study, case, values, tmp_path / "in" / f"{case.name}.seg.dcm")
    assert finish(add_paths(study, [path.parent])) == ([], [path])
    assert run_import(study, path) == ([case.name], "")
    assert np.array_equal(read_current_mask(study, case, None).values, values)
    assert "different grid" in run_import(study, path, case_name=other_case.name)[1]


def test_import_case_masks_reports_overlapping_files(study, case, tmp_path):
    for size, structure in enumerate(study.structures, 4):
        region = np.zeros(case.grid.shape, np.uint8)
        region[:size, :size, :size] = 1
        save_volume(tmp_path / "in" / case.name / f"{structure.name}.nii", region, case.grid.affine)
    names, message = run_import(study, tmp_path / "in")
    assert names == [case.name]
    assert "left kidney.nii: Some structures overlap" in message
