"""The user's corrections to what was found, before a study is made. Each returns a new data set."""

import itertools
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace

from cogan.errors import CoganError
from cogan.io.case import Case, Dataset, Exclusion
from cogan.io.formats import ImageSource, is_contour_file
from cogan.io.grouping import group_dataset
from cogan.io.layouts import find_structures, read_case
from cogan.io.layouts.layout import CaseFiles
from cogan.io.masks import read_header_structures, read_label_map
from cogan.io.names import assign_case_names, get_relative_path, reserve_case_name
from cogan.io.patients import (
    get_listed_patient,
    list_table_keys,
    normalize_patient,
    read_patient_table,
)
from cogan.io.preview import Entry, Role
from cogan.io.sources import find_sources
from cogan.io.structures import Structure, normalize_name
from cogan.tasks import Progress, Task


def exclude_entries(dataset: Dataset, entries: Sequence[Entry]) -> Dataset:
    """Leave out `entries`, and the masks of the scans among them."""
    dataset = _remove_unused_structures(_remove_entries(dataset, entries))
    return _add_exclusions(dataset, dict.fromkeys(e.files for e in entries), "You left it out.")


def convert_to_scans(dataset: Dataset, entries: Sequence[Entry]) -> Task[Dataset]:
    """Make `entries` scans. Raise CoganError if one cannot be read as a scan."""
    entries, root = [entry for entry in entries if entry.role != Role.SCAN], dataset.root
    sources = {}
    for files in dict.fromkeys(entry.files for entry in entries):
        paths = [root / file for file in files]
        if len(paths) > 1 and not (source := ImageSource(tuple(paths))).is_series:
            sources[paths[0]] = source  # channels
        elif found_sources := (yield from find_sources(paths, root)):
            sources |= found_sources
        else:
            raise CoganError(f"{files[0]} holds no image that can be segmented.")
    patient_table, cases = read_patient_table(root), list(dataset.cases)
    used_names = {case.name.casefold() for case in cases}
    for index, (alias, stem) in enumerate(assign_case_names(list(sources)).items()):
        yield Progress("Reading headers", index / len(sources))
        name = reserve_case_name(stem, used_names)
        keys = list_table_keys(stem, [get_relative_path(alias, root)])
        listed_patient = get_listed_patient(patient_table, keys)
        cases.append(read_case(CaseFiles(alias, sources[alias]), name, root, listed_patient))
    return _remove_unused_structures(_remove_entries(replace(dataset, cases=tuple(cases)), entries))


def assign_mask(
    dataset: Dataset, entry: Entry, case_name: str, structure_name: str = ""
) -> Task[Dataset]:
    """Make `entry` the mask of `structure_name` in `case_name`, or without a name its label map.

    A mask that it replaces is left out. Raise CoganError if the file is not a mask on that grid.
    """
    if len(entry.files) > 1:
        raise CoganError(f"A mask is one file, and {entry.title} are several.")
    dataset, file = _remove_entries(dataset, [entry]), entry.files[0]
    if not (case := next((case for case in dataset.cases if case.name == case_name), None)):
        raise CoganError(f"No other scan is named {case_name}. Choose one from the list.")
    path, plane = dataset.root / file, case.grid.resolve_plane(None)
    read_label_map(path, case.grid, plane, image_files=dataset.get_source(case).files)
    has_label_maps = any(other.label_map for other in dataset.cases)
    names = list(filter(None, [structure_name.strip()]))
    if not names and not has_label_maps and is_contour_file(path):
        names = [structure.name for structure in read_header_structures(path)]
    if names:
        known_names = {normalize_name(structure.name) for structure in dataset.structures}
        for name in names:
            if has_label_maps and normalize_name(name) not in known_names:
                raise CoganError(f"The label maps have no structure {name}. Choose one of theirs.")
            dataset = _add_structure(dataset, Structure(1, name))
        values = {normalize_name(s.name): s.value for s in dataset.structures}
        masks = case.masks | {values[normalize_name(name)]: file for name in names}
        edited_case = replace(case, label_map=None, masks=masks)
    else:
        if not has_label_maps and any(other.masks for other in dataset.cases):
            raise CoganError(f"The other masks are one structure each. Name that of {entry.title}.")
        known_values = {dataset.ignore_value, *(s.value for s in dataset.structures)}
        for structure in (yield from find_structures([path], dataset.root)):
            if structure.name != f"label {structure.value}" or structure.value not in known_values:
                dataset = _add_structure(dataset, structure)
        edited_case = replace(case, label_map=file, masks={})
    cases = tuple(edited_case if other is case else other for other in dataset.cases)
    replaced = [(mask,) for mask in case.mask_files if mask not in edited_case.mask_files]
    dataset = _remove_unused_structures(replace(dataset, cases=cases))
    return _add_exclusions(dataset, replaced, f"{file} replaces it.")


