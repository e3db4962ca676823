"""Finding the cases of a data set. To add a layout, write a module and list its `LAYOUT` here."""

import itertools
import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from cogan.errors import CoganError
from cogan.io.archives import extract_archives, find_nested_archives
from cogan.io.case import Case, Dataset, Exclusion
from cogan.io.formats import ImageSource, compute_fingerprint, read_grid
from cogan.io.layouts import msd, nnunet
from cogan.io.layouts.layout import CaseFiles, DatasetListing
from cogan.io.layouts.plain import pair_images_and_masks, report_exclusions
from cogan.io.layouts.plain import select_mask_files as select_mask_files
from cogan.io.manifests import MANIFEST_FILE
from cogan.io.mask_structures import find_structures as find_structures
from cogan.io.names import assign_case_names, decode_name, find_common_directory, get_relative_path
from cogan.io.patients import (
    PATIENT_TABLE_FILE,
    get_listed_patient,
    identify_patient,
    list_table_keys,
    read_patient_table,
)
from cogan.tasks import (
    Event,
    FilesExcluded,
    Problem,
    Progress,
    Task,
    format_truncated_list,
    observe_task,
)

DATASET_LAYOUTS = (msd.LAYOUT, nnunet.LAYOUT)  # the first that detects a directory reads it
MAX_CASE_COUNT = 100_000


@dataclass(frozen=True)
class FirstImageFound(Progress):
    """The first case's name and files, for display while the other headers are read."""

    name: str
    source: ImageSource


def find_dataset(*input_paths: Path) -> Task[Dataset]:
    """Read the headers of the images in `input_paths`: directories, files or archives.

    Each file that is left out, such as an unreadable one, yields a `FilesExcluded`.
    """
    events: list[Event] = []
    dataset = yield from observe_task(_read_dataset(input_paths), events.append)
    exclusions = (
        Exclusion(tuple(get_relative_path(path, dataset.root) for path in e.paths), e.message)
        for e in events
        if isinstance(e, FilesExcluded)
    )
    return replace(dataset, exclusions=(*exclusions, *dataset.exclusions))


def read_case(files: CaseFiles, name: str, root: Path, listed_patient: str | None) -> Case:
    """Read the header of the scan in `files`, and return it as the case `name` under `root`."""
    source, grid = files.source, read_grid(files.source)
    return Case(
        name,
        identify_patient(name, get_relative_path(files.alias, root), source, listed_patient),
        tuple(get_relative_path(path, root) for path in source.files),
        grid,
        compute_fingerprint(source),
        get_relative_path(files.label_map, root) if files.label_map else None,
        {value: get_relative_path(path, root) for value, path in files.masks.items()},
    )


def _read_dataset(input_paths: Sequence[Path]) -> Task[Dataset]:
    paths = [
        Path(os.path.abspath(path.parent if path.name.lower() == MANIFEST_FILE else path))  # noqa: PTH100
        for path in input_paths
    ]
    for path in paths:
        if not path.exists():
            raise CoganError(f"{path} does not exist. Check the name.")
    paths = yield from extract_archives(paths)
    root = find_common_directory(paths)
    archive_cause = "an archive inside a directory is not extracted. Choose the archive itself"
    yield from report_exclusions(dict.fromkeys(find_nested_archives(paths), archive_cause), root)
    listing = yield from _list_cases(root, paths)
    if (case_count := len(listing.cases)) > MAX_CASE_COUNT:
        raise CoganError(
            f"{case_count:,} cases is over the limit of {MAX_CASE_COUNT:,}. Split them."
        )
    names = assign_case_names([files.alias for files in listing.cases])
    listed_patients = yield from _find_listed_patients(root, listing.cases, names, paths == [root])
    for first in listing.cases[:1]:
        yield FirstImageFound("Reading headers", 0.0, names[first.alias], first.source)
    cases = []
    for index, files in enumerate(listing.cases):
        yield Progress("Reading headers", index / case_count)
        try:
            case = read_case(files, name := names[files.alias], root, listed_patients.get(name))
            _check_channel_count(case, files.source, listing.channel_count)
        except CoganError as error:
            paths_of_case = (*files.source.files, files.label_map, *files.masks.values())
            yield FilesExcluded(str(error), True, paths=tuple(filter(None, paths_of_case)))
        else:
            cases.append(case)
    yield Progress("Reading headers", 1.0)
    if not cases:
        raise CoganError(
            f"No readable images were found in {paths[0]}. Choose an MSD or nnU-Net data set, or a "
            "folder of DICOM, NIfTI, NRRD, MetaImage, JSRT .IMG or picture files."
        )
    label_maps = [root / case.label_map for case in cases if case.label_map]
    structures = listing.structures or (yield from find_structures(label_maps, root))
    unlisted_files = tuple(get_relative_path(path, root) for path in listing.unlisted_files)
    cause = f"Left out {format_truncated_list(unlisted_files)}: not listed in {MANIFEST_FILE}."
    exclusions = (Exclusion(unlisted_files, cause),) if unlisted_files else ()
    name = decode_name(root.name)
    return Dataset(root, name, tuple(cases), structures, listing.ignore_value, exclusions)


def _list_cases(root: Path, paths: list[Path]) -> Task[DatasetListing]:
    for layout in DATASET_LAYOUTS:
        if paths == [root] and layout.detect(root):
            return layout.list_cases(root)
    return pair_images_and_masks(root, paths)


def _check_channel_count(case: Case, source: ImageSource, expected_count: int | None) -> None:
    # nnU-Net counts an RGB file as three channels.
    is_rgb = expected_count == 3 and source.format.is_rgb_read_as_gray
    if expected_count and expected_count != case.grid.channel_count and not is_rgb:
        raise CoganError(
            f"{case.name} has {case.grid.channel_count} of the {expected_count} channels that "
            f"{MANIFEST_FILE} lists. Give it a file for each."
        )


def _find_listed_patients(
    root: Path, cases: Sequence[CaseFiles], names: dict[Path, str], is_whole_root: bool
) -> Task[dict[str, str | None]]:
    """Map case names to their patients in the list in `root`, and report its unusable rows."""
    if not (table := read_patient_table(root)):
        return {}
    keys = {
        names[case.alias]: list_table_keys(
            names[case.alias], [get_relative_path(p, root) for p in (case.alias, case.source.path)]
        )
        for case in cases
    }
    unknown_keys = table.keys() - itertools.chain(*keys.values()) if is_whole_root else set()
    faults = {
        "No scan is named": sorted(unknown_keys),
        "No patient is given for": [key for key, patient in table.items() if not patient],
    }
    for fault, faulty_keys in faults.items():
        if faulty_keys:
            is_ascii = "".join(faulty_keys).isascii()
            hint = "" if is_ascii else " If these names are decoded wrongly, save it as UTF-8."
            yield Problem(
                f"{fault} {format_truncated_list(faulty_keys)}, as listed in {PATIENT_TABLE_FILE}. "
                f"Correct the list, or one patient's scans may fall on both sides of a split.{hint}"
            )
    return {name: get_listed_patient(table, case_keys) for name, case_keys in keys.items()}
