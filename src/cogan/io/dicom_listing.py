"""Grouping the files of a PACS export into scans, with a reason for each file that is excluded."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import count
from operator import attrgetter
from pathlib import Path

import numpy as np
from pydicom import uid

from cogan.errors import CoganError
from cogan.io.codec import FileGroups
from cogan.io.dicom_geometry import compute_normal
from cogan.io.dicom_headers import Header, open_dicom, read_header
from cogan.io.dicom_series import describe_irregularities, split_scans
from cogan.io.dicom_volumes import group_by, group_by_plane
from cogan.io.formats import convert_read_errors
from cogan.io.names import get_relative_path
from cogan.tasks import FilesExcluded, Problem, Progress, Task, format_truncated_list

STAGE = "Sorting DICOM files"
PROGRESS_INTERVAL = 20  # files
LOCALIZER_DESCRIPTION = re.compile(
    r"locali[sz]er|scout|topogram|scanogram|surview|^survey|3.?pl(ane)?.?loc", re.IGNORECASE
)
SCREEN_CAPTURE_TYPE = re.compile(r"SCREEN ?SAVE|DOSE_?(INFO|REPORT)|SOM\d+ PROT")
SCREEN_CAPTURE_DESCRIPTION = re.compile(r"dos(e|is)|protocol|report|summary", re.IGNORECASE)
MAX_LOCALIZER_SLICE_COUNT = 15  # in each of three planes
LOCALIZER_REASON = "a localizer (scout view)"

type Exclusions = dict[str, list[Path]]  # keyed by reason


def group_series(files: Sequence[Path], root: Path) -> Task[FileGroups]:
    """Group `files` into scans. A series is named after its directory, and stays inside `root`."""
    headers: list[Header] = []
    exclusions: Exclusions = defaultdict(list)
    for index, path in enumerate(files):
        if index % PROGRESS_INTERVAL == 0:
            yield Progress(STAGE, 0.95 * index / len(files))
        try:
            with convert_read_errors(str(path).removeprefix(f"{root}{os.sep}")):
                if not (header := read_header(path)):
                    exclusions[_describe_non_image(path)].append(path)
                elif reason := _find_exclusion_reason(header):
                    exclusions[reason].append(path)
                else:
                    headers.append(header)
        except CoganError as error:
            yield FilesExcluded(str(error), is_failure=True, paths=(path,))

    scans, localizers = [], []
    for index, series in enumerate(all_series := list(_group_by_series(headers))):
        yield Progress(STAGE, 0.95 + 0.05 * index / len(all_series))
        is_localizer = _has_three_thin_planes(series)
        for part in group_by(series, lambda header: is_localizer or _is_localizer(header)):  # noqa: B023
            if is_localizer or _is_localizer(part[0]):
                localizers.append(part)
            else:
                scans += split_scans(part, exclusions)
    has_other_scans = bool(scans)
    for series in localizers:
        if has_other_scans:
            exclusions[LOCALIZER_REASON] += [header.path for header in series]
        else:  # the user chose them
            scans += split_scans(series, exclusions)
    scans = _exclude_auxiliary_images(scans, exclusions)

    for reason, paths in exclusions.items():
        names = format_truncated_list(get_relative_path(path, root) for path in paths)
        yield FilesExcluded(f"Left out {names}: {reason}.", paths=tuple(paths))
    scans_by_alias = _assign_aliases(scans, root)
    for alias, scan in scans_by_alias.items():
        for text in describe_irregularities(scan):
            name = get_relative_path(alias, root).removesuffix(".dcm")
            yield Problem(f"The series {name} {text}.", is_failure=False)
    yield Progress(STAGE, 1.0)
    return {alias: tuple(h.path for h in scan) for alias, scan in scans_by_alias.items()}


def _describe_non_image(path: Path) -> str:
    dataset = open_dicom(path, with_pixels=False)
    sop_class = dataset.get("SOPClassUID") or dataset.file_meta.get("MediaStorageSOPClassUID")
    if sop_class == uid.MediaStorageDirectoryStorage:
        return "the index of the export"
    kind = sop_class.name.removesuffix(" Storage") if sop_class else dataset.get("Modality")
    return f"not a scan, but a DICOM object of the class {kind}"


def _find_exclusion_reason(header: Header) -> str:
    if "MOSAIC" in header.image_type:
        return "a Siemens mosaic, whose slices are tiles of one image. Convert it with dcm2niix"
    is_described = header.modality != "X-ray" and SCREEN_CAPTURE_DESCRIPTION.search(
        header.series_description
    )
    if not header.frames and (
        SCREEN_CAPTURE_TYPE.search(" ".join(header.image_type))
        or (is_described and _is_secondary_capture(header))
    ):
        return "a screen capture, such as a dose report"
    return ""


def _is_secondary_capture(header: Header) -> bool:
    """The multi-frame classes are subordinate UIDs."""
    return f"{header.sop_class_uid}.".startswith(f"{uid.SecondaryCaptureImageStorage}.")


def _is_localizer(header: Header) -> bool:
    return header.modality != "X-ray" and bool(
        "LOCALIZER" in header.image_type or LOCALIZER_DESCRIPTION.search(header.series_description)
    )


def _has_three_thin_planes(series: Sequence[Header]) -> bool:
    """Return whether `series` has the geometry of an MR localizer, which has no image type."""
    planes = group_by_plane([frame for header in series for frame in header.frames])
    axes = {np.abs(compute_normal(frames[0])).argmax() for frames in planes}
    return (
        series[0].modality == "MR"
        and len(axes) == 3
        and not any(map(_is_localizer, series))
        and max(map(len, planes)) <= min(MAX_LOCALIZER_SLICE_COUNT, 3 * min(map(len, planes)))
    )


def _group_by_series(headers: Sequence[Header]) -> Iterator[list[Header]]:
    """A series may span directories. If its instance numbers repeat there, it is a copy."""
    for series in group_by(headers, attrgetter("patient_id", "series_uid")):
        directories = group_by(series, lambda header: header.path.parent)
        numbers = [{f.instance_number for h in part for f in h.frames} for part in directories]
        if series[0].series_uid and sum(map(len, numbers)) == len(set().union(*numbers)):
            yield series
        else:
            yield from directories


def _exclude_auxiliary_images(
    scans: Sequence[list[Header]], exclusions: Exclusions
) -> list[list[Header]]:
    """Exclude the captures and single slices of an examination that also has a proper scan."""

    def get_rank(scan: list[Header]) -> int:
        first = scan[0]
        if _is_secondary_capture(first) and (first.is_color or not first.frames):
            return 0
        return 2 if len({frame.position for h in scan for frame in h.frames}) > 1 else 1

    kept_scans = []
    for examination in group_by(
        scans, lambda scan: (scan[0].patient_id, scan[0].study_uid or scan[0].path.parent)
    ):
        ranks = list(map(get_rank, examination))
        max_rank = max(ranks)
        for scan, rank in zip(examination, ranks, strict=True):
            if rank == max_rank or scan[0].modality == "X-ray":
                kept_scans.append(scan)
            else:
                kind = "a single slice" if rank else "a secondary capture"
                exclusions[f"{kind} beside the examination's scans"] += [h.path for h in scan]
    return kept_scans


def _assign_aliases(scans: Sequence[list[Header]], root: Path) -> dict[Path, list[Header]]:
    directories = [Path(os.path.commonpath({h.path.parent for h in scan})) for scan in scans]
    scan_counts = Counter(directories)
    counters: dict[Path, Iterator[int]] = defaultdict(lambda: count(1))
    scans_by_alias: dict[Path, list[Header]] = {}
    for scan, directory in zip(scans, directories, strict=True):
        alias = scan[0].path
        if len(scan) > 1:
            is_only_scan = scan_counts[directory] == 1
            name = directory.name + ("" if is_only_scan else f"_series{scan[0].series_number}")
            parent = directory.parent if is_only_scan and directory != root else directory
            paths = (parent / f"{name}{f'_{n}' * (n > 1)}.dcm" for n in counters[parent / name])
            alias = next(p for p in paths if p not in scans_by_alias and not p.is_file())
        scans_by_alias[alias] = scan
    return scans_by_alias
