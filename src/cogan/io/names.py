"""Unique case names, relative paths, and validation of output paths."""

import itertools
import os
import re
from collections import defaultdict
from collections.abc import Collection, Sequence
from pathlib import Path

from cogan.errors import CoganError
from cogan.io.format_registry import find_pair_file
from cogan.io.formats import find_image_files, get_stem, is_pair_header
from cogan.tasks import format_truncated_list


def find_common_directory(paths: Sequence[Path]) -> Path:
    """Return the deepest directory that contains all `paths`."""
    return Path(os.path.commonpath([path if path.is_dir() else path.parent for path in paths]))


def list_image_files(paths: Sequence[Path]) -> list[Path]:
    """Return the distinct files in `paths`, with each directory replaced by its image files."""
    files = (
        file for path in paths for file in (find_image_files(path) if path.is_dir() else [path])
    )
    distinct = dict.fromkeys(files)
    return [f for f in distinct if not (is_pair_header(f) and find_pair_file(f) in distinct)]


def find_named_files(directory: Path, names: Collection[str]) -> list[Path]:
    """Return the files in `directory` that have one of the lowercase `names`, in any case."""
    patterns = (directory.glob(name, case_sensitive=False) for name in names)
    return [path for paths in patterns for path in sorted(paths) if path.is_file()]


def decode_name(name: str) -> str:
    """Return `name` as valid Unicode. Bytes of a file name that are not UTF-8 become Latin-1."""
    return re.sub("[\udc80-\udcff]", lambda match: chr(ord(match[0]) - 0xDC00), name)


def assign_case_names(files: Sequence[Path]) -> dict[Path, str]:
    """Name each of `files` by its stem, adding directories and then suffixes on a collision."""
    names = {file: decode_name(get_stem(file)) for file in files}
    for with_suffix in (False, True):
        files_by_name = defaultdict(list)
        for file, name in names.items():
            files_by_name[name.casefold()].append(file)
        for group in files_by_name.values():
            if len(group) > 1:
                common_directory = find_common_directory(group)
                for file in group:
                    named_path = file if with_suffix else file.with_name(get_stem(file))
                    names[file] = decode_name(get_relative_path(named_path, common_directory))
    used_names: set[str] = set()  # two encodings of one name still collide
    return {file: reserve_case_name(name, used_names) for file, name in names.items()}


def reserve_case_name(name: str, used_names: set[str]) -> str:
    """Return `name`, numbered if it is in the casefolded `used_names`, and add it to them."""
    candidates = (f"{name} ({number})" if number > 1 else name for number in itertools.count(1))
    name = next(candidate for candidate in candidates if candidate.casefold() not in used_names)
    used_names.add(name.casefold())
    return name


def get_relative_path(path: Path, root: Path) -> str:
    """Return `path` relative to `root` with forward slashes, or absolute if on another drive."""
    return Path(os.path.relpath(path, root) if path.drive == root.drive else path).as_posix()


def check_output_paths(targets: Sequence[Path], inputs: Sequence[Path], overwrite: bool) -> None:
    """Raise CoganError if one of `targets` is in `inputs`, or exists without `overwrite`."""
    existing_paths = [target for target in targets if target.exists()]
    input_ids = {_get_file_id(path) for path in inputs if path.exists()}
    if overwritten_names := [
        target.name for target in existing_paths if _get_file_id(target) in input_ids
    ]:
        raise CoganError(
            f"That would write over your own {format_truncated_list(overwritten_names)}. "
            "Choose another place."
        )
    if existing_paths and not overwrite:
        raise CoganError(
            f"{existing_paths[0].parent} already holds "
            f"{format_truncated_list(path.name for path in existing_paths)}. "
            "Choose another place, or give --overwrite on the command line."
        )


def _get_file_id(path: Path) -> tuple[int, int]:
    """Return (device, inode), which is independent of links and letter case."""
    status = path.stat()
    return status.st_dev, status.st_ino
