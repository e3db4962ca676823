"""Creating a study from a data set."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from filelock import FileLock, Timeout

from cogan.errors import CoganError
from cogan.files import TEMPORARY_GLOB, make_private_directory, remove_path, write_file_atomically
from cogan.io.case import Case, Dataset
from cogan.io.grid import Plane
from cogan.io.grouping import group_dataset
from cogan.io.identity import get_shape_key
from cogan.io.mask_notices import process_masks
from cogan.io.structures import (
    MAX_STRUCTURE_COUNT,
    Structure,
    check_structures,
    normalize_name,
    rename_reserved_structures,
)
from cogan.study.annotations import Annotation, SliceKey
from cogan.study.database import DATABASE_FILE, Database
from cogan.study.held_out import sample_held_out_patients
from cogan.study.mask_files import read_file_annotations
from cogan.study.settings import DEFAULT_GOAL, MaskUse, serialize_dataset
from cogan.study.study import Study
from cogan.tasks import (
    Problem,
    Task,
    format_truncated_list,
    process_items_in_parallel,
)


@dataclass(frozen=True)
class Setup:
    """The choices for a new study.

    Args:
        structures: The names of the structures to segment. Empty means all that the masks have.
        mask_use: "labels" imports the mask files as labels. "reference" uses them only for
            scoring. "sample" holds out patients, and imports random slices of the others.
        plane: The plane in which volumes are labelled. None means as acquired.
        goal: The number of slices to label, or with "sample" to import.
        held_out_fraction: With "sample", the fraction of the patients with masks to hold out.
        seed: With "sample", the seed of the split and of the slices.
    """

    structures: Sequence[str] = ()
    mask_use: MaskUse = "labels"
    plane: Plane | None = None
    goal: int = DEFAULT_GOAL
    held_out_fraction: float = 0.2
    seed: int = 0


def create_study(
    study_directory: Path, dataset: Dataset, setup: Setup | None = None
) -> Task[Study]:
    """Create a study of `dataset` atomically in the new or empty `study_directory`."""
    setup = setup or Setup()
    structures = _resolve_structures(dataset, setup.structures)
    _check_empty(study_directory)
    plane = setup.plane or _detect_annotation_plane(dataset, structures)
    with (
        _lock_new_directory(study_directory),
        write_file_atomically(study_directory / DATABASE_FILE) as database_path,
    ):
        study = Study.initialize(
            study_directory,
            Database.create(database_path),
            dataset,
            structures,
            setup.mask_use,
            plane,
            setup.goal,
        )
        cases_with_masks = [case for case in dataset.cases if study.get_annotated_structures(case)]
        if setup.mask_use == "labels":
            yield from import_masks(study, cases_with_masks, None)
        elif setup.mask_use == "sample":
            # Only images of equal shape can be copies, which the split must keep together.
            shape_counts = Counter(get_shape_key(case.grid) for case in dataset.cases)
            cases = [case for case in dataset.cases if shape_counts[get_shape_key(case.grid)] > 1]
            yield from verify_images(study, cases)
        study.set(dataset=serialize_dataset(group_dataset(dataset, study.images.read_digests())))
        study.reload()
        if setup.mask_use == "sample":
            yield from _import_sample(
                study, [study.cases[case.name] for case in cases_with_masks], setup
            )
    return Study(study_directory)


def verify_images(study: Study, cases: Sequence[Case]) -> Task[None]:
    """Read the images of `cases` that are not verified yet, which records their voxel digests."""
    if cases:
        yield from process_items_in_parallel("Comparing images", cases, study.get_verified_source)


def _check_empty(directory: Path) -> None:
    if directory.exists() and any(not path.name.startswith(".") for path in directory.iterdir()):
        raise CoganError(f"{directory} is not empty. Choose a new or empty folder for the study.")


@contextmanager
def _lock_new_directory(directory: Path) -> Iterator[None]:
    lock = FileLock(make_private_directory(directory) / ".lock", timeout=0, thread_local=False)
    try:
        lock.acquire()
    except Timeout as error:
        raise CoganError(
            f"Another program is creating a study in {directory}. Choose another directory."
        ) from error
    try:
        _check_empty(directory)
        for path in directory.glob(TEMPORARY_GLOB):  # left by a killed process
            remove_path(path)
        yield
    finally:
        lock.release()


def _resolve_structures(dataset: Dataset, names: Sequence[str]) -> tuple[Structure, ...]:
    """Give each of `names` its label value in `dataset`, or else an unused value."""
    dataset_values = {
        normalize_name(structure.name): structure.value for structure in dataset.structures
    }
    unused_values = iter(
        range(max([0, dataset.ignore_value or 0, *dataset_values.values()]) + 1, 2**16)
    )
    structures = tuple(
        Structure(dataset_values.get(normalize_name(name)) or next(unused_values), name)
        for name in names
    )
    structures = structures or rename_reserved_structures(dataset.structures)
    if not names and len(structures) > MAX_STRUCTURE_COUNT:
        raise CoganError(
            f"The masks have {len(structures)} structures, and the limit is {MAX_STRUCTURE_COUNT}. "
            f"Name those to segment, among {format_truncated_list(s.name for s in structures)}."
        )
    check_structures(structures)
    return structures


def _detect_annotation_plane(dataset: Dataset, structures: Sequence[Structure]) -> Plane | None:
    """Return the plane in which sparse masks were drawn, unless it is the default plane."""
    for case in [case for case in dataset.cases if case.has_masks and not case.grid.is_2d][:5]:
        plane = case.grid.resolve_plane(None)
        try:
            annotations = read_file_annotations(dataset, case, structures, plane)
        except CoganError:
            continue  # reported when it is imported
        if annotations:
            return None if annotations[0].key.plane == plane else annotations[0].key.plane
    return None


def _import_sample(study: Study, cases_with_masks: list[Case], setup: Setup) -> Task[None]:
    """Hold out patients, and import slices of the others, sampled regardless of content."""
    patients = list(dict.fromkeys(case.patient for case in cases_with_masks))
    rng = np.random.default_rng(setup.seed)
    held_out_patients = sample_held_out_patients(patients, setup.held_out_fraction, rng)
    study.set_held_out_case_names(
        case.name for case in study.cases.values() if case.patient in held_out_patients
    )
    keys = [
        key
        for case in cases_with_masks
        if case.patient not in held_out_patients
        for key in study.list_slice_keys(case)
    ]
    sampled_keys = {keys[index] for index in rng.permutation(len(keys))[: setup.goal]}
    names = {key.case_name for key in sampled_keys}
    yield from import_masks(
        study, [case for case in cases_with_masks if case.name in names], sampled_keys
    )


def import_masks(study: Study, cases: list[Case], slice_keys: set[SliceKey] | None) -> Task[None]:
    """Import the mask files of `cases` as labels: on `slice_keys`, or all slices if None."""
    partial_case_names = []

    def import_case(case: Case) -> None:
        # Decompressing a whole image for a few slices would triple the time.
        if slice_keys is None or not study.images.has_checksums(case):
            study.get_verified_source(case)  # records the digest of the labelled voxels
        annotations = study.read_file_annotations(case)
        selected = [a for a in annotations if slice_keys is None or a.key in slice_keys]
        study.labels.confirm_annotations(selected, "imported")
        if annotations and _is_partly_drawn(annotations, case, study.dataset):
            partial_case_names.append(case.name)

    yield from process_masks("Reading masks", cases, import_case)
    if partial_case_names:
        yield Problem(
            f"The masks of {format_truncated_list(partial_case_names)} leave some slices or "
            "structures undrawn. These stay unlabelled, and are not taken for background.",
            is_failure=False,
        )


def _is_partly_drawn(annotations: list[Annotation], case: Case, dataset: Dataset) -> bool:
    """Return whether parts are unlabelled that the files do not mark with an ignore label."""
    has_gaps = len(annotations) < case.grid.get_view_shape(annotations[0].key.plane)[0]
    return (has_gaps and dataset.ignore_value is None) or any(
        a.unknown_classes for a in annotations
    )
