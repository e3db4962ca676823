"""Tar and zip extraction, guarded against path traversal and decompression bombs."""

import shutil
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path, PureWindowsPath

from cogan.errors import CoganError
from cogan.files import (
    compute_sampled_digest,
    get_home_directory,
    make_private_directory,
    replace_with_retry,
    write_directory_atomically,
)
from cogan.tasks import Progress, Task

ARCHIVE_SUFFIXES = (".tar", ".tar.gz", ".tgz", ".zip")
MAX_MEMBER_COUNT = 500_000
MAX_EXPANSION_RATIO = 200
MIN_FREE_BYTES = 2**30
DISK_BLOCK_BYTES = 4096  # the minimum disk usage of a file


@dataclass(frozen=True)
class _Member:
    name: str
    size: int
    is_regular: bool  # a file or a directory, as opposed to a link or a device
    extract: Callable[[Path], object]


def is_archive(path: Path) -> bool:
    """Return whether `path` is a file with one of `ARCHIVE_SUFFIXES`."""
    return path.name.lower().endswith(ARCHIVE_SUFFIXES) and path.is_file()


def find_nested_archives(paths: Sequence[Path]) -> Iterator[Path]:
    """Yield the archives below the directories in `paths`. Hidden files are skipped."""
    for path in filter(Path.is_dir, paths):
        for directory, subdirectory_names, file_names in path.walk():
            subdirectory_names[:] = sorted(n for n in subdirectory_names if not n.startswith("."))
            for name in sorted(file_names):
                if name.lower().endswith(ARCHIVE_SUFFIXES) and not name.startswith("."):
                    yield directory / name


def extract_archives(paths: Sequence[Path]) -> Task[list[Path]]:
    """Return `paths` with each archive replaced by its extracted directory, which is cached."""
    results = []
    for path in paths:
        if is_archive(path):
            parent = make_private_directory(get_home_directory() / "archives")
            name = path.stem if _is_zip(path) else path.name.split(".t")[0]
            directory = parent / compute_sampled_digest([path], 256) / name
            if not directory.exists():
                yield from extract_archive(path, directory)
            path = directory
        results.append(path)
    return results


def extract_archive(archive: Path, target: Path) -> Task[None]:
    """Extract `archive` atomically to `target`. A single top-level directory is stripped."""
    try:
        with _open_members(archive) as entries, write_directory_atomically(target) as directory:
            members = _list_validated_members(entries, archive, shutil.disk_usage(directory).free)
            for index, member in enumerate(members):
                yield Progress(f"Unpacking {archive.name}", index / len(members))
                member.extract(directory)
            _strip_top_directory(directory)
    except OSError:
        if not (target.is_dir() and any(target.iterdir())):  # another process may have created it
            raise
    except (tarfile.TarError, zipfile.BadZipFile, EOFError, zlib.error) as error:
        raise CoganError(f"{archive.name} is damaged or truncated. Copy it again.") from error


def _is_zip(path: Path) -> bool:
    return path.suffix.lower() == ".zip"


@contextmanager
def _open_members(archive: Path) -> Iterator[Iterator[_Member]]:
    if _is_zip(archive):
        with zipfile.ZipFile(archive) as reader:
            yield (
                _Member(m.filename, m.file_size, True, partial(_extract_zip_member, reader, m))
                for m in reader.infolist()
            )
    else:
        with tarfile.open(archive) as tar:
            extract = partial(tar.extract, set_attrs=False, filter="data")
            yield (
                _Member(m.name, m.size, m.isfile() or m.isdir(), partial(extract, m)) for m in tar
            )


def _extract_zip_member(reader: zipfile.ZipFile, member: zipfile.ZipInfo, directory: Path) -> None:
    member.filename = member.filename.replace("\\", "/")  # as some Windows programs write them
    try:
        reader.extract(member, directory)
    except RuntimeError as error:  # includes NotImplementedError, as for Deflate64
        cause = "it has a password" if member.flag_bits & 1 else "its compression is not supported"
        raise CoganError(
            f"{Path(reader.filename or '').name} is not unpacked: {cause}. Unpack it yourself and "
            "open the folder."
        ) from error


def _strip_top_directory(directory: Path) -> None:
    visible_paths = [path for path in directory.iterdir() if not path.name.startswith((".", "__"))]
    if len(visible_paths) == 1 and visible_paths[0].is_dir():
        top_directory = directory.with_name(f"{directory.name}-top")
        replace_with_retry(visible_paths[0], top_directory)
        shutil.rmtree(directory)
        replace_with_retry(top_directory, directory)


def _list_validated_members(
    entries: Iterable[_Member], archive: Path, free_bytes: int
) -> list[_Member]:
    """Validate each member before seeking to the next, which may decompress all of it."""
    members, total_bytes = [], 0
    for member in entries:
        members.append(member)
        total_bytes += member.size + DISK_BLOCK_BYTES
        name = PureWindowsPath(member.name)  # splits at both slashes and backslashes
        if name.anchor or ".." in name.parts or not member.is_regular:
            cause = f"its entry {member.name[:80]!r} is a link, or would lie outside its folder"
        elif total_bytes > free_bytes - MIN_FREE_BYTES:
            cause = f"it would fill the disk, which has {free_bytes / 1e9:.1f} GB free"
        elif (
            total_bytes > max(MAX_EXPANSION_RATIO * archive.stat().st_size, 2**28)
            or len(members) > MAX_MEMBER_COUNT
        ):
            cause = (
                f"it claims over {MAX_EXPANSION_RATIO} times its own size, "
                f"or over {MAX_MEMBER_COUNT:,} files"
            )
        else:
            continue
        raise CoganError(
            f"{archive.name} is not unpacked: {cause}. If you trust it, unpack it yourself and "
            "open the folder."
        )
    return members
