"""Atomic writes, file permissions, and the application's directories."""

import hashlib
import json
import math
import os
import shutil
import tempfile
import time
import uuid
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import charset_normalizer
import platformdirs

from cogan.errors import CoganError

MODEL_FILES = MODEL_WEIGHTS_FILE, MODEL_DESCRIPTION_FILE = "weights.safetensors", "model.json"
TEMPORARY_PREFIX = ".cogan-partial-"
TEMPORARY_GLOB = f"{TEMPORARY_PREFIX}*"
STALE_TEMPORARY_SECONDS = 3600
RENAME_RETRY_SECONDS = (0.02, 0.05, 0.1, 0.25, 0.5, 1, 1, 2)
# Legacy code pages cannot be told apart in a short text, so only the most common one is listed.
TEXT_ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252"]


@contextmanager
def write_file_atomically(target: Path) -> Iterator[Path]:
    """Yield a temporary path, which replaces `target` if the block succeeds."""
    with write_files_atomically([target]) as (temporary_path,):
        yield temporary_path


@contextmanager
def write_files_atomically(
    targets: Sequence[Path], invalidate_last: bool = False
) -> Iterator[list[Path]]:
    """Yield a temporary path for each of `targets`, and rename them once all are on disk.

    `invalidate_last` deletes the last target before the first rename, so that a kill between two
    renames leaves an incomplete set of files, never a mix of old and new ones.
    """
    temporary_paths = [_make_temporary_path(target) for target in targets]
    try:
        yield temporary_paths
        for path in temporary_paths:
            with path.open("rb+") as stream:
                os.fsync(stream.fileno())
        if invalidate_last and targets[-1].exists():
            temporary_paths.append(_make_temporary_path(targets[-1]))
            replace_with_retry(targets[-1], temporary_paths[-1])
        for path, target in zip(temporary_paths, targets, strict=False):
            replace_with_retry(path, target)
    finally:
        for path in temporary_paths:
            remove_path(path)


@contextmanager
def write_directory_atomically(target: Path) -> Iterator[Path]:
    """Yield a temporary directory that becomes `target`. Raise OSError if `target` is not empty."""
    directory = _make_temporary_path(target := target.resolve())
    remove_stale_temporaries(target.parent)
    directory.mkdir()
    try:
        yield directory
        with suppress(FileNotFoundError):
            target.rmdir()  # Windows does not rename onto an empty directory
        replace_with_retry(directory, target)
    finally:
        remove_path(directory)


def replace_with_retry(source: Path, target: Path) -> None:
    """Rename `source` to `target`. On Windows this fails while a virus scanner holds either."""
    for delay in RENAME_RETRY_SECONDS:
        try:
            source.replace(target)
        except PermissionError:
            time.sleep(delay)
        else:
            return
    source.replace(target)


def remove_path(path: Path) -> None:
    """Delete a file or a directory tree, unless it is missing or another process holds it open."""
    with suppress(OSError):
        shutil.rmtree(path, ignore_errors=True) if path.is_dir() else path.unlink()


def remove_stale_temporaries(directory: Path, pattern: str = TEMPORARY_GLOB) -> None:
    """Delete the temporary paths of killed writes. Recently modified ones may still be in use."""
    for path in list(directory.glob(pattern)):
        with suppress(OSError):
            modified_time = max(entry.stat().st_mtime for entry in (path, *path.rglob("*")))
            if time.time() - modified_time > STALE_TEMPORARY_SECONDS:
                remove_path(path)


def make_private_directory(directory: Path) -> Path:
    """Create `directory` if it is missing, restrict it to its owner, and return it."""
    directory.mkdir(0o700, parents=True, exist_ok=True)
    restrict_to_owner(directory)
    return directory


def restrict_to_owner(path: Path) -> None:
    """Clear the group and other permission bits of `path`, if it exists and this user owns it."""
    with suppress(OSError):
        if (mode := path.stat().st_mode) & 0o077:
            path.chmod(mode & 0o7700)


def _make_temporary_path(target: Path) -> Path:
    target.parent.mkdir(parents=True, exist_ok=True)
    # The name keeps its suffix, from which writers choose a format.
    return target.with_name(f"{TEMPORARY_PREFIX}{uuid.uuid4().hex[:8]}-{target.name}")


def check_writable(directory: Path) -> None:
    """Raise OSError if `directory`, or its nearest existing ancestor, is not writable."""
    existing_ancestor = next(
        path for path in (directory.absolute(), *directory.absolute().parents) if path.exists()
    )
    tempfile.TemporaryFile(dir=existing_ancestor).close()


def write_json(target: Path, value: Any, mode: int = 0o666) -> None:
    """Write `value` atomically to `target`, with the permission bits `mode` less the umask."""
    with write_file_atomically(target) as temporary_path:
        temporary_path.touch(mode)
        temporary_path.write_text(json.dumps(value, indent=1), encoding="utf-8")


def read_text(path: Path) -> str:
    """Return a user's text file, without a byte order mark and with line feeds as line endings.

    Raise CoganError if it is in none of `TEXT_ENCODINGS`.
    """
    match = charset_normalizer.from_bytes(
        path.read_bytes(), threshold=math.inf, cp_isolation=TEXT_ENCODINGS
    ).best()
    if match is None:
        raise CoganError(f"{path} is not Unicode or Windows-1252 text. Save it as UTF-8.")
    return str(match).replace("\r\n", "\n").replace("\r", "\n")


def read_json(path: Path) -> Any:
    """Parse the JSON file at `path`, with or without a byte order mark."""
    return json.loads(path.read_bytes())


def compute_sampled_digest(
    paths: Iterable[Path], sample_count: int, sample_size: int = 4096
) -> str:
    """Hash each file's size and `sample_count` evenly spaced blocks of `sample_size` bytes."""
    digest = hashlib.blake2b(digest_size=12)
    for path in paths:
        size = path.stat().st_size
        digest.update(str(size).encode())
        with path.open("rb") as stream:
            for sample_index in range(sample_count):
                stream.seek(max(size - sample_size, 0) * sample_index // (sample_count - 1))
                digest.update(stream.read(sample_size))
    return digest.hexdigest()


def get_home_directory() -> Path:
    """Return the default parent of studies and downloads.

    It is outside Documents, which cloud services often synchronize.
    """
    return Path(os.environ.get("COGAN_HOME") or Path.home() / "napari-cogan")


def get_cache_directory() -> Path:
    """Return the directory of the ImageNet weights, the log and prepared studies."""
    return Path(os.environ.get("COGAN_CACHE") or platformdirs.user_cache_path("napari-cogan"))


def find_unused_path(preferred_path: Path) -> Path:
    """Return `preferred_path`, with " 2", " 3" and so on appended if it exists."""
    candidate, counter = preferred_path, 1
    while candidate.exists():
        counter += 1
        candidate = preferred_path.with_name(f"{preferred_path.name} {counter}")
    return candidate
