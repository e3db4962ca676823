import shutil
import tarfile

import nibabel as nib
import numpy as np
import pytest
import SimpleITK as sitk
from dicoms import save_series
from helpers import build_oblique_affine, create_sampled_study, save_volume
from qtpy.QtWidgets import QFileDialog

from cogan.files import read_json
from cogan.study.study import Study
from cogan.training.settings import Settings
from napari_cogan.panels import data

pytestmark = pytest.mark.slow

# All values are distinct, so a value identifies its voxel.
VOLUME = np.arange(30 * 36 * 7, dtype=np.int16).reshape(30, 36, 7) - 1000


def save_volume_as(file_format, directory, affine):
    nifti_path = save_volume(directory.with_name("plain.nii"), VOLUME, affine)
    directory.mkdir()
    if file_format == "dicom":
        save_series(directory, VOLUME, affine)
    elif file_format == "tar":
        with tarfile.open(directory / "scans.tar", "w") as archive:
            archive.add(nifti_path, "scans/a.nii")
        return directory / "scans.tar"
    else:
        sitk.WriteImage(sitk.ReadImage(nifti_path), directory / f"a.{file_format}")
    return directory


@pytest.mark.parametrize(
    ("file_format", "angles"),
    [("dicom", (10, 0, 8)), ("nrrd", (0, 0, 83)), ("mha", (95, 0, 0)), ("tar", (0, 80, 180))],
)
def test_open_maps_a_stroke_to_its_source_voxels_in_each_format(
    user, tmp_path, file_format, angles
):
    affine, data = build_oblique_affine(angles=angles), user.dock.data
    data.open([save_volume_as(file_format, tmp_path / "Müller 1.2", affine)])
    user.wait_until(data.setup.isVisible)
    data.setup.structures.setText("organ")
    user.click(data.setup.start_button)
    user.wait_until(lambda: user.painter.layer is not None)
    user.drag((6, 4), (6, 12), (11, 12))
    layer = user.painter.layer
    painted_values = user.workspace.canvas.image_layer.data[layer.data > 0]
    layer.save(str(tmp_path / "mask.nii.gz"), plugin="napari-cogan")

    mask = nib.load(tmp_path / "mask.nii.gz")
    voxel_coordinates = nib.affines.apply_affine(
        np.linalg.inv(affine) @ mask.affine, np.argwhere(mask.dataobj)
    )
    assert np.allclose(voxel_coordinates, voxel_coordinates.round(), atol=0.01)
    assert sorted(VOLUME[tuple(voxel_coordinates.round().astype(int).T)]) == sorted(painted_values)
    assert len(painted_values) > 10
    assert np.ptp(voxel_coordinates[:, 2]) < 0.01


def test_export_includes_labels_of_added_scans(user, study, tmp_path):
    user.open(study, "Data")
    save_series(tmp_path / "later", VOLUME, build_oblique_affine())
    user.dock.data.add_scans([tmp_path / "later"])
    user.wait_until(lambda: "Added 1" in user.messages)
    user.wait_until_idle()
    (name,) = user.workspace.study.cases.keys() - study.cases.keys()
    user.dock.show_step("Label")
    user.go_to(name, 3)
    user.press("y")
    assert len(Study(study.directory).read_plane_labels()) == 25
    user.dock.data.export("nnunet", tmp_path / "Dataset001")
    user.wait_until(lambda: "Saved" in user.messages)
    assert read_json(tmp_path / "Dataset001" / "dataset.json")["numTraining"] == 5
    mask = np.asarray(nib.load(tmp_path / "Dataset001" / "labelsTr" / f"{name}.nii.gz").dataobj)
    values, counts = np.unique(mask, return_counts=True)  # one empty slice; 2 is `ignore`
    assert (values.tolist(), counts.tolist()) == ([0, 2], [30 * 36, 30 * 36 * 6])


