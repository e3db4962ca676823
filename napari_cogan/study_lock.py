"""One window per study, or one command that changes masks: two would overwrite each other."""

import os
from pathlib import Path

from filelock import BaseFileLock, FileLock, Timeout

from cogan.errors import CoganError

LOCK_FILE_NAME = ".window.lock"


class StudyLock:
    """A dock's file locks. The operating system releases them if the process dies."""

    def __init__(self) -> None:
        self._locks: dict[Path, BaseFileLock] = {}

    def acquire(self, study_directory: Path) -> None:
        """Raise CoganError if another dock holds the lock. A read-only study needs none."""
        if study_directory in self._locks or not os.access(study_directory, os.W_OK):
            return
        lock = FileLock(study_directory / LOCK_FILE_NAME, blocking=False)
        try:
            lock.acquire()
        except Timeout:
            raise CoganError(
                f"The study {study_directory} is open in another window. "
                "Close it there, then open it again."
            ) from None
        self._locks[study_directory] = lock

    def release(self, except_directory: Path | None = None) -> None:
        """Release every lock but that of `except_directory`."""
        for study_directory in self._locks.keys() - {except_directory}:
            self._locks.pop(study_directory).release()
