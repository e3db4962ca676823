"""The whole workflow, end to end in the window."""

import numpy as np
import pytest
from qtpy.QtCore import QMimeData, QPointF, Qt, QUrl
from qtpy.QtGui import QDropEvent

from cogan.evaluation.maps import MapKind
from cogan.study.runs import list_runs
from cogan.study.study import Study

pytestmark = pytest.mark.slow


def test_dock_loads_labels_trains_and_reviews(user, phantoms, imagenet, tmp_path):
    dock, mime_data = user.dock, QMimeData()
    mime_data.setUrls([QUrl.fromLocalFile(str(phantoms))])
    no_buttons = Qt.MouseButton.NoButton, Qt.KeyboardModifier.NoModifier
    dock.dropEvent(QDropEvent(QPointF(5, 5), Qt.DropAction.CopyAction, mime_data, *no_buttons))
    user.wait_until(dock.data.setup.isVisible)
    dock.data.setup.mask_use_buttons["reference"].click()
    dock.data.setup.directory_edit.setText(str(tmp_path / "study"))
    user.click(dock.data.setup.start_button)
    user.wait_until(lambda: user.painter.layer is not None)
    dock.label.proposal_checkbox.setChecked(False)
    study = user.workspace.study

    for confirmed_count in range(1, 9):  # a simulated reader paints the reference mask
        truth = study.read_ground_truth(user.workspace.case).values[user.workspace.slice_index]
        if truth.any():
            rows = np.flatnonzero(truth.any(axis=1))[::2]
            stroke_points = [
                (row, np.flatnonzero(truth[row])[end]) for row in rows for end in (0, -1)
            ]
            user.drag(*stroke_points)
            user.press("h")
        user.press("k" if truth.any() else "y")
        assert dock.label.counter_label.text() == f"{confirmed_count} / 60"
    assert len(Study(study.directory).read_plane_labels()) == 8

    for run_id, method in enumerate(("diff-cogan", "agan"), 1):
        dock.show_step("Train")
        dock.train.form.method.setCurrentIndex(dock.train.form.method.findData(method))
        dock.train.form.minutes.setValue(0.15)
        user.click(dock.train.train_button)
        user.wait_until(lambda: "left" in dock.train.progress_display.text_label.text())
        user.open_comparison()
        run, case = list_runs(study)[-1], user.workspace.case
        assert (run.id, run.read_record().stored_settings["method"]) == (run_id, method)
        assert len(dock.train.plot.series["G2"].xData) > 2

        g1, g2, intersection, truth = (
            user.get_layer(name).data for name in ("G1", "G2", "Intersection", "Ground truth")
        )
        assert {"G1", "G2", "Intersection", "Ground truth"} <= user.get_visible_layer_names()
        assert np.array_equal(g1, run.read_prediction(case.name, "axial").generator_masks["G1"])
        assert np.array_equal(intersection, g1 & g2)
        assert np.array_equal(truth, study.read_ground_truth(case).values)
        expected_dice = 2 * (intersection & truth).sum() / (intersection.sum() + truth.sum())
        assert (
            dock.review.comparison.scores.cells[MapKind.INTERSECTION, "dice"].text()
            == f"{expected_dice:.3f}"
        )
    assert not dock.messages.persistent_warnings
