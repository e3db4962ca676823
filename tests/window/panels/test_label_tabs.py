import threading

import numpy as np
import pytest
from labelling_helpers import open_label_step

from cogan.assist.queue import SliceQueue
from napari_cogan.panels.label_tabs import LABEL_CHECK_JOB, LABEL_CHECK_PROMPT

pytestmark = pytest.mark.slow


def test_restore_version_keeps_later_version(user, blank):
    open_label_step(user, blank)
    for row in (10, 20):
        user.drag((row, 5), (row, 15))
        user.press("k")
        user.press("u")
    tabs, key = user.dock.label.tabs, user.workspace.slice_key
    tabs.setCurrentWidget(tabs.version_page)
    user.click_row(tabs.version_table, 1)
    user.press("k")
    masks = [blank.labels.read_mask(label) for label, *_ in blank.labels.list_versions(key)]
    assert [mask[[10, 20], 10].tolist() for mask in masks] == [[1, 0], [1, 1], [1, 0]]


def test_check_labels_lists_erased_label_first_and_opens_it(user, trained):
    labels = trained.read_plane_labels()
    key = max(labels, key=lambda key: trained.labels.read_mask(labels[key]).sum())
    user.open(trained, "Label")
    tabs, controller = user.dock.label.tabs, user.dock.label.controller
    user.wait_until(lambda: controller.has_model)
    controller.set_proposals_enabled(False)  # so that the model does not learn the wrong label
    trained.labels.confirm({key: np.zeros((48, 40), np.uint8)})
    tabs.setCurrentWidget(tabs.issue_page)
    user.click(tabs.check_button)
    user.wait_until(lambda: "to look at again" in tabs.check_summary_label.text())
    assert tabs.issue_table.rows[0]["reason"] == "may lack a part"
    user.click_row(tabs.issue_table, 0)
    assert user.workspace.slice_key == key
    assert not user.dock.messages.persistent_warnings


def test_check_labels_resets_summary_after_failure_or_cancellation(user, blank, monkeypatch):
    open_label_step(user, blank)
    tabs = user.dock.label.tabs
    tabs.setCurrentWidget(tabs.issue_page)
    user.click(tabs.check_button)
    user.wait_until(lambda: "There is no model yet" in user.messages)
    assert tabs.check_summary_label.text() == LABEL_CHECK_PROMPT

    may_return = threading.Event()
    monkeypatch.setattr(SliceQueue, "find_label_issues", lambda _: may_return.wait(60))
    for _ in range(2):  # the second job replaces the first
        user.click(tabs.check_button)
        assert tabs.check_summary_label.text() == "Checking…"
    user.workspace.jobs.cancel(LABEL_CHECK_JOB)
    may_return.set()
    assert tabs.check_summary_label.text() == LABEL_CHECK_PROMPT
