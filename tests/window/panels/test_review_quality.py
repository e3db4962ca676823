"""The estimates of quality in the Train and Review steps."""

import math

import numpy as np
import pytest
from qtpy.QtCore import Qt

from cogan.editing.mask_edit import MaskEdit
from cogan.evaluation.study_quality import assess_study
from cogan.inference import training_report
from cogan.quality import assessment
from cogan.quality.assessment import Flag, FlagKind, find_uncertain_locations
from cogan.quality.evidence import Location
from cogan.study.runs import list_runs
from cogan.tasks import finish

pytestmark = pytest.mark.slow
FLAG = Flag(FlagKind.CUT, Location("axial", (0.75, 0.26, 0.51)))


def wait_for_estimates(user):
    review = user.dock.review
    user.wait_until(
        lambda: not (review.is_busy or review.scorer.is_busy or review.estimates.is_busy)
    )


def test_review_panel_orders_flags_locates_and_samples(user, trained, monkeypatch):
    (run,), flagged_name = list_runs(trained), list(trained.cases)[-1]
    flagged_areas = run.read_evidence(flagged_name).areas
    monkeypatch.setattr(
        assessment,
        "_find_flags",
        lambda evidence, *_: [FLAG] * np.array_equal(evidence.areas, flagged_areas),
    )
    user.open(trained, "Train")
    user.go_to(first_name := min(trained.cases), 0)
    expected_report = finish(training_report.report_training(trained, run))
    user.wait_until(lambda: user.dock.train.report_view.advice_label.text())
    assert user.dock.train.report_view.dice_label.text() == "\n".join(expected_report.lines)
    user.dock.show_step("Review")
    wait_for_estimates(user)
    review, quality = user.dock.review, finish(assess_study(trained, run))
    patients, structures = review.worklist.patients, review.controls.structures
    expected_names = [first_name, *sorted(list(trained.cases)[1:], key=quality.get_sort_key)]
    assert [row["case"] for row in patients.rows] == expected_names
    assert [row["case"] for row in patients.rows if row["flag"]] == [flagged_name]

    user.press("n")
    (row,), (estimate,) = structures.table.rows, quality.cases[flagged_name].structures
    low, high = map(float, row["interval"].split(" to "))
    assert low <= float(row["size"].split()[0]) <= high
    assert math.isclose(float(row["dice"]), estimate.expected_dice, abs_tol=0.005)
    item = structures.flag_list.item(0)
    assert item.text().endswith("synthetic organ: cut by the field of view")
    position = structures.flag_list.visualItemRect(item).center()
    user.qtbot.mouseClick(structures.flag_list.viewport(), Qt.MouseButton.LeftButton, pos=position)
    assert review.editor.point == (7, 12, 20)
    locations = find_uncertain_locations(run.read_evidence(flagged_name))
    for _, location in (*locations, locations[0]):
        user.press("u")
        assert review.editor.point == location.get_voxel_index((10, 48, 40), "axial")
    user.press("k")
    user.press("p")
    wait_for_estimates(user)
    assert structures.table.rows[0]["interval"] is None
    assert review.estimates.quality.calibration != quality.calibration

    review.worklist.show_page(review.sample)
    review.sample.count_box.setValue(2)
    user.click(review.sample.draw_button)
    wait_for_estimates(user)
    sample_names, visited_names = review.estimates.spot_check.sample_names, []
    review.editor.apply_edit(MaskEdit((1, 1, 1), np.ones((3, 4, 4), np.uint8)))
    for _ in sample_names:
        visited_names.append(review.session.case.name)
        user.press("k")
    wait_for_estimates(user)
    assert sorted(visited_names) == sorted(sample_names)
    assert review.sample.result_label.text().startswith("1 of 2 sampled patients were wrong. With")
    assert len(patients.rows) == len(trained.cases) and not user.dock.messages.persistent_warnings


def test_review_panel_warns_of_a_model_that_learned_nothing(user, trained, monkeypatch):
    report = training_report.build_training_report(["organ"], None, {"organ": 0.0})
    monkeypatch.setattr(training_report, "build_training_report", lambda *_: report)
    user.open(trained, "Review")
    user.wait_until(user.dock.review.report.failure_banner.isVisible)
    user.dock.show_step("Train")
    label = user.dock.train.report_view.failure_label
    assert label.isVisible() and label.text() == report.failure
