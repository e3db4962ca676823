import csv
import re

import nibabel as nib
import numpy as np
import pytest
from helpers import write_chests
from qtpy.QtCore import Qt
from quality_helpers import calibrate_model

from cogan.errors import CoganError
from cogan.evaluation.maps import MapKind, View
from cogan.evaluation.review import Review
from cogan.io.layouts import find_dataset
from cogan.model.serialization import load_model
from cogan.study.annotations import SliceKey
from cogan.study.create import create_study
from cogan.study.runs import list_runs
from cogan.tasks import finish
from cogan.training.loop import train
from cogan.training.settings import Settings
from napari_cogan.panels.exports import ExportKind

pytestmark = pytest.mark.slow


def open_review(user, study):
    user.open(study, "Review")
    user.open_comparison()
    user.wait_until(
        lambda: not (user.dock.review.scorer.is_busy or user.dock.review.worklist.is_busy)
    )
    return user.dock.review


@pytest.fixture
def review(user, trained):
    return open_review(user, trained)


def test_overlay_shows_the_layers_of_each_view(user, review):
    assert "Prediction" not in user.viewer.layers  # it is switched off
    user.click(review.comparison.scores.checkboxes[MapKind.FINAL])
    final, truth = user.get_layer("Prediction").data > 0, user.get_layer("Ground truth").data > 0
    review.comparison.scores.checkboxes[MapKind.FIRST_GENERATOR].click()
    assert "G1" not in user.get_visible_layer_names()
    user.click(review.comparison.view_buttons[View.ERRORS])
    assert np.array_equal(user.get_layer("False positive").data, final & ~truth)
    assert np.array_equal(user.get_layer("False negative").data, truth & ~final)
    user.click(review.comparison.view_buttons[View.DISTANCE])
    assert {"Outlines", "Hausdorff point"} <= user.get_visible_layer_names()
    assert review.comparison.legend.scale == (1.0, "mm")
    assert review.figure.render_figure().width() == 2 * user.canvas.width()
    user.click(review.comparison.view_buttons[View.SURFACE])
    assert (user.viewer.dims.ndisplay, "Surface" in user.get_visible_layer_names()) == (3, True)
    user.click(review.comparison.view_buttons[View.PROBABILITY])
    assert user.viewer.dims.ndisplay == 2
    assert (
        np.mean((user.get_layer("G2 probability").data > 127) != user.get_layer("G2").data) < 0.001
    )
    user.click(review.comparison.view_buttons[View.OUTLINES])
    assert user.get_visible_layer_names() == {user.workspace.case.name, "Outlines", "Outlines halo"}
    user.dock.show_step("Label")
    assert user.get_visible_layer_names() == {user.workspace.case.name, "Your labels"}
    assert not user.dock.messages.persistent_warnings


def test_results_add_layers_incrementally_and_never_over_another_case(user, review, trained):
    other = next(case for case in trained.cases.values() if case is not user.workspace.case)
    user.workspace.scans.read_scan(other)
    user.click(review.comparison.view_buttons[View.ERRORS])  # computes the regions
    user.click(review.comparison.view_buttons[View.DISTANCE])
    review.comparison.view_buttons[View.ERRORS].click()
    assert {"False positive", "False negative"} & user.get_visible_layer_names() == {
        "False positive"
    }
    user.workspace.show_slice(other.name)
    assert user.get_visible_layer_names() == {other.name}
    user.wait_until_idle()
    final, truth = (
        list_runs(trained)[0].read_prediction(other.name, "axial").mask > 0,
        trained.read_ground_truth(other).values > 0,
    )
    assert np.array_equal(user.get_layer("False negative").data, truth & ~final)


def test_worklist_is_worst_first_sortable_and_opens_the_row(user, review, trained):
    patients, slices = review.worklist.patients, review.worklist.slices
    user.click(review.worklist.worst_first_button)
    assert patients.model().headerData(4, Qt.Orientation.Horizontal) == "Dice ▴"
    scores = [row["dice"] for row in patients.rows]
    assert (len(scores), scores) == (6, sorted(scores))
    assert {
        row["case"] for row in patients.rows if row["trained"] == "nothing"
    } == trained.held_out_case_names
    patients.sort_by_key("case", is_descending=True)
    user.click_row(patients, 0)
    assert user.workspace.case.name == "synthetic_06"
    assert review.comparison.strip.bars[user.workspace.slice_index][0] == 1
    assert np.array_equal(
        user.get_layer("Ground truth").data, trained.read_ground_truth(user.workspace.case).values
    )
    review.worklist.tabs.setCurrentWidget(slices)
    user.wait_until(lambda: slices.rows and not (review.scorer.is_busy or review.worklist.is_busy))
    user.click_row(slices, 1)
    assert user.workspace.slice_key == (slices.rows[1]["case"], "axial", slices.rows[1]["slice"])


