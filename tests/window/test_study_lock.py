import subprocess
import sys

import pytest

from cogan.errors import CoganError
from napari_cogan.study_lock import StudyLock

HOLD_LOCK_SCRIPT = """
import pathlib, sys
from napari_cogan.study_lock import StudyLock
lock = StudyLock()
lock.acquire(pathlib.Path(sys.argv[1]))
print("locked", flush=True)
input()
"""


@pytest.mark.slow
def test_study_lock_is_held_by_one_dock_until_it_closes(user, study, blank):
    other_lock = StudyLock()
    other_lock.acquire(study.directory)
    user.dock.data.open([study.directory])
    user.wait_for_user_jobs()
    assert "open in another window" in user.messages and not user.workspace.study
    other_lock.release()

    for _ in range(2):  # the same dock can reopen it
        user.open(study, "Data")
        assert not user.messages
    with pytest.raises(CoganError, match="another window"):
        other_lock.acquire(study.directory)
    user.open(blank, "Data")
    other_lock.acquire(study.directory)
    user.viewer.window.remove_dock_widget(user.dock_container)
    other_lock.acquire(blank.directory)
    other_lock.release()


@pytest.mark.slow
def test_study_lock_is_released_when_its_process_is_killed(tmp_path):
    command, lock = [sys.executable, "-c", HOLD_LOCK_SCRIPT, tmp_path], StudyLock()
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        assert process.stdout.readline().strip() == b"locked"
        with pytest.raises(CoganError, match="another window"):
            lock.acquire(tmp_path)
        process.kill()
    lock.acquire(tmp_path)
    lock.release()
