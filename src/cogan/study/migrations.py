"""Upgrades of a study's database from each released format to the next."""

import json
import sqlite3
from collections.abc import Callable

from cogan.io.structures import rename_reserved_structures
from cogan.study.schemas import dump_structures, load_structures

IMAGES_TABLE = (
    "CREATE TABLE images (case_name TEXT PRIMARY KEY, gzip_trailers BLOB, voxel_digest TEXT, "
    "file_signature TEXT)"
)

REVIEW_TABLES = (
    # Rows are only added, and a case's last row is its state.
    "CREATE TABLE case_states (id INTEGER PRIMARY KEY AUTOINCREMENT, case_name TEXT NOT NULL, "
    "status TEXT NOT NULL, reader TEXT NOT NULL, time TEXT, exclusion_reason TEXT NOT NULL, "
    "note TEXT NOT NULL)",
    "CREATE INDEX case_states_by_case ON case_states (case_name)",
    "CREATE TABLE volume_masks (id INTEGER PRIMARY KEY AUTOINCREMENT, case_name TEXT NOT NULL, "
    "second_reader TEXT NOT NULL, plane TEXT NOT NULL, shape TEXT NOT NULL, "
    "class_count INTEGER NOT NULL, last_label_id INTEGER NOT NULL, editors TEXT NOT NULL, "
    "corrected_slices TEXT NOT NULL, predicted_checksums TEXT NOT NULL, voxels BLOB NOT NULL, "
    "UNIQUE (case_name, second_reader))",
)


def _rename_reserved_structures(connection: sqlite3.Connection) -> None:
    """Format 1 allowed the names that MSD and nnU-Net reserve, which corrupted those exports."""
    (stored,) = connection.execute("SELECT value FROM settings WHERE key = 'structures'").fetchone()
    renamed = rename_reserved_structures(load_structures(json.loads(stored)))
    value = json.dumps(dump_structures(renamed))
    connection.execute("UPDATE settings SET value = ? WHERE key = 'structures'", (value,))


# The SQL statements and functions that upgrade a database, by the format that they upgrade from.
MIGRATIONS: dict[int, tuple[str | Callable[[sqlite3.Connection], None], ...]] = {
    1: (
        "ALTER TABLE labels ADD COLUMN unknown_classes TEXT NOT NULL DEFAULT '[]'",
        "ALTER TABLE labels ADD COLUMN model_assisted INTEGER NOT NULL DEFAULT 0",
        "ALTER TABLE labels ADD COLUMN reader TEXT NOT NULL DEFAULT ''",
        "ALTER TABLE drafts ADD COLUMN model_assisted INTEGER NOT NULL DEFAULT 0",
        # Format 1 recorded a Dice only for labels that began from a model's output.
        "UPDATE labels SET model_assisted = 1 WHERE id >= (SELECT min(id) FROM labels AS earlier "
        "WHERE (earlier.patient, earlier.plane, earlier.slice) = "
        "(labels.patient, labels.plane, labels.slice) AND earlier.proposal_dice IS NOT NULL)",
        IMAGES_TABLE,
        *REVIEW_TABLES,
        _rename_reserved_structures,
    ),
}
FORMAT = max(MIGRATIONS) + 1


def read_format(connection: sqlite3.Connection) -> int:
    """Return the format number of the database behind `connection`."""
    return connection.execute("PRAGMA user_version").fetchone()[0]


def migrate_database(connection: sqlite3.Connection) -> None:
    """Upgrade to `FORMAT` in one transaction, which the caller commits."""
    connection.execute("BEGIN IMMEDIATE")
    # Read under the write lock, since another process may have migrated it first.
    for version in range(read_format(connection), FORMAT):
        for step in MIGRATIONS[version]:
            connection.execute(step) if isinstance(step, str) else step(connection)
    connection.execute(f"PRAGMA user_version = {FORMAT}")
