"""Labelling while the study's images are temporarily unavailable."""

import shutil

import pytest
from helpers import create_sampled_study

from napari_cogan import labelling_controller

pytestmark = pytest.mark.slow


def test_labelling_controller_recovers_when_images_return(user, phantoms, tmp_path, monkeypatch):
    study = create_sampled_study(shutil.copytree(phantoms, tmp_path / "data"), tmp_path / "study")
    study.set(step="Data")
    controller = user.dock.label.controller
    controller._retry_timer.setInterval(20)
    monkeypatch.setattr(labelling_controller, "SNAPSHOT_INTERVAL_SECONDS", 0.05)
    user.dock.data.show_study(study)
    moved_directory = study.dataset.root.rename(tmp_path / "moved")
    messages = []
    user.workspace.message_posted.connect(lambda message, _: messages.append(message))
    user.dock.show_step("Label")
    user.wait_until(lambda: len(messages) >= 2)  # one from the queue, one from the proposal model
    for _ in range(3):
        user.qtbot.waitSignal(controller._retry_timer.timeout).wait()
    assert len(messages) == 2 and not user.workspace.case

    moved_directory.rename(study.dataset.root)
    user.wait_until(lambda: user.workspace.case and controller.queue.assistant.needs_training)
