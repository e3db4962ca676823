"""Downloading the official Medical Segmentation Decathlon archives. No user data is sent."""

import hashlib
import tempfile
import urllib.request
from dataclasses import dataclass
from http.client import HTTPException
from pathlib import Path
from ssl import SSLError
from urllib.error import URLError

from cogan.errors import CoganError
from cogan.files import TEMPORARY_PREFIX, remove_stale_temporaries
from cogan.io.archives import extract_archive
from cogan.tasks import Progress, Task

MSD_BASE_URL = "https://msd-for-monai.s3-us-west-2.amazonaws.com"


@dataclass(frozen=True)
class Archive:
    """A tar file at `url` with the checksum `md5`, which is extracted to the directory `name`."""

    name: str
    url: str
    md5: str


MSD_ARCHIVES = {
    title: Archive(name, f"{MSD_BASE_URL}/{name}.tar", md5)
    for title, name, md5 in (
        ("MSD Hippocampus", "Task04_Hippocampus", "9d24dba78a72977dbd1d2e110310f31b"),
        ("MSD Spleen", "Task09_Spleen", "410d4a301da4e5b2f6f86ec3ddba524e"),
    )
}


def format_byte_count(byte_count: int) -> str:
    """Return `byte_count` in decimal units, such as "28 MB" or "1.6 GB"."""
    return f"{byte_count / 1e9:.1f} GB" if byte_count >= 1e9 else f"{byte_count / 1e6:.0f} MB"


def _download_archive(archive: Archive, output_path: Path) -> Task[None]:
    """Write the archive to `output_path`, and verify its size and checksum."""
    digest = hashlib.md5(usedforsecurity=False)
    try:
        with (
            urllib.request.urlopen(archive.url, timeout=30) as response,
            output_path.open("wb") as file,
        ):
            total_size = int(response.headers.get("Content-Length", 0))
            size_text = format_byte_count(total_size) if total_size else "size unknown"
            stage = f"Downloading {archive.name} ({size_text})"
            yield Progress(stage, 0.0)
            while chunk := response.read(2**18):
                file.write(chunk)
                digest.update(chunk)
                yield Progress(stage, file.tell() / total_size if total_size else 0.0)
            if file.tell() < total_size:
                raise ConnectionError(
                    f"the connection was interrupted: received {file.tell()} of {total_size} bytes"
                )
    except (URLError, HTTPException, ConnectionError, SSLError, TimeoutError) as error:
        raise CoganError(
            f"{archive.url} could not be downloaded ({error}). Check the network and try again."
        ) from error
    if digest.hexdigest() != archive.md5:
        raise CoganError(f"{archive.name} arrived damaged (wrong checksum). Download it again.")


def download_msd_task(archive: Archive, parent_directory: Path) -> Task[Path]:
    """Download and extract `archive` unless `parent_directory` has it. Return its directory."""
    remove_stale_temporaries(parent_directory)
    target = parent_directory / archive.name
    if target.exists():
        return target
    parent_directory.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=parent_directory, prefix=TEMPORARY_PREFIX) as directory:
        archive_path = Path(directory, f"{archive.name}.tar")
        yield from _download_archive(archive, archive_path)
        yield from extract_archive(archive_path, target)
    return target
