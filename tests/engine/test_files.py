import errno
import os

import pytest

from cogan import files
from cogan.errors import CoganError
from cogan.files import (
    read_text,
    write_directory_atomically,
    write_file_atomically,
    write_files_atomically,
)


def read_directory(directory):
    return {path.name: path.read_text() for path in directory.iterdir()}


@pytest.mark.parametrize(("failure_count", "expected"), [(3, "new"), (99, "old")])
def test_write_file_atomically_retries_while_target_is_locked(
    tmp_path, monkeypatch, failure_count, expected
):
    (target := tmp_path / "checkpoint").write_text("old")
    failures, replace = [PermissionError(errno.EACCES, "in use")] * failure_count, os.replace

    def replace_locked(*paths):
        if failures:
            raise failures.pop()
        replace(*paths)

    monkeypatch.setattr(os, "replace", replace_locked)
    monkeypatch.setattr(files, "RENAME_RETRY_SECONDS", (0,) * 5)
    outcome = "new"
    try:
        with write_file_atomically(target) as path:
            path.write_text("new")
    except PermissionError:
        outcome = "old"
    assert (outcome, read_directory(tmp_path)) == (expected, {"checkpoint": expected})


def test_write_files_atomically_keeps_all_targets_if_one_write_fails(tmp_path):
    targets = [tmp_path / "weights", tmp_path / "description"]
    for target in targets:
        target.write_text("old")
    with pytest.raises(FileNotFoundError), write_files_atomically(targets, True) as paths:
        paths[0].write_text("new")
    assert read_directory(tmp_path) == {"weights": "old", "description": "old"}


def test_write_directory_atomically_fills_only_an_empty_target(tmp_path):
    (target := tmp_path / "output").mkdir()
    with write_directory_atomically(target) as directory:
        (directory / "file").write_text("first")
    with pytest.raises(OSError), write_directory_atomically(target) as directory:
        (directory / "file").write_text("second")
    assert (list(tmp_path.iterdir()), read_directory(target)) == ([target], {"file": "first"})


def test_remove_stale_temporaries_keeps_recent_and_foreign_files(tmp_path):
    stale, recent = (tmp_path / f"{files.TEMPORARY_PREFIX}{name}" for name in "ab")
    for path in (stale, recent, foreign := tmp_path / ".0123abcd-notes"):
        path.touch()
    for path in (stale, foreign):
        os.utime(path, (0, 0))
    files.remove_stale_temporaries(tmp_path)
    assert set(tmp_path.iterdir()) == {recent, foreign}


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("text", ["", "é", "a;Modèle\nb;Muñoz\n", '{"<>|": "œ±§"}\n'])
def test_read_text_ignores_encoding_and_line_ending(tmp_path, text, encoding, newline):
    (path := tmp_path / "list.txt").write_text(text, encoding, newline=newline)
    assert read_text(path) == text


def test_read_text_names_undecodable_file(tmp_path):
    (path := tmp_path / "list.txt").write_text("山田、太郎", "cp932")
    with pytest.raises(CoganError, match=r"list\.txt.*UTF-8"):
        read_text(path)
