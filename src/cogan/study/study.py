"""A study: a data set, the structures to segment, and the labels."""

import hashlib
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from cogan.errors import CoganError
from cogan.files import TEMPORARY_GLOB, remove_path, remove_stale_temporaries, restrict_to_owner
from cogan.io.case import Case, Dataset
from cogan.io.formats import ImageSource
from cogan.io.grid import Plane
from cogan.io.scan import Scan
from cogan.io.structures import Structure, check_structures
from cogan.study.annotations import Annotation, GroundTruth, SliceKey, compose_ground_truth
from cogan.study.case_states import CaseStateStore, Status
from cogan.study.database import DATABASE_FILE, Database
from cogan.study.images import ImageRecords, ImageReplacedError
from cogan.study.labels import Label, LabelStore, add_unknown_class
from cogan.study.mask_files import read_file_annotations
from cogan.study.schemas import dump_structures, load_structures
from cogan.study.settings import (
    DEFAULT_GOAL,
    MaskUse,
    StudySettings,
    contains_images,
    deserialize_dataset,
    list_root_paths,
    read_settings,
    serialize_dataset,
    write_settings,
)
from cogan.study.volume_masks import VolumeMaskInfo, VolumeMaskStore
from cogan.tasks import format_truncated_list


class ImagesMovedError(CoganError):
    """The study is intact, but its images are not under the stored root directory."""


def is_study(directory: Path) -> bool:
    """Return whether `directory` contains a study database."""
    return (directory / DATABASE_FILE).is_file()


