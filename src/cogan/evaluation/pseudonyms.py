"""Pseudonyms for case names, and the key file that maps them back."""

import itertools
import random
from collections.abc import Iterable, Mapping
from pathlib import Path

from filelock import FileLock

from cogan.errors import CoganError
from cogan.evaluation.case_evaluation import Row
from cogan.evaluation.spreadsheet import check_suffix, unescape_formula, write_table
from cogan.study.study import Study
from cogan.tables import read_table

KEY_FILE_NAME = "pseudonym-key.csv"
KEY_COLUMNS = ["pseudonym", "case"]
FREE_TEXT_COLUMNS = ("exclusion_reason", "note")


def assign_pseudonyms(case_names: Iterable[str], key_path: Path) -> dict[str, str]:
    """Return the pseudonym of each case name, and add the new ones to the CSV file `key_path`.

    A name that is already in the file keeps its pseudonym. New ones are numbered in random order,
    so that a number says nothing about the name.
    """
    check_suffix(key_path, [".csv"])
    key_path.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(key_path.with_name(f".{key_path.name}.lock")):
        pseudonyms = _read_key(key_path) if key_path.exists() else {}
        if new_names := list(set(case_names) - pseudonyms.keys()):
            random.SystemRandom().shuffle(new_names)
            used = set(pseudonyms.values())
            candidates = (f"P{number:04}" for number in itertools.count(len(used) + 1))
            pseudonyms.update(
                zip(new_names, (c for c in candidates if c not in used), strict=False)
            )
            rows = [{"pseudonym": value, "case": name} for name, value in pseudonyms.items()]
            write_table(rows, key_path, mode=0o600)
    return pseudonyms


def get_key_path(study: Study) -> Path:
    """Return the key file that all exports of `study` share."""
    return study.directory / KEY_FILE_NAME


def assign_study_pseudonyms(study: Study) -> dict[str, str]:
    """Return the pseudonym of each case of `study`, from the key file in its directory."""
    return assign_pseudonyms(study.cases, get_key_path(study))


def pseudonymize_rows(rows: Iterable[Row], pseudonyms: Mapping[str, str]) -> list[Row]:
    """Return `rows` without free text, with `pseudonyms` as `case`, and sorted by those."""
    replaced_rows = (
        {column: value for column, value in row.items() if column not in FREE_TEXT_COLUMNS}
        | {"case": pseudonyms[row["case"]]}
        for row in rows
    )
    return sorted(replaced_rows, key=lambda row: row["case"])


def _read_key(key_path: Path) -> dict[str, str]:
    try:
        rows = read_table(key_path, {column: [column] for column in KEY_COLUMNS})
    except CoganError as error:
        raise CoganError(
            f"{key_path} is not a pseudonym key. Restore it, or move it away to start a new key. "
            f"{error}"
        ) from error
    return {unescape_formula(row["case"]): row["pseudonym"] for row in rows}
