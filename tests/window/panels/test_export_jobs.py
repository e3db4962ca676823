"""The Export menu, and exports that are changed, cancelled or fail while they run."""

import re
from dataclasses import replace

import numpy as np
import pytest
from cli_helpers import run_cli
from dicoms import save_series
from qtpy.QtWidgets import QFileDialog, QInputDialog

from cogan.evaluation.pseudonyms import assign_study_pseudonyms
from cogan.io.layouts import find_dataset
from cogan.io.masks import read_label_map
from cogan.study import approval
from cogan.study.create import Setup, create_study
from cogan.study.current_mask import read_current_mask
from cogan.study.runs import list_runs
from cogan.tasks import Problem, finish
from napari_cogan.jobs import wait_for_cancelled_jobs
from napari_cogan.panels import export_tasks
from napari_cogan.panels.export_tasks import ExportKind

pytestmark = pytest.mark.slow


def test_export_reads_a_snapshot_and_appears_only_when_complete(
    user, trained, gate, tmp_path, monkeypatch
):
    user.open(trained, "Review")
    button = user.dock.review.export
    button.export("masks", tmp_path / "expected")
    user.wait_for_user_jobs()
    monkeypatch.setattr(export_tasks, "export_masks", gate.wrap_task(export_tasks.export_masks, 2))
    button.export("masks", tmp_path / "actual")
    user.wait_until(gate.reached.is_set)
    assert not (tmp_path / "actual").exists()

    user.dock.data.open([trained.directory])
    assert "Exporting actual is in progress" in user.messages
    monkeypatch.setattr(QInputDialog, "getText", lambda *_, **__: ("renamed", True))
    user.dock.data.study_form._rename_structure()
    case = list(trained.cases.values())[-1]
    trained.labels.confirm(
        {trained.get_slice_key(case, 0): np.ones(trained.get_shape(case)[1:], np.uint8)}
    )
    assert user.workspace.study.structures[0].name == "renamed"
    gate.released.set()
    user.wait_for_user_jobs()
    assert (user.messages, button.text()) == (f"Saved {tmp_path / 'actual'}", "Export")
    actual, expected = (
        {path.name: path.read_bytes() for path in (tmp_path / name).iterdir()}
        for name in ("actual", "expected")
    )
    assert actual == expected and len(actual) >= len(trained.cases)


def test_export_leaves_no_directory_when_interrupted(user, trained, gate, tmp_path, monkeypatch):
    monkeypatch.setattr(export_tasks, "export_masks", gate.wrap_task(export_tasks.export_masks, 2))
    user.open(trained, "Review")
    button, output_directory = user.dock.review.export, tmp_path / "exports"
    button.export("masks", output_directory / "masks")
    user.wait_until(gate.reached.is_set)
    button.cancel_action.trigger()
    gate.released.set()
    user.wait_for_user_jobs()
    assert (user.messages, button.text()) == ("Exporting masks was cancelled.", "Export")

    gate.reached.clear()
    gate.released.clear()
    button.export("masks", output_directory / "masks")
    user.wait_until(gate.reached.is_set)
    user.viewer.close()
    user.viewer = None
    gate.released.set()
    wait_for_cancelled_jobs()
    assert not list(output_directory.iterdir())


def test_export_reports_its_problems(user, trained, tmp_path, monkeypatch):
    user.open(trained, "Review")
    for is_failure, expected in ((False, "with 1 warning(s)"), (True, "is incomplete")):
        events = [Problem("Patient 7 needs attention.", is_failure)]
        monkeypatch.setattr(
            export_tasks, "export_masks", lambda *_, events=events, **__: iter(events)
        )
        user.dock.review.export.export("masks", tmp_path / f"masks {is_failure}")
        user.wait_for_user_jobs()
        user.dock.messages.clear_transient_message()
        summary, detail, *_ = user.messages.splitlines()
        assert expected in summary and detail == events[0].message


def test_export_menu_applies_its_options(user, trained, tmp_path, monkeypatch):
    (run,), case = list_runs(trained), next(iter(trained.cases.values()))
    mask = read_current_mask(trained, case, run)
    approval.approve_mask(trained, mask, "Ada")
    approval.save_second_reader_mask(trained, case, mask.values, "Bo")
    user.open(trained, "Review")
    button, calls = user.dock.review.export, []
    button.add_action("Save figure…", lambda: calls.append("figure")).trigger()
    assert calls == ["figure"]
    assert button.menu().actions()[0] is button.export_actions[ExportKind.TABLE]

    def trigger_export(kind, file_name, name_filter=""):
        choice = str(tmp_path / file_name), name_filter
        monkeypatch.setattr(QFileDialog, "getSaveFileName", lambda *_: choice)
        button.export_actions[kind].trigger()
        user.wait_for_user_jobs()

    with monkeypatch.context() as patch:
        patch.setattr(button, "before_export", lambda: False)
        trigger_export(ExportKind.TABLE, "unsaved.csv")
    assert not (tmp_path / "unsaved.csv").exists()
    trigger_export(ExportKind.TABLE, "window", "CSV (*.csv)")
    assert run_cli("table", trained.directory, "-o", tmp_path / "cli.csv") == 0
    assert (tmp_path / "window.csv").read_bytes() == (tmp_path / "cli.csv").read_bytes()

    button.approved_only_action.trigger()
    button.pseudonyms_action.trigger()
    button.menu().aboutToShow.emit()
    assert not button.export_actions[ExportKind.MASKS].isEnabled()
    for kind, suffixes in export_tasks.FILE_SUFFIXES.items():
        trigger_export(kind, file_name := f"{kind}{'.html' if '.html' in suffixes else '.csv'}")
        text = re.sub('base64,[^"]*', "", (tmp_path / file_name).read_text("utf-8"))
        assert set(re.findall(r"P\d{4}", text)) == {assign_study_pseudonyms(trained)[case.name]}
        assert not any(name in text for name in (*trained.cases, trained.dataset.name))
    assert "pseudonym-key.csv" in user.messages


def test_export_menu_writes_structure_sets_and_a_named_nnunet_dataset(user, tmp_path, monkeypatch):
    rng = np.random.default_rng(0)
    save_series(tmp_path / "ct", rng.integers(0, 99, (9, 8, 3)), np.eye(4))
    dataset = finish(find_dataset(tmp_path / "ct"))
    study, (case,) = finish(create_study(tmp_path / "study", dataset, Setup(["a"]))), dataset.cases
    values = rng.integers(0, 2, study.get_shape(case), np.uint8)
    mask = replace(read_current_mask(study, case, None), values=values, class_count=1)
    approval.save_edited_mask(study, mask, "Ada")
    user.open(study, "Review")
    monkeypatch.setattr(QFileDialog, "getExistingDirectory", lambda *_: str(tmp_path))
    button = user.dock.review.export
    button.menu().aboutToShow.emit()
    for kind in (ExportKind.RTSTRUCT, ExportKind.NNUNET):
        button.export_actions[kind].trigger()
        user.wait_for_user_jobs()
    path = tmp_path / "ct rtstruct" / "ct.rtstruct.dcm"
    assert np.array_equal(read_label_map(path, case.grid, mask.plane), values)
    assert (tmp_path / "Dataset001_ct" / "dataset.json").exists()
