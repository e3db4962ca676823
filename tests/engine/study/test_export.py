import numpy as np
import pytest
import SimpleITK as sitk
from cases import create_test_study, write_nnunet_dataset
from helpers import create_sampled_study, write_chests
from PIL import Image

from cogan.errors import CoganError
from cogan.files import read_json
from cogan.io.layouts import find_dataset
from cogan.study.create import create_study
from cogan.study.export import export_dataset, find_export_directory
from cogan.tasks import finish


@pytest.mark.parametrize("layout", ["msd", "nnunet"])
def test_export_dataset_round_trips_with_the_ignore_label(phantoms, tmp_path, layout):
    nnunet_directory = write_nnunet_dataset(phantoms, tmp_path / "Dataset001")
    study = create_sampled_study(nnunet_directory, tmp_path / "study")
    directory = finish(export_dataset(study, tmp_path / "out", layout))
    labels = read_json(directory / "dataset.json")["labels"]
    assert labels.get("ignore") == 2 or labels["2"] == "ignore"
    name = next(
        key.case_name for key, label in study.read_plane_labels().items() if not label.is_empty
    )
    slice_indices = [key.slice_index for key in study.read_plane_labels() if key.case_name == name]
    original = sitk.ReadImage(nnunet_directory / "labelsTr" / f"{name}.nii.gz")
    exported = sitk.Resample(
        sitk.ReadImage(directory / "labelsTr" / f"{name}.nii.gz"),
        original,
        interpolator=sitk.sitkNearestNeighbor,
    )
    expected = np.full(original.GetSize()[::-1], 2)
    expected[slice_indices] = sitk.GetArrayFromImage(original)[slice_indices]
    assert np.array_equal(sitk.GetArrayFromImage(exported), expected)

    reloaded = finish(create_study(tmp_path / "again", finish(find_dataset(directory))))
    assert reloaded.read_plane_labels().keys() == study.read_plane_labels().keys()
    assert np.array_equal(*(s.read_scan(s.cases[name]).pixels for s in (study, reloaded)))
    with pytest.raises(CoganError, match="not empty"):
        finish(export_dataset(study, directory, layout))


def test_export_dataset_writes_uncalibrated_radiographs_as_png(tmp_path):
    study = finish(
        create_study(
            tmp_path / "study", finish(find_dataset(write_chests(tmp_path / "data", 3, 2)))
        )
    )
    directory = finish(export_dataset(study, tmp_path / "out", "nnunet"))
    with Image.open(tmp_path / "data" / "masks" / "heart" / "chest1.png") as heart:
        exported = sitk.GetArrayFromImage(sitk.ReadImage(directory / "labelsTr" / "chest1.png"))
        assert np.array_equal(exported == 1, np.asarray(heart) > 0)
    reloaded = finish(find_dataset(directory))
    assert [(case.grid.unit, case.has_masks) for case in reloaded.cases] == [
        ("pixels", True)
    ] * 2 + [("pixels", False)]


def test_export_dataset_leaves_nothing_if_cancelled(tmp_path):
    task = export_dataset(
        create_test_study(tmp_path, {"a": 0, "b": 1}), tmp_path / "out" / "task", "msd"
    )
    assert [next(task).fraction for _ in range(2)] == [0, 0.5]
    task.close()
    assert list((tmp_path / "out").iterdir()) == []


def test_find_export_directory_gives_nnunet_an_unused_dataset_id(tmp_path):
    (tmp_path / "Dataset001_Other").mkdir()
    assert (
        find_export_directory(tmp_path, "Task09_my spleen", "nnunet").name == "Dataset002_my_spleen"
    )
    assert find_export_directory(tmp_path, "spleen", "msd") == tmp_path / "spleen msd"
