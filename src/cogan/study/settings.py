"""The `settings` table of a study, and the JSON form of the data set in it."""

import json
import os
import sqlite3
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, Literal

from cogan.io.case import Case, Dataset
from cogan.io.grid import Plane
from cogan.io.structures import Structure
from cogan.study.database import Database
from cogan.study.schemas import CASE_SCHEMA, EXCLUSION_SCHEMA, dump_structures, load_structures
from cogan.tasks import Problem

type MaskUse = Literal["labels", "reference", "sample"]
DEFAULT_GOAL = 100


class StudySettings:
    """Typed access to the settings in `database`, as of the last `reload` or `set`."""

    def __init__(self, database: Database) -> None:
        self.database = database
        self.reload()

    def reload(self) -> None:
        """Read the settings again, with other programs' changes."""
        with self.database.transaction() as connection:
            self._settings = read_settings(connection)

    def get(self, key: str, default: Any = None) -> Any:
        """Return the JSON value of `key`. For keys that the caller owns, such as window state."""
        return self._settings.get(key, default)

    def set(self, **settings: Any) -> None:
        """Store the JSON values `settings` in one transaction."""
        with self.database.transaction() as connection:
            write_settings(connection, settings)
        self._settings.update(json.loads(json.dumps(settings)))

    @property
    def structures(self) -> tuple[Structure, ...]:
        """The structures to segment, in the order of their class indices."""
        return load_structures(self.get("structures"))

    @property
    def mask_use(self) -> MaskUse:
        """The role of the data set's mask files. See `Setup`."""
        return self.get("mask_use")

    @property
    def preferred_plane(self) -> Plane | None:
        """The plane in which volumes are labelled, or None for each volume's acquired plane."""
        return self.get("plane")

    @property
    def requested_goal(self) -> int:
        """The number of slices that the user wants to label."""
        return self.get("goal", DEFAULT_GOAL)

    @property
    def held_out_case_names(self) -> frozenset[str]:
        """The cases whose labels and images are excluded from training."""
        return frozenset(self.get("held_out", ()))

    def set_held_out_case_names(self, case_names: Iterable[str]) -> None:
        """Hold out exactly `case_names`."""
        self.set(held_out=sorted(case_names))

    @property
    def import_problems(self) -> list[Problem]:
        """The problems that creating a prepared study reported."""
        return [Problem(message, is_failure) for message, is_failure in self.get("problems", ())]

    def set_import_problems(self, problems: Iterable[Problem]) -> None:
        """Store `problems`, to report them again when the study is reused."""
        self.set(problems=[(problem.message, problem.is_failure) for problem in problems])


def read_settings(connection: sqlite3.Connection) -> dict[str, Any]:
    """Return all settings, parsed from JSON."""
    rows = connection.execute("SELECT key, value FROM main.settings")
    return {key: json.loads(value) for key, value in rows}


def write_settings(connection: sqlite3.Connection, settings: dict[str, Any]) -> None:
    """Insert or replace `settings`, in the caller's transaction."""
    rows = [(key, json.dumps(value)) for key, value in settings.items()]
    connection.executemany("INSERT OR REPLACE INTO settings VALUES (?, ?)", rows)


def serialize_dataset(dataset: Dataset) -> dict[str, Any]:
    """Return the JSON object for `dataset`, without its root."""
    return {
        "name": dataset.name,
        "cases": [CASE_SCHEMA.dump(case) for case in dataset.cases],
        "structures": dump_structures(dataset.structures),
        "ignore": dataset.ignore_value,
        "exclusions": [EXCLUSION_SCHEMA.dump(e) for e in dataset.exclusions if e.is_manual],
        "detected_patients": dataset.detected_patients,
    }


def deserialize_dataset(settings: dict[str, Any], study_directory: Path) -> Dataset:
    """Return the data set in `settings`, under the first stored root that has its images."""
    stored = settings["dataset"]
    cases = tuple(map(CASE_SCHEMA.load, stored["cases"]))
    roots = [(study_directory / path).resolve() for path in settings["root"]]
    root = next((root for root in roots if contains_images(root, cases)), roots[-1])
    structures = load_structures(stored["structures"])
    exclusions = tuple(map(EXCLUSION_SCHEMA.load, stored.get("exclusions", ())))
    patients = stored.get("detected_patients", {})
    return Dataset(root, stored["name"], cases, structures, stored["ignore"], exclusions, patients)


def list_root_paths(root: Path, study_directory: Path) -> list[str]:
    """Return `root` relative to `study_directory`, and absolute.

    The first stays valid if both directories move together, and the second if only the study moves.
    """
    root, study_directory = root.resolve(), study_directory.resolve()
    relative_paths = (
        [Path(os.path.relpath(root, study_directory)).as_posix()]
        if root.drive == study_directory.drive
        else []
    )
    return [*relative_paths, str(root)]


def contains_images(root: Path, cases: Sequence[Case]) -> bool:
    """Return whether the image of any of `cases` exists under `root`."""
    return any((root / case.files[0]).exists() for case in cases)