def test_export_writes_current_masks_scores_report_and_model(user, review, trained, tmp_path):
    for kind in (ExportKind.MASKS, ExportKind.CSV, ExportKind.HTML, ExportKind.MODEL):
        review.export.export(kind, tmp_path / kind)
        user.wait_until(lambda kind=kind: f"Saved {tmp_path / kind}" in user.messages)
    key = next(key for key, label in trained.read_plane_labels().items() if not label.is_empty)
    case = trained.cases[key.case_name]
    mask, truth = (
        nib.load(tmp_path / "masks" / f"{key.case_name}.nii.gz"),
        nib.load(trained.dataset.root / case.label_map),
    )
    assert np.array_equal(mask.affine, truth.affine)
    assert np.array_equal(mask.dataobj[..., key.slice_index], truth.dataobj[..., key.slice_index])
    (run,) = list_runs(trained)
    rows = list(csv.DictReader((tmp_path / "csv").read_text("utf-8").splitlines()))
    assert [row["case"] for row in rows] == list(trained.cases)
    html = (tmp_path / "html").read_text("utf-8")
    for row in rows:
        predicted = run.read_prediction(row["case"], "axial").mask > 0
        true = trained.read_ground_truth(trained.cases[row["case"]]).values > 0
        expected_dice = 2 * (predicted & true).sum() / (predicted.sum() + true.sum())
        assert float(row["dice"]) == pytest.approx(expected_dice, abs=1e-6)
        exported = nib.load(tmp_path / "masks" / f"{row['case']}.nii.gz")
        expected_size = np.count_nonzero(exported.dataobj) * np.prod(exported.header.get_zooms())
        assert float(row["size"]) == pytest.approx(expected_size / 1000)
        assert f"<td>{row['case']}</td><td>synthetic organ</td><td>{expected_dice:.3f}" in html
    expected_order = [row["case"] for row in sorted(rows, key=lambda row: float(row["dice"]))]
    assert re.findall(r'<img alt="The worst slice of (\w+)"', html) == expected_order
    assert load_model(tmp_path / "model").structures == trained.structures
    for path in run.model_directory.iterdir():
        assert (tmp_path / "model" / path.name).read_bytes() == path.read_bytes()


def test_review_panel_survives_unknown_cases_and_a_failed_load(user, review, trained, monkeypatch):
    user.dock.show_step("Data")
    key = SliceKey("added by another program", "axial", 0)
    trained.labels.confirm({key: np.ones((48, 40), np.uint8)})

    def raise_error(*_):
        raise CoganError("The prediction is unreadable.")

    monkeypatch.setattr(Review, "load_case", raise_error)
    user.dock.show_step("Review")
    user.wait_until_idle()
    user.click(review.compare_button)
    assert user.messages == "The prediction is unreadable."
    assert review.comparison.scores.note.text() == "Could not be loaded."


def test_review_panel_shows_disagreement_and_ratio_for_radiographs(user, tmp_path):
    data = write_chests(tmp_path / "data", mask_count=5)
    study = finish(create_study(tmp_path / "study", finish(find_dataset(data))))
    finish(train(study, Settings("agan", steps=80)))
    calibrate_model(list_runs(study)[0].model_directory, [])  # as in an older release
    review = open_review(user, study)
    assert [row["case"] for row in review.worklist.patients.rows] == list(study.cases)
    user.click(review.worklist.worst_first_button)
    disagreements = [
        row["disagreement"] for row in review.worklist.patients.rows if np.isnan(row["dice"])
    ]
    assert (len(disagreements), disagreements) == (3, sorted(disagreements, reverse=True))
    user.go_to("chest7", 0)
    user.click(review.comparison.view_buttons[View.ERRORS])
    assert {"G1 only", "G2 only", "Cardiothoracic ratio"} <= user.get_visible_layer_names()
    assert all(row["size"].endswith(" pixels") for row in review.controls.structures.table.rows)
    assert "mm" not in review.comparison.tolerance_box.text() + review.comparison.scores.note.text()


def test_dock_fits_a_small_screen_at_every_step(user, review):
    user.click(review.comparison.view_buttons[View.DISTANCE])
    user.workspace.show_warning("A long message. " * 40)
    for step in ("Data", "Label", "Train", "Review"):
        user.dock.show_step(step)
        user.wait_until_idle()
        for size in (user.dock.minimumSizeHint(), user.dock.sizeHint()):
            assert size.width() <= 450, step
            assert size.height() <= 650, step
