"""Adding scans to an existing study."""

import tempfile
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from cogan.errors import CoganError
from cogan.files import TEMPORARY_PREFIX
from cogan.io.case import Case, Dataset
from cogan.io.grouping import assign_patients, group_patients
from cogan.io.identity import get_shape_key
from cogan.io.layouts import find_dataset
from cogan.io.layouts.words import get_name_key
from cogan.io.mask_structures import read_label_names
from cogan.io.names import decode_name, get_relative_path, reserve_case_name
from cogan.io.structures import normalize_name
from cogan.study.create import import_masks, verify_images
from cogan.study.database import DATABASE_FILE, Database, copy_staged_rows
from cogan.study.mask_matching import find_case_masks
from cogan.study.settings import read_settings, serialize_dataset, write_settings
from cogan.study.study import Study
from cogan.tasks import Problem, Task, format_truncated_list


def add_paths(study: Study, paths: Sequence[Path]) -> Task[tuple[list[Case], list[Path]]]:
    """Add the scans in `paths`. Return them, and the masks there of cases that `study` had.

    Those masks are for `import_case_masks`, and are never taken for scans.
    """
    excluded_paths = _list_excluded_paths(study) - {path.resolve() for path in paths}
    mask_paths = yield from find_case_masks(study, paths)
    mask_paths = [path for path in mask_paths if path.resolve() not in excluded_paths]
    resolved_masks = {path.resolve() for path in mask_paths}
    try:
        dataset = yield from find_dataset(*paths)
    except CoganError:
        if mask_paths and all(path.exists() for path in paths):  # there are only masks
            return [], mask_paths
        raise
    dataset = _keep_file_roles(dataset, study, excluded_paths)
    cases = [c for c in dataset.cases if dataset.get_source(c).path.resolve() not in resolved_masks]
    added = (yield from add_scans(study, replace(dataset, cases=tuple(cases)))) if cases else []
    # A new scan may have the name of an old one, and then keeps its own masks.
    fingerprints = {case.fingerprint for case in added}
    new_dataset = replace(dataset, cases=tuple(c for c in cases if c.fingerprint in fingerprints))
    new_paths = {path.resolve() for path in new_dataset.list_files()}
    return added, [path for path in mask_paths if path.resolve() not in new_paths]


def _list_excluded_paths(study: Study) -> set[Path]:
    files = (file for exclusion in study.dataset.exclusions for file in exclusion.files)
    return {(study.dataset.root / file).resolve() for file in files}


def _keep_file_roles(dataset: Dataset, study: Study, excluded_paths: set[Path]) -> Dataset:
    """Return `dataset` without `excluded_paths`, or files that have another role in `study`."""
    root, cases = study.dataset.root, study.cases.values()
    scans = {(root / file).resolve() for case in cases for file in case.files}
    masks = {(root / file).resolve(): case for case in cases for file in case.mask_files}

    def filter_masks(case: Case) -> Case:
        def is_available(file: str) -> bool:
            if owner := masks.get(path := (dataset.root / file).resolve()):
                return (root / owner.files[0]).resolve() == dataset.get_source(case).path.resolve()
            return path not in scans and path not in excluded_paths

        label_map = case.label_map if case.label_map and is_available(case.label_map) else None
        structure_masks = {value: file for value, file in case.masks.items() if is_available(file)}
        return replace(case, label_map=label_map, masks=structure_masks)

    non_scans = masks.keys() | excluded_paths
    remaining_cases = (
        filter_masks(case)
        for case in dataset.cases
        if dataset.get_source(case).path.resolve() not in non_scans
    )
    return replace(dataset, cases=tuple(remaining_cases))


def add_scans(study: Study, new_dataset: Dataset) -> Task[list[Case]]:
    """Add the cases of `new_dataset` that `study` lacks, with labels, in one transaction.

    They are read into a staging database, so the study is locked only while rows are copied.
    """
    while True:  # repeated if another program changes the cases or structures meanwhile
        study.reload()
        snapshot = Study(study.directory)
        cases, unused_mask_names = _convert_cases(snapshot, new_dataset)
        with tempfile.TemporaryDirectory(prefix=TEMPORARY_PREFIX, dir=study.directory) as directory:
            database = Database.create(Path(directory, DATABASE_FILE))
            dataset = replace(snapshot.dataset, cases=tuple(cases))
            staging = Study.initialize(
                Path(directory),
                database,
                dataset,
                snapshot.structures,
                snapshot.mask_use,
                snapshot.preferred_plane,
            )
            added = yield from _select_new_cases(snapshot, staging, new_dataset.root)
            if snapshot.mask_use == "labels":
                yield from import_masks(
                    staging, [c for c in added if staging.get_annotated_structures(c)], None
                )
            if _commit_cases(snapshot, added, database):
                break
    study.reload()
    if unused := [case.name for case in added if case.name in unused_mask_names]:
        yield Problem(
            f"The masks of {format_truncated_list(unused)} are not used: their structures' names "
            "or numbers are not those of the study's first masks. The scans are added without them."
        )
    return added


