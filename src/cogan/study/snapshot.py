"""An isolated copy of a study's settings, labels and drafts, for long-running readers."""

import sqlite3
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from cogan.study.database import DATABASE_FILE, Database
from cogan.study.study import Study


@contextmanager
def open_study_snapshot(study_directory: Path) -> Iterator[Study]:
    """Yield the study on a temporary copy of its database. Images and runs are not copied."""
    with tempfile.TemporaryDirectory(prefix="cogan-snapshot-") as temporary_directory:
        snapshot_path = Path(temporary_directory, DATABASE_FILE)
        with (
            closing(sqlite3.connect(Database.open(study_directory).path)) as source,
            closing(sqlite3.connect(snapshot_path)) as destination,
        ):
            source.backup(destination)
        yield Study(study_directory, Database(snapshot_path))