def test_show_study_relocates_images_and_reports_a_replaced_one(
    user, phantoms, tmp_path, monkeypatch
):
    data = shutil.copytree(phantoms, tmp_path / "data")
    study, moved_directory = (
        create_sampled_study(data, tmp_path / "study"),
        data.rename(tmp_path / "moved"),
    )
    shutil.copy(*(moved_directory / "imagesTr" / f"synthetic_0{index}.nii.gz" for index in (5, 6)))
    monkeypatch.setattr(QFileDialog, "getExistingDirectory", lambda *_: str(moved_directory))
    user.dock.data.open([study.directory])
    user.wait_until(lambda: user.workspace.study)
    assert Study(study.directory).dataset.root == moved_directory
    user.go_to("synthetic_06", 2)
    assert "synthetic_06.nii.gz has been replaced" in user.messages


def test_add_scans_and_training_exclude_each_other(user, study, gate, tmp_path, monkeypatch):
    save_series(
        tmp_path / "later",
        np.arange(7560, dtype=np.int16).reshape(30, 36, 7),
        build_oblique_affine(),
    )
    monkeypatch.setattr(data, "add_paths", gate.wrap_task(data.add_paths))
    user.open(study, "Train")
    user.dock.data.add_scans([tmp_path / "later"])
    user.dock.train.train_button.click()
    assert "Adding scans is in progress" in user.messages and not user.workspace.is_training
    user.dock.data._cancel_job()
    gate.released.set()
    user.wait_for_user_jobs()
    assert user.messages == "Adding scans was cancelled."
    assert Study(study.directory).cases.keys() == study.cases.keys()
    assert user.dock.data.study_form.isEnabled() and user.dock.data.progress_display.isHidden()

    user.dock.train.start(Settings("agan", minutes=10))
    user.dock.data.add_scans([tmp_path / "later"])
    assert "Training is in progress" in user.messages and user.workspace.is_training


def test_open_resets_the_forms_for_another_study(user, study, blank, phantoms):
    form, setup = user.dock.train.form, user.dock.data.setup
    user.open(study, "Data")
    default_settings = form.get_settings()
    form.advanced.seed.value, form.advanced.learning_rate.value = 5, 0.01
    form.advanced.baseline.value = "unet"
    setup.goal.setValue(7)
    user.workspace.open_study(user.workspace.study)
    assert form.get_settings().method == "unet"
    user.open(blank, "Data")
    assert form.get_settings() == default_settings
    user.dock.data.open([phantoms])
    user.wait_for_user_jobs()
    assert setup.goal.value() == 100


def test_file_preview_applies_corrections_to_the_study(user, tmp_path):
    for index, name in enumerate("abc"):
        save_volume(tmp_path / "data" / f"{name}.nii", VOLUME + index)
    save_volume(tmp_path / "data" / "outline.nii", (VOLUME > 0).astype(np.uint8))
    setup, dialog = user.dock.data.setup, user.dock.data.setup.preview_dialog
    user.dock.data.open([tmp_path / "data"])
    user.wait_until(setup.isVisible)
    user.click(setup.preview_button)
    user.click_row(dialog.table, 3)
    user.qtbot.keyClicks(dialog.scan_edit, "<b>x")
    user.click(dialog.mask_button)
    assert dialog.error_label.text().startswith("No other scan is named <b>x")
    dialog.scan_edit.setText("c")
    dialog.structure_edit.setText("liver")
    user.click(dialog.mask_button)
    user.click_row(dialog.table, 0)
    user.click(dialog.exclude_button)
    assert dialog.counts_label.text() == "2 volumes of 2 patients, 1 with masks, 1 file left out"
    user.click(dialog.undo_button)
    user.click_row(dialog.table, 0)
    dialog.patient_edit.setText("b")
    user.click(dialog.patient_button)
    user.click(dialog.done_button)
    user.click(setup.start_button)
    user.wait_until(lambda: user.workspace.study)
    cases = [(c.name, c.patient, c.mask_files) for c in user.workspace.study.cases.values()]
    assert cases == [("a", "b", []), ("b", "b", []), ("c", "c", ["outline.nii"])]
    assert [structure.name for structure in user.workspace.study.structures] == ["liver"]
