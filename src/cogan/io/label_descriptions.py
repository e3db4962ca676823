"""Structure names from ITK-SNAP's label description files and 3D Slicer's color tables."""

import re
from collections import defaultdict
from collections.abc import Mapping
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from cogan.errors import CoganError
from cogan.files import read_text
from cogan.io.formats import get_stem
from cogan.io.mask_notices import record_notice

DESCRIPTION_SUFFIXES = (".txt", ".label", ".labels", ".ctbl")
MAX_DESCRIPTION_BYTES = 2**20
LINE_PATTERNS = (
    # ITK-SNAP: value, red, green, blue, alpha, two visibility flags, and the name.
    re.compile(
        r'(\d+)(?:[\s,;]+\d+){3}[\s,;]+[\d.,]+(?:[\s,;]+[01]){2}[\s,;]+"*([^\d"].*?|\d.*?(?="))"*[\s,;]*'
    ),
    # 3D Slicer and FreeSurfer: value, name, red, green, blue and alpha.
    re.compile(r"(\d+)[\s,;]+([^\W\d][^\s,;]*)(?:[\s,;]+\d+){4}"),
)


def find_label_names(mask_path: Path, root: Path) -> Mapping[int, str]:
    """Return the names by label value from the nearest description file, at most up to `root`.

    A file that is named after the mask takes precedence over the others in its directory.
    """
    ancestors = [parent for parent in mask_path.parents[1:] if parent.is_relative_to(root)]
    for directory in (mask_path.parent, *ancestors):
        for path in (directory / (get_stem(mask_path) + s) for s in DESCRIPTION_SUFFIXES):
            if path.is_file() and (names := _read_names(path)):
                return names
        paths = _list_description_files(directory, directory.stat().st_mtime_ns)
        names_by_value = defaultdict(set)
        for path in paths:
            for value, name in _read_names(path).items():
                names_by_value[value].add(name)
            if any(len(names) > 1 for names in names_by_value.values()):
                record_notice(directory, "Its label description files disagree, and are not used.")
                return {}
        if names_by_value:
            return {value: name for value, (name,) in names_by_value.items()}
    return {}


@lru_cache(256)
def _list_description_files(directory: Path, _version: int) -> list[Path]:
    """Return one file for each distinct description in `directory`."""
    paths = (path for path in directory.iterdir() if path.suffix.lower() in DESCRIPTION_SUFFIXES)
    visible_paths = sorted(path for path in paths if not path.name.startswith("."))
    return list({str(names): p for p in visible_paths if (names := _read_names(p))}.values())


def _read_names(path: Path) -> dict[int, str]:
    lines: list[str] = []
    with suppress(OSError, CoganError):  # then it is some other kind of file
        if path.stat().st_size <= MAX_DESCRIPTION_BYTES:
            lines = read_text(path).splitlines()
    matches = (pattern.fullmatch(line.strip()) for line in lines for pattern in LINE_PATTERNS)
    names = {int(match[1]): match[2].strip() for match in matches if match}
    # ITK-SNAP calls an unnamed label "Label N".
    return {v: name for v, name in names.items() if v and name.lower() not in ("", f"label {v}")}
