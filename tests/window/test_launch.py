"""The commands that open a window. `napari.run` is replaced by a wait for the expected state."""

import napari
import pytest
from cli_helpers import run_cli
from napari.settings import get_settings

from cogan.study.runs import list_runs
from cogan.study.study import Study
from cogan.training.settings import Settings, read_run_settings
from napari_cogan.jobs import wait_for_cancelled_jobs
from napari_cogan.launch import launch_viewer

pytestmark = pytest.mark.slow


@pytest.fixture
def run_window_until(qtbot, monkeypatch):
    """Return a function that runs a command until `condition(dock)`, and returns the dock."""
    docks = []

    def run_command(condition, *argv):
        def run_event_loop():
            docks.append(napari.current_viewer().window.add_plugin_dock_widget("napari-cogan")[1])
            qtbot.waitUntil(lambda: bool(condition(docks[0])), timeout=120_000)

        monkeypatch.setattr(napari, "run", run_event_loop)
        assert run_cli(*argv) == 0
        return docks[0]

    yield run_command
    napari.Viewer.close_all()
    wait_for_cancelled_jobs()


def test_open_shows_the_study_in_the_dock(run_window_until, study):
    dock = run_window_until(lambda dock: dock.workspace.case, study.directory)
    assert dock.isVisible() and dock.workspace.study.directory == study.directory
    assert dock.window().centralWidget().width() >= 900
    dock.workspace.viewer.help = "use <2> for transform"
    assert dock.workspace.viewer.help == ""
    assert not dock.messages.persistent_warnings


def test_demo_trains_and_ends_in_review(run_window_until, tmp_path):
    argv = "demo", "-o", tmp_path, "--minutes", 0.01
    dock = run_window_until(lambda dock: dock.review.isVisible(), *argv)
    (run,) = list_runs(Study(tmp_path / "study"))
    assert read_run_settings(run) == Settings("agan", minutes=0.01)
    assert not dock.messages.persistent_warnings


def test_launch_viewer_keeps_the_saved_napari_layout(qtbot, monkeypatch):
    saved_layout = get_settings().application.window_state
    monkeypatch.setattr(napari, "run", napari.Viewer.close_all)
    launch_viewer(lambda dock: None)
    assert get_settings().application.window_state == saved_layout
