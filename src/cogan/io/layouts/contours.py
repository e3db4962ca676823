"""DICOM SEG and RT structure sets, which belong to the series that their UIDs refer to."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from cogan.errors import CoganError
from cogan.io.formats import is_contour_file, is_segmentation_file, open_format_reader
from cogan.io.layouts.layout import CaseFiles, DatasetListing
from cogan.io.structures import enumerate_structures, normalize_name
from cogan.tasks import FilesExcluded, Problem, Progress, Task, format_truncated_list

PROGRESS_INTERVAL = 500  # files
TIME_PREFIXES = ("StructureSet", "Content", "InstanceCreation")  # of Date and Time attributes


@dataclass(frozen=True)
class _ContourFile:
    path: Path
    names: Sequence[str]
    precedence: tuple[bool, str]  # whether it is approved, and its time
    cases: Sequence[CaseFiles]


def select_contour_files(files: Sequence[Path]) -> Task[set[Path]]:
    """Return the DICOM SEG files and RT structure sets among `files`."""
    selected: set[Path] = set()
    for start in range(0, len(files), PROGRESS_INTERVAL):
        if start:
            yield Progress("Looking for contours", start / len(files))
        selected.update(filter(is_contour_file, files[start : start + PROGRESS_INTERVAL]))
    return selected


def attach_contours(
    listing: DatasetListing, paths: Sequence[Path]
) -> Task[tuple[DatasetListing, dict[Path, str]]]:
    """Add the structures in `paths` to their cases. Also return why any file is not used.

    A structure that a case's files do not have stays unlabelled in that case.
    """
    files, causes = [], {}
    for file in (yield from _read_files(listing.cases, paths)) if paths else ():
        if not file.cases:
            causes[file.path] = "the DICOM series that its contours refer to is not among the scans"
        elif len(file.cases) > 1:
            causes[file.path] = "its contours refer to several scans. Choose one scan's files"
        elif not file.names:
            causes[file.path] = "it has no closed contour or segment"
        else:
            files.append(file)
    # The values of a label map say nothing about named structures, so only one kind is used.
    label_map_cases = [case for case in listing.cases if case.label_map]
    contoured_aliases = {file.cases[0].alias for file in files}
    if not files or len(label_map_cases) > len(contoured_aliases):
        cause = "most scans have a label map, not DICOM contours"
        return listing, causes | {file.path: cause for file in files}
    for case in label_map_cases:
        assert case.label_map
        if case.alias in contoured_aliases or not is_segmentation_file(case.label_map):
            causes[case.label_map] = "most scans have DICOM contours, not a label map"
            case.label_map = None
    names = {normalize_name(structure.name): structure.name for structure in listing.structures}
    for name in (name for file in files for name in file.names):
        names.setdefault(normalize_name(name), name)
    values = {key: value for value, key in enumerate(names, 1)}
    superseded_names = defaultdict(list)
    for file in sorted(files, key=lambda file: file.precedence, reverse=True):
        for name in file.names:
            if file.cases[0].masks.setdefault(values[normalize_name(name)], file.path) != file.path:
                superseded_names[file.path].append(name)
        if len(superseded_names[file.path]) == len(file.names):
            causes[file.path] = "a later or approved mask of the same scan has all its structures"
        elif superseded_names[file.path]:
            yield Problem(
                f"{file.path.parent.name}/{file.path.name}: a later or approved mask of the "
                f"same scan is used for {format_truncated_list(superseded_names[file.path])}.",
                is_failure=False,
            )
    return replace(listing, structures=enumerate_structures(list(names.values()))), causes


def _read_files(cases: Sequence[CaseFiles], paths: Sequence[Path]) -> Task[list[_ContourFile]]:
    from cogan.io.dicom_contours import list_structures  # pydicom is slow to import
    from cogan.io.dicom_headers import open_dicom
    from cogan.io.dicom_references import SeriesIndex

    index, files = SeriesIndex({n: case.source for n, case in enumerate(cases)}), []
    for count, path in enumerate(paths):
        yield Progress("Reading contours", count / len(paths))
        try:
            with open_format_reader(path):
                dataset = open_dicom(path, with_pixels=False)
                names = [structure.name for structure in list_structures(dataset)]
                matches = [cases[n] for n in index.find_keys(path, dataset)]
        except CoganError as error:
            yield FilesExcluded(str(error), is_failure=True, paths=(path,))
            continue
        times = (
            f"{date}{dataset.get(f'{prefix}Time') or ''}"
            for prefix in TIME_PREFIXES
            if (date := dataset.get(f"{prefix}Date"))
        )
        precedence = dataset.get("ApprovalStatus") == "APPROVED", next(times, "")
        files.append(_ContourFile(path, names, precedence, matches))
    return files
