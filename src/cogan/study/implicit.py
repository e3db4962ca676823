"""Prepared studies: those created for training on plain data, kept while in use or resumable."""

import hashlib
import os
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import BaseFileLock, FileLock, Timeout

from cogan.errors import CoganError
from cogan.files import (
    get_cache_directory,
    make_private_directory,
    remove_path,
    write_directory_atomically,
)
from cogan.io.case import Dataset
from cogan.io.layouts import find_dataset
from cogan.study.create import create_study
from cogan.study.database import DATABASE_FILE
from cogan.study.runs import Run
from cogan.study.schemas import format_dataset_for_hashing
from cogan.study.study import Study, is_study
from cogan.tasks import Problem, Task

RETENTION_DAYS = 7
LOCK_DIRECTORY = "prepared-locks"
# Part of the directory name. It is not the study format, so a migrated study keeps its name.
NAMING_VERSION = 1

# A lock per use of a study. The operating system releases it if the process is killed.
_usage_locks: list[BaseFileLock] = []


def open_or_create_study(source: Path) -> Task[Study]:
    """Open the study at `source`, or a prepared study with the masks there as its labels."""
    if is_study(source):
        study = Study(source)
        study.check_images()
        return study
    dataset = yield from find_dataset(source)
    if not dataset.structures:
        raise CoganError(
            f"{source} has no masks to learn from. Add a masks folder, or label some slices "
            "in the window and give the study's folder."
        )
    directory = make_private_directory(
        get_cache_directory() / "prepared"
    ) / compute_prepared_study_name(dataset)
    with _get_lock("all"):
        _usage_locks.append(_get_lock(f"{directory.name}-{uuid.uuid4().hex}"))
        _usage_locks[-1].acquire()
    remove_unused_studies()
    if is_study(directory):
        os.utime(directory)
        study = Study(directory)
        yield from study.import_problems
        return study
    try:
        with write_directory_atomically(directory) as temporary_directory:
            problems = []
            for event in create_study(temporary_directory, dataset):
                if isinstance(event, Problem):
                    problems.append(event)
                yield event
            study = Study(temporary_directory)
            study.set_import_problems(problems)
            study.set(root=[str(dataset.root.resolve())])
    except OSError:
        if not is_study(directory):  # another process may have created it first
            raise
    return Study(directory)


@contextmanager
def release_prepared_studies() -> Iterator[None]:
    """On exit, release the studies that were prepared in the block, and delete unused ones."""
    lock_count = len(_usage_locks)
    try:
        yield
    finally:
        while len(_usage_locks) > lock_count:
            _usage_locks.pop().release()
        remove_unused_studies()


def remove_unused_studies() -> None:
    """Delete each prepared study that no process uses, unless it has a recent run to resume."""
    if not (parent := get_cache_directory() / "prepared").is_dir():
        return
    with suppress(OSError), _get_lock("all"):
        lock_paths = list((get_cache_directory() / LOCK_DIRECTORY).glob("*-*"))
        names_in_use = [path.name.partition("-")[0] for path in lock_paths if _is_held(path)]
        for directory in list(parent.iterdir()):
            # A temporary directory's name ends with the name of its target.
            if not (directory.name.endswith(tuple(names_in_use)) or _is_resumable(directory)):
                # The database goes first, so that a partially deleted directory is not a study.
                remove_path(directory / DATABASE_FILE)
                remove_path(directory)


def _get_lock(name: str) -> BaseFileLock:
    return FileLock(
        make_private_directory(get_cache_directory() / LOCK_DIRECTORY) / name, thread_local=False
    )


def _is_held(lock_path: Path) -> bool:
    try:
        with FileLock(lock_path, timeout=0):
            pass
    except Timeout:
        return True
    remove_path(lock_path)
    return False


def _is_resumable(directory: Path) -> bool:
    records = sorted(directory.glob("runs/*/run.json"))
    if not (records and is_study(directory) and Run(records[-1].parent).is_resumable):
        return False
    last_used = max(path.stat().st_mtime for path in (directory, records[-1]))
    return time.time() - last_used < RETENTION_DAYS * 24 * 3600


def compute_prepared_study_name(dataset: Dataset) -> str:
    """Hash `dataset` and its files' sizes and timestamps, identically in every release."""
    statuses = [path.stat() for path in dataset.list_files() if path.exists()]
    files = [(status.st_size, status.st_mtime_ns, status.st_ctime_ns) for status in statuses]
    text = f"({NAMING_VERSION}, {format_dataset_for_hashing(dataset)}, {files})"
    return hashlib.sha256(text.encode()).hexdigest()[:16]