class Study(StudySettings):
    """The study in `directory`. Its images are read in place, and never modified.

    `database` replaces the directory's own, for a snapshot or a study under construction. `labels`
    reads the database on every call, so it may return cases that `cases` lacks until `reload`.
    """

    def __init__(self, directory: Path, database: Database | None = None) -> None:
        self.directory = directory.resolve()
        super().__init__(database or Database.open(self.directory))
        self.labels = LabelStore(self.database)
        self.states = CaseStateStore(self.database)
        self.masks = VolumeMaskStore(self.database)
        self.images = ImageRecords(self.database)
        self.cache_directory = self.directory / "cache"
        restrict_to_owner(self.directory)
        for prefix in ("", "*/", "runs/*/", "runs/*/*/"):
            remove_stale_temporaries(self.directory, prefix + TEMPORARY_GLOB)

    def reload(self) -> None:
        """Read the settings and cases again, with other programs' changes."""
        super().reload()
        self.dataset = deserialize_dataset(self._settings, self.directory)
        self.cases = {case.name: case for case in self.dataset.cases}

    @classmethod
    def initialize(
        cls,
        directory: Path,
        database: Database,
        dataset: Dataset,
        structures: Sequence[Structure],
        mask_use: MaskUse,
        plane: Plane | None,
        goal: int = DEFAULT_GOAL,
    ) -> Study:
        """Store the initial settings in the empty `database`, and return the study. See `Setup`."""
        StudySettings(database).set(
            dataset=serialize_dataset(dataset),
            root=list_root_paths(dataset.root, directory),
            structures=dump_structures(structures),
            mask_use=mask_use,
            plane=plane,
            goal=goal,
        )
        ImageRecords(database).register(dataset)
        return cls(directory, database)

    @property
    def training_cases(self) -> list[Case]:
        """The cases that are neither held out nor excluded."""
        held_out = self.held_out_case_names
        return [case for case in self.included_cases if case.name not in held_out]

    @property
    def unapproved_cases(self) -> list[Case]:
        """The `training_cases` whose slices can still be labelled."""
        approved = self.states.read_case_names(Status.APPROVED)
        return [case for case in self.training_cases if case.name not in approved]

    @property
    def included_cases(self) -> list[Case]:
        """The cases that are not excluded. Statistics and exports cover these."""
        excluded = self.states.read_case_names(Status.EXCLUDED)
        return [case for case in self.cases.values() if case.name not in excluded]

    @property
    def goal(self) -> int:
        """`requested_goal`, limited to the number of slices in `training_cases`."""
        slice_count = 0
        for case in self.training_cases:
            slice_count += self.get_shape(case)[0]
            if slice_count >= self.requested_goal:
                return self.requested_goal
        return slice_count

    def get_case(self, case_name: str) -> Case:
        """Return the case named `case_name`. Raise CoganError if there is none."""
        if case_name not in self.cases:
            raise CoganError(
                f"The study has no patient named {case_name}. "
                f"It has {format_truncated_list(self.cases)}."
            )
        return self.cases[case_name]

    def get_plane(self, case: Case) -> Plane:
        """Return the plane in which `case` is displayed and labelled."""
        return case.grid.resolve_plane(self.preferred_plane)

    def get_shape(self, case: Case) -> tuple[int, ...]:
        """Return the (slice, row, column) shape of `case` in its plane."""
        return case.grid.get_view_shape(self.get_plane(case))

    def get_slice_key(self, case: Case, slice_index: int) -> SliceKey:
        """Return the key of the 0-based `slice_index` of `case` in its plane."""
        return SliceKey(case.name, self.get_plane(case), slice_index)

    def list_slice_keys(self, case: Case, plane: Plane | None = None) -> list[SliceKey]:
        """Return the keys of all slices of `case` in `plane`, by default its own."""
        plane = plane or self.get_plane(case)
        return [
            SliceKey(case.name, plane, index) for index in range(case.grid.get_view_shape(plane)[0])
        ]

    def is_in_plane(self, key: SliceKey) -> bool:
        """Return whether `key` is in its case's plane. False if its case is not in `cases`."""
        return key.case_name in self.cases and key.plane == self.get_plane(
            self.cases[key.case_name]
        )

    def read_plane_labels(self) -> dict[SliceKey, Label]:
        """Return the labels in the study's plane."""
        return {
            key: label for key, label in self.labels.read_labels().items() if self.is_in_plane(key)
        }

    def list_plane_drafts(self) -> list[SliceKey]:
        """Return the keys of the drafts in the study's plane."""
        return [key for key in self.labels.list_drafts() if self.is_in_plane(key)]

    def read_training_labels(self) -> list[Label]:
        """Return the labels of `training_cases` that no stored mask contradicts."""
        names = {case.name for case in self.training_cases}
        superseded_ids = self.masks.read_superseded_label_ids()
        labels = self.labels.read_labels().values()
        return [a for a in labels if a.key.case_name in names and a.id not in superseded_ids]

    def read_approved_infos(self) -> dict[str, VolumeMaskInfo]:
        """Return the infos of the approved masks of `training_cases`, by case name."""
        names = self.states.read_case_names(Status.APPROVED) & self.cases.keys()
        names -= set(self.held_out_case_names)
        return {name: info for name, info in self.masks.read_infos().items() if name in names}

    def get_verified_source(self, case: Case) -> ImageSource:
        """Return the image files of `case`. Verifying them reads the image if they are modified."""
        source = self.dataset.get_source(case)
        if not self.images.is_verified(case, source):
            self.read_scan(case)
        return source

    def read_scan(self, case: Case, plane: Plane | None = None) -> Scan:
        """Read the image of `case`. Raise ImageReplacedError if it has changed."""
        source, plane = self.dataset.get_source(case), plane or self.get_plane(case)
        try:
            return self.images.read_verified_scan(case, source, plane)
        except ImageReplacedError:
            for path in self.cache_directory.glob(f"{self.get_cache_prefix(case)}-*"):
                remove_path(path)
            raise

    def get_cache_prefix(self, case: Case) -> str:
        """Return the prefix of the names of the files of `case` in `cache_directory`."""
        return hashlib.sha256(repr((case.name, case.fingerprint)).encode()).hexdigest()[:16]

    def read_file_annotations(self, case: Case) -> list[Annotation]:
        """Return what the mask files of `case` state, slice by slice."""
        return read_file_annotations(self.dataset, case, self.structures, self.get_plane(case))

    def read_ground_truth(
        self, case: Case, last_independent_id: int | None = None
    ) -> GroundTruth | None:
        """Return the mask files of `case` under its labels, or None if neither states anything.

        Model-assisted labels with an id above `last_independent_id` are left out, and so are
        the slices of labels that an edit of the whole mask contradicts.
        """
        annotations = self.read_file_annotations(case)
        # Reference masks stay independent of the user's labels.
        if not annotations or self.mask_use == "labels":
            annotations += self.labels.read_annotations(case.name, last_independent_id)
        shape, plane = self.get_shape(case), self.get_plane(case)
        return compose_ground_truth(annotations, shape, plane, len(self.structures))

    def get_annotated_structures(self, case: Case) -> list[Structure]:
        """Return the study's structures that the mask files of `case` cover."""
        dataset_values = {structure.value for structure in self.dataset.structures}
        return [
            s for s in case.get_annotated_structures(self.structures) if s.value in dataset_values
        ]

    def rename_structures(self, names: Sequence[str]) -> None:
        """Apply the `names` that differ from `structures`, and keep other programs' changes."""
        pairs = zip(self.structures, names, strict=True)
        changes = {structure.value: name for structure, name in pairs if name != structure.name}
        with self._edit_structures() as (structures, _):
            structures[:] = [replace(s, name=changes.get(s.value, s.name)) for s in structures]

    def add_structure(self, name: str) -> None:
        """Add a structure. Existing labels stay confirmed, and are unknown for it alone."""
        with self._edit_structures() as (structures, connection):
            used_values = [s.value for s in (*structures, *self.dataset.structures)]
            structures.append(
                Structure(max(*used_values, self.dataset.ignore_value or 0) + 1, name)
            )
            add_unknown_class(connection, len(structures))

    def check_images(self) -> None:
        """Raise ImagesMovedError if no image is under the data set's root."""
        if not contains_images(self.dataset.root, self.dataset.cases):
            raise ImagesMovedError(
                f"The study's images are no longer in {self.dataset.root}. "
                "Open the study in the window, and show it the folder where they are now."
            )

    def relocate(self, root: Path) -> None:
        """Store `root` as the new directory of the images. Raise CoganError if it has none."""
        if not contains_images(root, self.dataset.cases):
            example = self.dataset.cases[0].files[0]
            raise CoganError(f"{root} does not hold {example}. Choose the folder that does.")
        self.set(root=list_root_paths(root.resolve(), self.directory))
        self.dataset = replace(self.dataset, root=root.resolve())

    @contextmanager
    def _edit_structures(self) -> Iterator[tuple[list[Structure], sqlite3.Connection]]:
        """Yield the stored structures under the write lock, and store the list as it is left."""
        with self.database.transaction() as connection:
            connection.execute("BEGIN IMMEDIATE")
            structures = list(load_structures(read_settings(connection)["structures"]))
            yield structures, connection
            check_structures(structures)
            stored_structures = dump_structures(structures)
            write_settings(connection, {"structures": stored_structures})
        self._settings["structures"] = stored_structures
