import re
import subprocess
import sys
import threading

import pytest
import torch

from cogan.methods.base import TrainingMethod
from cogan.nets.imagenet import RESNET18_WEIGHTS
from cogan.study.runs import list_runs
from cogan.training.settings import Settings
from napari_cogan.jobs import wait_for_cancelled_jobs

pytestmark = pytest.mark.slow

LONG_TRAINING = Settings("agan", minutes=10)


TRAIN_AND_EXIT_SCRIPT = """
import sys, pathlib, napari
from qtpy.QtWidgets import QApplication
viewer = napari.Viewer()
dock = viewer.window.add_plugin_dock_widget("napari-cogan")[1]
QApplication.processEvents()
assert dock.isVisible() and "torch" not in sys.modules
from cogan.study.study import Study
dock.data.show_study(Study(pathlib.Path(sys.argv[1])))
dock.show_step("Train")
assert "torch" not in sys.modules
from cogan.nets.imagenet import RESNET18_WEIGHTS
object.__setattr__(RESNET18_WEIGHTS, "sha256", sys.argv[2])  # the weights may be generated
dock.train.start()
while "left" not in dock.train.progress_display.text_label.text():
    assert not dock.messages.persistent_warnings, dock.messages.persistent_warnings
    QApplication.processEvents()
print("training")
"""


class ObservableEvent(threading.Event):
    def __init__(self):
        super().__init__()
        self.has_blocked_a_thread = False
        self.set()

    def wait(self, timeout=None):
        self.has_blocked_a_thread |= not self.is_set()
        return super().wait(timeout)


def start_training(user, study, settings=LONG_TRAINING):
    user.open(study, "Train")
    user.dock.train.start(settings)
    user.wait_until(lambda: "left" in user.dock.train.progress_display.text_label.text())
    return user.dock.train


def test_resume_finishes_a_paused_and_stopped_run_in_a_new_dock(user, study, monkeypatch):
    steps, train_step = [], TrainingMethod.train_step
    monkeypatch.setattr(
        TrainingMethod, "train_step", lambda *arguments: steps.append(train_step(*arguments))
    )
    panel = start_training(user, study, Settings("agan", steps=80))
    running = user.workspace.jobs.get("train").running_event = ObservableEvent()
    user.click(panel.pause_button)
    user.wait_until(lambda: running.has_blocked_a_thread)
    paused_step_count = len(steps)
    assert (panel.progress_display.text_label.text(), panel.pause_button.text()) == (
        "Paused",
        "Continue",
    )
    for _ in range(3):  # continue, pause, continue
        user.click(panel.pause_button)
    user.wait_until(lambda: len(steps) > paused_step_count)
    user.click(panel.stop_button)
    user.wait_until(lambda: not user.workspace.is_training)
    (run,) = list_runs(study)
    assert run.read_record().elapsed.step_count == len(steps) < 80

    user.viewer.window.remove_dock_widget(user.dock_container)
    user.open_dock()
    user.open(study, "Train")
    user.click(user.dock.train.resume_button)
    user.wait_until(lambda: user.dock.review.isVisible() and user.dock.review.session.loaded)
    assert (list_runs(study), len(steps), run.is_resumable) == ([run], 80, False)


def test_start_shows_the_preview_and_allows_labelling(user, study):
    start_training(user, study)
    user.go_to("synthetic_01", 5)
    user.wait_until(lambda: "Live preview" in user.get_visible_layer_names())
    user.dock.show_step("Label")
    user.go_to(min(study.held_out_case_names), 0)
    user.press("y")
    assert len(study.read_plane_labels()) == 25
    assert user.workspace.is_training


@pytest.mark.parametrize("closed_widget", ["dock", "window"])
@pytest.mark.parametrize("is_paused", [False, True])
def test_shut_down_leaves_a_resumable_run(user, study, closed_widget, is_paused):
    panel = start_training(user, study)
    job = user.workspace.jobs.get("train")
    if is_paused:
        user.click(panel.pause_button)
    if closed_widget == "dock":
        user.viewer.window.remove_dock_widget(user.dock_container)
    else:
        user.viewer.close()
        user.viewer = None
    assert job.is_cancelled
    wait_for_cancelled_jobs()
    assert list_runs(study)[0].is_resumable


def test_start_reports_a_worker_error_and_can_start_again(user, study, monkeypatch):
    user.open(study, "Train")
    with monkeypatch.context() as patch:
        patch.setattr(TrainingMethod, "train_step", lambda *_: torch.ones(2) @ torch.ones(3))
        user.dock.train.start(LONG_TRAINING)
        user.wait_until(lambda: not user.workspace.is_training)
    assert "RuntimeError" in user.messages
    assert user.dock.train.train_button.isVisible()
    user.dock.train.start(Settings("agan", steps=4))
    user.wait_until(lambda: not user.workspace.is_training)
    assert list_runs(study)[-1].read_record().elapsed.step_count == 4


def test_start_reports_too_few_labels(user, blank):
    user.open(blank, "Train")
    user.click(user.dock.train.train_button)
    assert "Too few labels" in user.messages
    assert not user.workspace.is_training


def test_start_makes_notification_timers_single_shot(user, study):
    from napari._qt.dialogs.qt_notification import NapariQtNotification

    notification = NapariQtNotification("news", severity="info", parent=user.canvas)
    start_training(user, study)
    notification.timer_start()
    user.wait_until(lambda: not notification.timer.isActive(), 2)


def test_start_imports_torch_lazily_and_survives_process_exit(study, imagenet):
    command = [
        sys.executable,
        "-c",
        TRAIN_AND_EXIT_SCRIPT,
        study.directory,
        RESNET18_WEIGHTS.sha256,
    ]
    process = subprocess.run(command, capture_output=True, text=True, timeout=180)
    assert (process.returncode, process.stdout.splitlines()[-1]) == (0, "training"), process.stderr
    assert "Traceback" not in process.stderr
    assert list_runs(study)[0].is_resumable


def test_start_shows_the_selected_generator_and_discriminator_scores(user, study):
    panel = start_training(user, study)
    pattern = r"selector is training G[12]\nThe discriminator's scores: G1 0\.\d\d, G2 0\.\d\d"
    user.wait_until(lambda: re.search(pattern, panel.progress_display.text_label.text()))
    user.wait_until(lambda: panel.plot.series.keys() == {"G1", "G2", "Score of G1", "Score of G2"})


def test_start_trains_a_baseline_in_the_paper_recipe(user, study):
    user.open(study, "Train")
    form = user.dock.train.form
    form.advanced.encoder.value, form.advanced.intersection.value = "resnet50", False
    assert form.get_settings().title == "Diff-CoGAN, no intersection, ResNet50"
    form.advanced.baseline.value, form.advanced.recipe.value = "semi-gan-g1", "paper"
    assert (form.minutes.isVisible(), form.schedule.isVisible()) == (False, True)
    form.schedule.setValue(1)
    user.click(user.dock.train.train_button)
    user.open_comparison()
    assert "one generator" in user.dock.review.comparison.position_label.text()
    record = list_runs(study)[0].read_record()
    assert (record.method_title, record.elapsed.step_count) == ("Semi-GAN (G1) (paper recipe)", 4)
