import sqlite3
from contextlib import closing

import pytest
from cases import create_test_study

from cogan.errors import CoganError
from cogan.study import database
from cogan.study.study import Study


def test_open_rejects_a_newer_format_without_changing_it(study):
    with closing(sqlite3.connect(file := study.directory / "study.sqlite")) as connection:
        connection.execute("PRAGMA user_version = 99")
    before = file.read_bytes()
    with pytest.raises(CoganError, match="format 99"):
        Study(study.directory)
    assert file.read_bytes() == before


def test_open_distinguishes_a_locked_from_a_corrupt_database(tmp_path, monkeypatch):
    study = create_test_study(tmp_path, {"a": 0})
    monkeypatch.setattr(database, "BUSY_TIMEOUT_SECONDS", 0.01)
    with closing(sqlite3.connect(study.directory / "study.sqlite")) as connection:
        connection.execute("BEGIN EXCLUSIVE")
        for action in (lambda: Study(study.directory), lambda: study.set(goal=5)):
            with pytest.raises(CoganError, match="is busy"):
                action()
    (study.directory / "study.sqlite").write_bytes(b"not a database" * 99)
    with pytest.raises(CoganError, match="Restore it"):
        Study(study.directory)