def assign_patient(dataset: Dataset, case_names: Collection[str], patient: str) -> Dataset:
    """Make `case_names` scans of `patient`, who may be new. Letter case is ignored."""
    if not (patient := normalize_patient(patient)):
        raise CoganError("The patient's name is empty. Enter a name or an identifier.")
    # The patient's other scans are fixed too, since a detected name changes with the scans.
    grouped_cases = group_dataset(dataset, {}).cases
    names = {
        *case_names,
        *(c.name for c in grouped_cases if normalize_patient(c.patient) == patient),
    }
    detected = {case.name: case.patient for case in dataset.cases if case.name in names}
    cases = tuple(replace(c, patient=patient) if c.name in names else c for c in dataset.cases)
    return replace(dataset, cases=cases, detected_patients=detected | dataset.detected_patients)


def _remove_entries(dataset: Dataset, entries: Sequence[Entry]) -> Dataset:
    """Return `dataset` without the roles of `entries`. A removed scan's masks are left out."""
    names = {entry.case_name for entry in entries if entry.role == Role.SCAN}
    files = {file for entry in entries for file in entry.files}

    def remove_masks(case: Case) -> Case:
        masks = {value: file for value, file in case.masks.items() if file not in files}
        return replace(
            case, label_map=None if case.label_map in files else case.label_map, masks=masks
        )

    if not (cases := tuple(remove_masks(c) for c in dataset.cases if c.name not in names)):
        raise CoganError("A study needs at least one scan.")
    exclusions = tuple(
        replace(exclusion, files=remaining_files)
        for exclusion in dataset.exclusions
        if (remaining_files := tuple(file for file in exclusion.files if file not in files))
    )
    used_files = files.union(*(case.mask_files for case in cases))
    orphans = [(f,) for case in dataset.cases for f in case.mask_files if f not in used_files]
    detected = {name: p for name, p in dataset.detected_patients.items() if name not in names}
    dataset = replace(
        dataset,
        cases=cases,
        exclusions=exclusions,
        detected_patients=detected,
    )
    return _add_exclusions(dataset, orphans, "Its scan is no longer one of the scans.")


def _remove_unused_structures(dataset: Dataset) -> Dataset:
    if any(case.label_map for case in dataset.cases):
        return dataset  # which values they hold is not known without reading them all
    values = {value for case in dataset.cases for value in case.masks}
    return replace(dataset, structures=tuple(s for s in dataset.structures if s.value in values))


def _add_exclusions(dataset: Dataset, images: Iterable[tuple[str, ...]], cause: str) -> Dataset:
    exclusions = (Exclusion(files, cause, is_manual=True) for files in images)
    return replace(dataset, exclusions=(*exclusions, *dataset.exclusions))


def _add_structure(dataset: Dataset, structure: Structure) -> Dataset:
    """Add `structure` unless its name is present, with the next unused value from its own."""
    if any(normalize_name(s.name) == normalize_name(structure.name) for s in dataset.structures):
        return dataset
    used_values = {dataset.ignore_value, *(s.value for s in dataset.structures)}
    value = next(v for v in itertools.count(structure.value) if v not in used_values)
    return replace(dataset, structures=(*dataset.structures, replace(structure, value=value)))
