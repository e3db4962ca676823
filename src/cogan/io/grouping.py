"""Grouping cases into patients by identical voxels and by directory structure."""

from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from itertools import takewhile
from pathlib import Path, PurePosixPath

from cogan.io.case import Case, Dataset
from cogan.io.patients import (
    find_path_identifier,
    get_listed_patient,
    list_table_keys,
    normalize_patient,
    read_patient_table,
    remove_visit_words,
)

MAX_VISIT_COUNT = 12  # more names that differ only in a counter, and no others, are patients


def group_dataset(dataset: Dataset, voxel_digests: Mapping[str, str]) -> Dataset:
    """Apply `group_patients` to `dataset`. The user's choices yield only to identical images."""
    detected = dataset.detected_patients
    cases = [replace(c, patient=detected.get(c.name, c.patient)) for c in dataset.cases]
    pairs = zip(dataset.cases, group_patients(cases, {}), strict=True)
    cases = [case if case.name in detected else grouped for case, grouped in pairs]
    return replace(dataset, cases=_merge_patients(cases, [_get_image_keys(cases, voxel_digests)]))


def group_patients(cases: Sequence[Case], voxel_digests: Mapping[str, str]) -> tuple[Case, ...]:
    """Give one `patient` to copies of an image, to visits, and to the cases in one directory.

    `voxel_digests` is keyed by case name. A case without one is compared by its fingerprint.
    """
    visits = {c.name: remove_visit_words(c.name).casefold() for c in cases if c.patient == c.name}
    if len(set(visits.values())) == 1 and len(cases) == len(visits) > MAX_VISIT_COUNT:
        visits = {}
    # Identifiers from a list or a path are casefolded, and those from a header are not.
    identifiers = {case.name: normalize_patient(case.patient) for case in cases}
    keys = [_get_image_keys(cases, voxel_digests), _find_patient_directories(cases), visits]
    return _merge_patients(cases, [*keys, identifiers])


def _get_image_keys(cases: Sequence[Case], voxel_digests: Mapping[str, str]) -> dict[str, str]:
    return {case.name: voxel_digests.get(case.name, case.fingerprint) for case in cases}


def _merge_patients(cases: Sequence[Case], keys: Sequence[Mapping[str, str]]) -> tuple[Case, ...]:
    """Merge the patients of the `cases` whose names have one value in any mapping of `keys`."""
    parents: dict[str, str] = {}

    def find_root(patient: str) -> str:
        while patient in parents:
            patient = parents[patient]
        return patient

    first_patients: dict[tuple[int, str], str] = {}
    for case in cases:
        for kind, keys_by_name in enumerate(keys):
            if key := keys_by_name.get(case.name):
                first_patient = find_root(first_patients.setdefault((kind, key), case.patient))
                if first_patient != (patient := find_root(case.patient)):
                    parents[patient] = first_patient
    return tuple(replace(case, patient=find_root(case.patient)) for case in cases)


def assign_patients(
    added: Sequence[Case],
    source_root: Path,
    dataset: Dataset,
    held_out: Collection[str],
    originals: Mapping[str, Case],
) -> list[Case]:
    """Give each case of `added` the patient that it has in `dataset`, preferring `held_out` cases.

    The paths of `added` are relative to `dataset.root`. Their patients were derived relative to
    `source_root`, which may be inside a patient's directory, and without `dataset`'s patients.csv.
    `originals` maps the name of an added case to the case of `dataset` that has the same voxels.
    """
    patients = {case.patient for case in dataset.cases}
    held_out_patients = {case.patient for case in dataset.cases if case.name in held_out}
    patient_table = read_patient_table(dataset.root)
    # Grouping may have replaced an identifier, so each key maps to its case's patient.
    by_identifier = defaultdict(set, {patient.casefold(): {patient} for patient in patients})
    by_directory = defaultdict(set)
    for case in dataset.cases:
        detected_patient = dataset.detected_patients.get(case.name, case.patient)
        names = (detected_patient.casefold(), remove_visit_words(case.name).casefold())
        for identifier in (*names, *_list_identifiers(case, case.files[0], patient_table)):
            by_identifier[identifier].add(case.patient)
        for directory in _list_directories(case):
            by_directory[directory].add(case.patient)

    matches: dict[str, set[str]] = defaultdict(set)
    for case in added:
        path = case.files[0]
        identifiers = _list_identifiers(case, path, patient_table)
        identifiers += _list_identifiers(case, f"{source_root.name}/", {})
        identifiers += [case.patient.casefold(), remove_visit_words(case.patient).casefold()]
        matches[case.patient].update(*(by_identifier[i] for i in identifiers if i))
        if case.name in originals:
            matches[case.patient].add(originals[case.name].patient)
        for directory in _list_directories(case):
            if len(by_directory[directory]) == 1 < len(patients):
                matches[case.patient] |= by_directory[directory]

    def choose_patient(case: Case) -> str:
        candidates = matches[case.patient]
        return min(candidates & held_out_patients or candidates, default=case.patient)

    return [replace(case, patient=choose_patient(case)) for case in added]


def _list_identifiers(case: Case, path: str, patient_table: Mapping[str, str]) -> list[str]:
    listed_patient = get_listed_patient(patient_table, list_table_keys(case.name, [path]))
    return list(filter(None, [listed_patient, find_path_identifier(path)]))


def _list_directories(case: Case) -> list[PurePosixPath]:
    """Return the directories above the case's image, without the data root and its ancestors."""
    parents = PurePosixPath(case.files[0]).parents
    return list(takewhile(lambda directory: directory.name not in ("", ".."), parents))


def _find_patient_directories(cases: Sequence[Case]) -> dict[str, str]:
    """Map case names to patient directories, for the cases that have no patient identifier."""
    parts = {case.name: case.files[0].split("/") for case in cases if case.patient == case.name}
    for depth in range(1, max(map(len, parts.values()), default=0)):
        nested = {name: path for name, path in parts.items() if len(path) > depth}
        directories = {name: "/".join(path[:depth]) for name, path in nested.items()}
        case_counts = Counter(directories.values())
        # Sites and splits are a few directories of many cases, and patients are the reverse.
        if len(case_counts) > max(2, sum(case_counts.values()) / len(case_counts)):
            return directories
    return {}
