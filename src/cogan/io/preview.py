"""What was found in a data set: each file's role, each mask's scan and each scan's patient."""

from collections import defaultdict
from dataclasses import dataclass
from enum import StrEnum

from cogan.io.case import Dataset, Exclusion
from cogan.io.formats import ImageSource
from cogan.io.grouping import group_dataset
from cogan.io.names import decode_name
from cogan.tasks import format_truncated_list

MAX_SUMMARY_CAUSE_COUNT = 10


class Role(StrEnum):
    """What a file is in a data set. The values are displayed."""

    SCAN = "Scan"
    MASK = "Mask"
    EXCLUDED = "Left out"


@dataclass(frozen=True)
class Entry:
    """One scan, mask or excluded image.

    Args:
        files: Relative to the data set's root. Several for a series, or for channels.
        role: What the files are.
        case_name: The scan, or the mask's scan.
        patient: The patient of that scan.
        structure_names: Those of a binary mask or of DICOM contours. Empty for a label map.
        cause: Why the files are excluded.
    """

    files: tuple[str, ...]
    role: Role
    case_name: str | None = None
    patient: str | None = None
    structure_names: tuple[str, ...] = ()
    cause: str | None = None

    @property
    def title(self) -> str:
        """The first file, and the number of others."""
        return decode_name(format_truncated_list(self.files, 1))


def list_entries(dataset: Dataset) -> list[Entry]:
    """Return the excluded images of `dataset`, and then each scan followed by its masks."""
    entries = [
        Entry(files, Role.EXCLUDED, cause=decode_name(exclusion.cause))
        for exclusion in dataset.exclusions
        for files in _split_images(exclusion, dataset)
    ]
    names = {structure.value: structure.name for structure in dataset.structures}
    for case in group_dataset(dataset, {}).cases:
        entries.append(Entry(case.files, Role.SCAN, case.name, case.patient))
        structure_names = defaultdict(list)
        for value, file in case.masks.items():
            structure_names[file].append(names[value])
        entries += [
            Entry((file,), Role.MASK, case.name, case.patient, tuple(structure_names[file]))
            for file in case.mask_files
        ]
    return entries


def format_counts(dataset: Dataset) -> str:
    """Return text such as "12 volumes of 10 patients, 4 with masks, 3 files left out"."""
    cases = dataset.cases
    kind = "radiograph" if all(case.grid.is_2d for case in cases) else "volume"
    patient_count = len({case.patient for case in cases})
    excluded_count = sum(len(exclusion.files) for exclusion in dataset.exclusions)
    return (
        f"{_format_count(len(cases), kind)} of {_format_count(patient_count, 'patient')}, "
        f"{sum(case.has_masks for case in cases) or 'none'} with masks"
        + (f", {_format_count(excluded_count, 'file')} left out" if excluded_count else "")
    )


def format_summary(dataset: Dataset) -> str:
    """Return `format_counts`, and a line of examples for the scans, masks, patients and causes."""
    dataset, names_by_patient = group_dataset(dataset, {}), defaultdict(list)
    for case in dataset.cases:
        names_by_patient[case.patient].append(case.name)
    groups = (names for names in names_by_patient.values() if len(names) > 1)
    examples = {
        "Scans": [case.name for case in dataset.cases],
        "Masks": [file for case in dataset.cases for file in case.mask_files],
        "One patient each": [f"({format_truncated_list(names)})" for names in groups],
    }
    causes = list(dict.fromkeys(exclusion.cause for exclusion in dataset.exclusions))
    lines = [
        f"Found {format_counts(dataset)}.",
        *(f"{key}: {format_truncated_list(items)}" for key, items in examples.items() if items),
        *causes[:MAX_SUMMARY_CAUSE_COUNT],
    ]
    if (remaining_count := len(causes) - MAX_SUMMARY_CAUSE_COUNT) > 0:
        lines.append(f"Other files are left out for {_format_count(remaining_count, 'cause')}.")
    return decode_name("\n".join(lines))


def _split_images(exclusion: Exclusion, dataset: Dataset) -> list[tuple[str, ...]]:
    first_files = ImageSource(tuple(dataset.root / file for file in exclusion.files[:2]))
    is_one_image = exclusion.is_manual or first_files.is_series
    return [exclusion.files] if is_one_image else [(file,) for file in exclusion.files]


def _format_count(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"
