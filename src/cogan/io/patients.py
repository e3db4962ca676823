"""Patient identifiers, which keep all scans of a patient on one side of a split."""

import re
import unicodedata
from collections.abc import Iterable, Mapping
from pathlib import Path, PurePosixPath

from cogan.errors import CoganError
from cogan.io.formats import ImageSource, get_stem
from cogan.io.names import decode_name, find_named_files
from cogan.tables import read_table

PATIENT_TABLE_FILE = "patients.csv"
TEXT_TABLE_FILES = (PATIENT_TABLE_FILE, "patients.tsv")
WORKBOOK_FILES = ("patients.xlsx", "patients.xls", "patients.ods")
TABLE_HEADINGS = {
    "case": ("case", "caseid", "casename", "scan", "file", "filename", "image"),
    "patient": ("patient", "patientid", "subject", "subjectid", "patientname"),
}
NUMBERED_PATIENT = re.compile(
    r"(?:^|/)((?:sub|subj|subject|patient|pat|pt|p|case)[-_ ]?\d+)[-_. /]", re.IGNORECASE
)
BIDS_SUBJECT = re.compile(r"(?:^|/)(sub-[a-z0-9]+)[_./]", re.IGNORECASE)
# A visit, a contrast phase or a sequence, as a whole word of a name.
VISIT_WORD = re.compile(
    r"(?<![^-_. /])(?:(?:ses|session|visit|tp|timepoint|time|week|month|day|frame|phase|fu|"
    r"follow[-_ ]?up)[-_ ]?\d+|baseline|follow[-_ ]?up|(?:pre|post)(?:op)?|ed|es|native|arterial|"
    r"portal|venous|delayed|t\d(?:ce|gd|[cfnw])?|flair|adc|dwi)(?![^-_. /])",
    re.IGNORECASE,
)
# A short counter after a long identifier that is not a year, as in `00014-001`.
VISIT_COUNTER = re.compile(r"(?<!\d)(?!(?:19|20)\d\d\D)(\d{4,})[-_]\d{1,3}(?![^/])")


def remove_visit_words(name: str) -> str:
    """Return the words of `name` without those that tell one patient's scans apart."""
    name = VISIT_COUNTER.sub(r"\1", VISIT_WORD.sub("", name).strip("-_. /"))
    return " ".join(re.sub(r"[-_./]", " ", name).split())


def read_patient_table(root: Path) -> dict[str, str]:
    """Map the keys of `get_table_key` to patients, from the list in `root`. Empty without one.

    Raise CoganError if the list cannot be used, because a split without it could leak.
    """
    if not (paths := find_named_files(root, TEXT_TABLE_FILES)):
        for path in find_named_files(root, WORKBOOK_FILES):
            raise CoganError(f"{path} is a workbook. Save it as {PATIENT_TABLE_FILE} beside it.")
        return {}
    table: dict[str, str] = {}
    for row in read_table(paths[0], TABLE_HEADINGS):
        key, patient = get_table_key(row["case"]), normalize_patient(row["patient"])
        if key and table.get(key, "") not in ("", patient) and patient:
            raise CoganError(
                f"{paths[0]} gives {row['case'].strip()} two patients, {table[key]} and {patient}. "
                "Keep one row."
            )
        if key:
            table[key] = table.get(key) or patient
    return table


def normalize_patient(patient: str) -> str:
    """Return the form of `patient` that ignores letter case, spacing and Unicode composition."""
    return " ".join(unicodedata.normalize("NFC", patient).casefold().split())


def get_table_key(listed_name: str) -> str:
    """Return the key of a case's name or relative path, with either slash and any image suffix."""
    path = PurePosixPath(normalize_patient(decode_name(listed_name)).replace("\\", "/"))
    return "/".join([*path.parts[:-1], get_stem(Path(path.name))])


def list_table_keys(case_name: str, relative_paths: Iterable[str]) -> list[str]:
    """Return the keys under which a case may be listed, the most specific first."""
    paths = [PurePosixPath(get_table_key(path)) for path in relative_paths]
    directories = [directory for path in paths for directory in path.parents[:-1]]
    keys = [*map(str, paths), *(path.name for path in paths), *map(str, directories)]
    return list(dict.fromkeys([get_table_key(case_name), *keys, *(d.name for d in directories)]))


def identify_patient(
    case_name: str, relative_path: str, source: ImageSource, listed_patient: str | None
) -> str:
    """Return the patient of a case.

    The first of these wins: `listed_patient`, the identifier in the header of `source`, an
    identifier in `relative_path` (the image's path in the data set), and `case_name`.
    """
    if listed_patient:
        return listed_patient
    if patient_id := source.format.load_codec().read_patient_id(source.path):
        return patient_id
    return find_path_identifier(relative_path) or case_name


def find_path_identifier(path: str) -> str | None:
    """Return the part of `path` that names a patient, such as `sub-ab` or `patient_7`."""
    match = BIDS_SUBJECT.search(path) or NUMBERED_PATIENT.search(path)
    return match[1].casefold() if match else None


def get_listed_patient(table: Mapping[str, str], keys: Iterable[str]) -> str | None:
    """Return the patient of the first of `keys` that has one in `table`."""
    return next(filter(None, map(table.get, keys)), None)
