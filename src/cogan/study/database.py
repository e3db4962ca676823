"""The study's one SQLite file, in which every change is a transaction."""

import json
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path

from cogan.errors import CoganError
from cogan.study.migrations import (
    FORMAT,
    IMAGES_TABLE,
    MIGRATIONS,
    REVIEW_TABLES,
    migrate_database,
    read_format,
)

DATABASE_FILE = "study.sqlite"
BUSY_TIMEOUT_SECONDS = 10

SCHEMA = f"""
CREATE TABLE settings (key TEXT PRIMARY KEY, value TEXT NOT NULL);
-- Rows are only added. A slice's last row is its label; one with no mask withdraws the label.
CREATE TABLE labels (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    patient TEXT NOT NULL, plane TEXT NOT NULL, slice INTEGER NOT NULL,
    empty INTEGER NOT NULL, origin TEXT NOT NULL, proposal_dice REAL,
    time TEXT NOT NULL DEFAULT CURRENT_TIMESTAMP, mask BLOB,
    unknown_classes TEXT NOT NULL DEFAULT '[]', model_assisted INTEGER NOT NULL DEFAULT 0,
    reader TEXT NOT NULL DEFAULT ''
);
CREATE INDEX labels_by_slice ON labels (patient, plane, slice);
CREATE TABLE drafts (
    patient TEXT NOT NULL, plane TEXT NOT NULL, slice INTEGER NOT NULL, mask BLOB NOT NULL,
    model_assisted INTEGER NOT NULL DEFAULT 0,
    PRIMARY KEY (patient, plane, slice)
);
{IMAGES_TABLE};
{";".join(REVIEW_TABLES)};
PRAGMA user_version = {FORMAT};
"""


class StudyBusyError(CoganError, sqlite3.OperationalError):
    """Another connection held the database's lock for longer than BUSY_TIMEOUT_SECONDS."""


class Database:
    """The SQLite file at `path`."""

    def __init__(self, path: Path) -> None:
        self.path = path

    @classmethod
    def create(cls, path: Path) -> Database:
        """Create the tables of the current format at `path`."""
        with closing(sqlite3.connect(path)) as connection:
            connection.executescript(f"BEGIN; {SCHEMA} COMMIT;")
        return cls(path)

    @classmethod
    def open(cls, study_directory: Path) -> Database:
        """Open the database in `study_directory`, and migrate it if its format is older."""
        database = cls(study_directory / DATABASE_FILE)
        if not database.path.exists():
            raise CoganError(f"{study_directory} is not a study: it has no {DATABASE_FILE}.")
        try:
            with database.transaction() as connection:
                version = read_format(connection)
        except sqlite3.OperationalError:
            raise  # a lock, a permission or the disk: the file itself is intact
        except sqlite3.DatabaseError as error:
            raise CoganError(
                f"{database.path} cannot be read ({error}). Restore it from a backup."
            ) from error
        if version in MIGRATIONS:
            with database.transaction() as connection:
                migrate_database(connection)
        elif version != FORMAT:
            raise CoganError(
                f"{study_directory} is a study of format {version}, and this release reads "
                f"formats up to {FORMAT}. Update napari-cogan to open it."
            )
        return database

    @contextmanager
    def transaction(self) -> Iterator[sqlite3.Connection]:
        """Yield a new connection, so that any thread may call. Commit if the block succeeds."""
        self.path.stat()  # SQLite would silently create a missing file
        try:
            with (
                closing(sqlite3.connect(self.path, timeout=BUSY_TIMEOUT_SECONDS)) as connection,
                connection,
            ):
                yield connection
        except sqlite3.OperationalError as error:
            if not getattr(error, "sqlite_errorname", "").startswith("SQLITE_BUSY"):
                raise
            raise StudyBusyError(
                f"The study in {self.path.parent} is busy: another program has locked it for "
                f"over {BUSY_TIMEOUT_SECONDS} s. Try again when that program has finished."
            ) from error


def copy_staged_rows(connection: sqlite3.Connection, case_names: Sequence[str]) -> None:
    """Copy the labels and image records of `case_names` from the attached database `staging`."""
    for table, name_column in (("labels", "patient"), ("images", "case_name")):
        table_info = connection.execute(f"PRAGMA staging.table_info({table})").fetchall()
        columns = ", ".join(name for _, name, *_ in table_info if name != "id")
        connection.execute(
            f"INSERT INTO main.{table} ({columns}) SELECT {columns} FROM staging.{table} "
            f"WHERE {name_column} IN (SELECT value FROM json_each(?)) ORDER BY rowid",
            (json.dumps(case_names),),
        )
