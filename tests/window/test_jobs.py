import threading

import pytest
from qtpy.QtCore import QEventLoop, QTimer

from cogan.errors import CoganError
from napari_cogan.jobs import Jobs


@pytest.mark.parametrize("outcome", ["done", "failed", "cancel", "cancel_all", "replaced"])
def test_start_calls_ended_once_for_every_outcome(qtbot, gate, outcome):
    jobs, calls = Jobs(), []

    def run_work(_):
        assert gate.released.wait(60)
        if outcome == "failed":
            raise CoganError("No input.")

    jobs.start("a", run_work, lambda _: calls.append("done"), on_end=lambda: calls.append("ended"))
    job = jobs.get("a")
    if outcome == "cancel":
        jobs.cancel("a")
    elif outcome == "cancel_all":
        jobs.cancel_all()
    elif outcome == "replaced":
        jobs.start("a", lambda _: None)
    gate.released.set()
    assert job.ended_event.wait(60)
    jobs.start("b", lambda _: None)
    qtbot.waitUntil(lambda: not (jobs.get("a") or jobs.get("b")))
    assert calls == (["ended", "done"] if outcome == "done" else ["ended"])


@pytest.mark.parametrize(
    ("outcome", "expected"),
    [("done", "result"), ("cancel", "Copying was cancelled."), ("failed", "Copying failed. Full.")],
)
def test_start_never_replaces_a_user_job_and_reports_its_outcome(qtbot, gate, outcome, expected):
    jobs, messages = Jobs(), []
    jobs.error_reported.connect(lambda message, _: messages.append(message))

    def run_task(_):
        yield from ()
        if outcome == "failed":
            raise CoganError("Full.")
        return "result"

    jobs.start("a", gate.wrap_task(run_task), messages.append, title="Copying")
    jobs.cancel_all()
    with pytest.raises(CoganError, match="Copying is in progress"):
        jobs.start("a", lambda _: None)
    if outcome == "cancel":
        jobs.cancel("a")
    gate.released.set()
    qtbot.waitUntil(lambda: not jobs.get("a"))
    assert messages == [expected]


def test_start_runs_job_even_if_the_event_loop_then_ends(qtbot):
    jobs, loop, has_ended = Jobs(), QEventLoop(), []

    def start_last_job():
        jobs.start("a", lambda _: None)
        has_ended.append(jobs.get("a").ended_event.wait(10))
        loop.quit()

    QTimer.singleShot(0, start_last_job)
    loop.exec()
    assert has_ended == [True]


def test_pause_training_blocks_waiting_thread_until_the_block_ends(qtbot):
    jobs, calls = Jobs(), []
    thread = threading.Thread(target=lambda: (jobs.wait_while_throttled(), calls.append("resumed")))
    with jobs.pause_training():
        thread.start()
        jobs.wait_for_throttle_deadline()
        calls.append("paused")
    thread.join(60)
    assert calls == ["paused", "resumed"]