def _commit_cases(study: Study, cases: Sequence[Case], staging: Database) -> bool:
    """Add `cases` with their rows in `staging`. Those of held-out patients are held out.

    Return False, and add nothing, if another program has changed the cases or structures.
    """
    dataset = replace(study.dataset, cases=(*study.dataset.cases, *cases))
    held_out_patients = {study.cases[name].patient for name in study.held_out_case_names}
    held_out = [case.name for case in dataset.cases if case.patient in held_out_patients]
    with study.database.transaction() as connection:
        connection.execute("ATTACH ? AS staging", (str(staging.path),))
        connection.execute("BEGIN IMMEDIATE")
        stored = read_settings(connection)
        if any(stored.get(k) != study.get(k) for k in ("dataset", "structures", "held_out")):
            return False
        write_settings(connection, {"dataset": serialize_dataset(dataset), "held_out": held_out})
        copy_staged_rows(connection, [case.name for case in cases])
    return True


def _convert_cases(study: Study, new_dataset: Dataset) -> tuple[list[Case], set[str]]:
    """Return the cases of `new_dataset` with the study's paths, label values and unique names.

    The second result names the cases whose masks do not match the study's structures.
    """
    study_values = {normalize_name(s.name): s.value for s in study.dataset.structures}
    study_values |= {f"label {value}": value for value in study_values.values()}
    values = {s.value: study_values.get(normalize_name(s.name)) for s in new_dataset.structures}
    has_same_values = new_dataset.ignore_value in (None, study.dataset.ignore_value) and all(
        old == new for old, new in values.items()
    )
    known_images = {(case.files, case.fingerprint) for case in study.cases.values()}
    names = set(map(str.casefold, study.cases))

    def convert_path(file: str) -> str:
        return get_relative_path((new_dataset.root / file).resolve(), study.dataset.root)

    def is_matched_by_name(file: str) -> bool:
        """Each batch numbers its colors and segments anew, so their values mean nothing."""
        root, structures = study.dataset.root, study.dataset.structures
        return all(values.values()) and bool(read_label_names(root / file, structures, root))

    def qualify_name(case: Case) -> Case:
        """A name such as `ct` or `imaging` is that of every patient's scan."""
        if get_name_key(case.name):
            return case
        name = f"{decode_name(new_dataset.get_source(case).path.parent.name)}/{case.name}"
        return replace(case, name=name, patient=name if case.patient == case.name else case.patient)

    cases, unused_mask_names = [], set()
    for case in group_patients(list(map(qualify_name, new_dataset.cases)), {}):
        if (files := tuple(map(convert_path, case.files)), case.fingerprint) in known_images:
            continue
        name = reserve_case_name(case.name, names)
        label_map = convert_path(case.label_map) if case.label_map else None
        if label_map and not (has_same_values or is_matched_by_name(label_map)):
            label_map = None
        masks = {new: convert_path(f) for old, f in case.masks.items() if (new := values[old])}
        cases.append(replace(case, name=name, files=files, label_map=label_map, masks=masks))
        if case.has_masks and not cases[-1].has_masks:
            unused_mask_names.add(name)
    return cases, unused_mask_names


def _select_new_cases(study: Study, staging: Study, source_root: Path) -> Task[list[Case]]:
    """Return the cases of `staging` that `study` does not have already, with their patients."""
    candidates, known_digests = staging.dataset.cases, study.images.read_digests()
    shape_counts = Counter(get_shape_key(case.grid) for case in candidates)
    files, fingerprints = {c.files for c in candidates}, {c.fingerprint for c in candidates}
    # Reading the whole study is too slow, so its other unread images are not compared.
    comparable = [
        case
        for case in study.cases.values()
        if get_shape_key(case.grid) in shape_counts
        and (
            case.name in known_digests
            or study.held_out_case_names
            or case.files in files
            or case.fingerprint in fingerprints
        )
    ]
    yield from verify_images(study, [case for case in comparable if case.name not in known_digests])
    shapes = {get_shape_key(case.grid) for case in comparable}
    if study.held_out_case_names:
        shapes |= {shape for shape, count in shape_counts.items() if count > 1}
    yield from verify_images(staging, [c for c in candidates if get_shape_key(c.grid) in shapes])

    by_digest = {d: study.cases.get(name) for name, d in study.images.read_digests().items()}
    digests = staging.images.read_digests()
    originals = {name: case for name, d in digests.items() if (case := by_digest.get(d))}

    def is_redundant(case: Case) -> bool:
        """A copy is still added if it brings the first masks, or another format to export in."""
        if not (original := originals.get(case.name)) or case.has_masks > original.has_masks:
            return False
        return staging.dataset.get_source(case).format == study.dataset.get_source(original).format

    grouped = group_patients(candidates, digests)
    cases = assign_patients(
        grouped, source_root, study.dataset, study.held_out_case_names, originals
    )
    return [case for case in cases if not is_redundant(case)]
