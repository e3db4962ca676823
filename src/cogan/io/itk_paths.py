"""ASCII paths for SimpleITK, which cannot open any other path on Windows."""

import glob
import os
import re
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

MAX_HEADER_BYTES = 2**20
DETACHED_SUFFIXES = (".mhd", ".nhdr")
DATA_FILE_FIELD = re.compile(r"^(?:data ?file:|ElementDataFile\s*=)[ \t]*(.*\S)", re.I | re.M)
NUMBER_FORMAT = re.compile(r"%\d*[di]")


def make_ascii_directory() -> tempfile.TemporaryDirectory[str]:
    """Create a private temporary directory with an ASCII path."""
    parent = tempfile.gettempdir()
    if not parent.isascii():  # on Windows it contains the user's name
        parent = os.environ.get("PROGRAMDATA", parent)
    return tempfile.TemporaryDirectory(prefix="cogan-", dir=parent, ignore_cleanup_errors=True)


@contextmanager
def stage_for_reading(path: Path, header_only: bool = False) -> Iterator[Path]:
    """Yield `path`, or a temporary copy if it or one of its data files has a non-ASCII path."""
    data_paths = find_data_files(path)
    if all(str(file).isascii() for file in (path, *data_paths.values())):
        yield path
        return
    with make_ascii_directory() as directory:
        staged_path = Path(directory, f"image{path.suffix.lower()}")
        if data_paths:
            header = _escape_data_names(_read_header(path))
            staged_path.write_bytes(header.encode("utf-8", "surrogateescape"))
            for name, data_path in data_paths.items():
                shutil.copyfile(data_path, Path(directory, _escape_name(name)))
        elif header_only:
            with path.open("rb") as stream:
                staged_path.write_bytes(stream.read(MAX_HEADER_BYTES))
        else:
            shutil.copyfile(path, staged_path)
        yield staged_path


def find_data_files(path: Path) -> dict[str, Path]:
    """Return the data files of a detached header, keyed by the name that the header gives them."""
    if path.suffix.lower() not in DETACHED_SUFFIXES:
        return {}
    names = []
    for name in _list_data_names(_read_header(path)):
        pattern = NUMBER_FORMAT.sub("*", glob.escape(name))
        names += glob.glob(pattern, root_dir=path.parent) or [name]  # noqa: PTH207
    return {name: path.parent / name for name in sorted(names)}


def _read_header(path: Path) -> str:
    with path.open("rb") as stream:
        return stream.read(MAX_HEADER_BYTES).decode("utf-8", "surrogateescape")


def _list_data_names(header: str) -> list[str]:
    """Parse the data file field: one name, a printf pattern with its range, or a LIST."""
    field = DATA_FILE_FIELD.search(header)
    if not field or field[1].upper() == "LOCAL":
        return []
    if field[1].split()[0] == "LIST":
        return [line.strip() for line in header[field.end() :].splitlines() if line.strip()]
    return [re.sub(r"( +-?\d+)+$", "", field[1]) if NUMBER_FORMAT.search(field[1]) else field[1]]


def _escape_data_names(header: str) -> str:
    start = next(DATA_FILE_FIELD.finditer(header)).start(1)
    names = sorted(_list_data_names(header), key=len, reverse=True)
    pattern = "|".join(map(re.escape, names))
    return header[:start] + re.sub(pattern, lambda match: _escape_name(match[0]), header[start:])


def _escape_name(name: str) -> str:
    return re.sub(r"[^A-Za-z0-9_.%-]", lambda match: f"_{ord(match[0]):x}", name)
