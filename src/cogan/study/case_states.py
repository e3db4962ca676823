"""The review status and the note of each case."""

import sqlite3
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from enum import StrEnum

from cogan.errors import CoganError
from cogan.study.database import Database

STATE_COLUMNS = "status, reader, time, exclusion_reason, note"


class Status(StrEnum):
    """The values are stored, and are used by the command line and the results table."""

    TO_REVIEW = "to-review"
    EDITED = "edited"
    APPROVED = "approved"
    EXCLUDED = "excluded"

    @property
    def is_final(self) -> bool:
        """Whether the case is finished, and its mask read-only."""
        return self in (Status.APPROVED, Status.EXCLUDED)


@dataclass(frozen=True)
class CaseState:
    """A case's status, with the reader who set it and when."""

    status: Status = Status.TO_REVIEW
    reader: str = ""
    time: datetime | None = None
    exclusion_reason: str = ""
    note: str = ""


class CaseFrozenError(CoganError):
    """The case is approved or excluded, so its mask cannot change."""


class CaseStateStore:
    """Reads states and writes notes. `cogan.study.approval` changes a status."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def read_states(self) -> dict[str, CaseState]:
        """Return the stored states by case name. Any other case has the default `CaseState`."""
        with self._database.transaction() as connection:
            rows = connection.execute(
                f"SELECT case_name, {STATE_COLUMNS} FROM case_states "
                "WHERE id IN (SELECT max(id) FROM case_states GROUP BY case_name)"
            ).fetchall()
        return {case_name: _parse_state(*row) for case_name, *row in rows}

    def read_state(self, case_name: str) -> CaseState:
        """Return the state of `case_name`."""
        with self._database.transaction() as connection:
            return read_state(connection, case_name)

    def read_case_names(self, *statuses: Status) -> set[str]:
        """Return the names of the cases whose stored state has one of `statuses`."""
        return {name for name, state in self.read_states().items() if state.status in statuses}

    def check_not_frozen(self, case_name: str) -> None:
        """Raise `CaseFrozenError` if `case_name` is approved or excluded."""
        with self._database.transaction() as connection:
            check_not_frozen(connection, case_name)

    def set_note(self, case_name: str, note: str) -> None:
        """Store `note` for `case_name`. The status, its reader and its time are unchanged."""
        with self._database.transaction() as connection:
            connection.execute("BEGIN IMMEDIATE")
            if (state := read_state(connection, case_name)).note != note:
                _write_state(connection, case_name, replace(state, note=note))


def read_state(connection: sqlite3.Connection, case_name: str) -> CaseState:
    """Return the state of `case_name` within the transaction of `connection`."""
    query = f"SELECT {STATE_COLUMNS} FROM case_states WHERE case_name = ? ORDER BY id DESC LIMIT 1"
    row = connection.execute(query, (case_name,)).fetchone()
    return _parse_state(*row) if row else CaseState()


def write_status(
    connection: sqlite3.Connection, case_name: str, status: Status, reader: str, reason: str = ""
) -> None:
    """Append a state with `status` to the history of `case_name`, and keep its note."""
    time, note = datetime.now(UTC).replace(microsecond=0), read_state(connection, case_name).note
    _write_state(connection, case_name, CaseState(status, reader, time, reason, note))


def check_not_frozen(connection: sqlite3.Connection, case_name: str) -> None:
    """Raise `CaseFrozenError` if `case_name` is approved or excluded."""
    if (state := read_state(connection, case_name)).status.is_final:
        raise CaseFrozenError(
            f"{case_name} was {state.status} by {state.reader}. Reopen it in Review to "
            "change its mask."
        )


def _write_state(connection: sqlite3.Connection, case_name: str, state: CaseState) -> None:
    time = state.time and state.time.isoformat()
    connection.execute(
        f"INSERT INTO case_states (case_name, {STATE_COLUMNS}) VALUES (?, ?, ?, ?, ?, ?)",
        (case_name, state.status.value, state.reader, time, state.exclusion_reason, state.note),
    )


def _parse_state(status: str, reader: str, time: str | None, reason: str, note: str) -> CaseState:
    parsed_time = datetime.fromisoformat(time) if time else None
    return CaseState(Status(status), reader, parsed_time, reason, note)
