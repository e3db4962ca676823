"""Verification that each case's image is still the one that its labels were made on."""

import os
import sqlite3
from contextlib import suppress

from cogan.errors import CoganError
from cogan.io.case import Case, Dataset
from cogan.io.formats import ImageSource, compute_fingerprint
from cogan.io.grid import Plane
from cogan.io.identity import (
    compute_earlier_voxel_digest,
    compute_file_signature,
    compute_voxel_digest,
    is_same_grid,
)
from cogan.io.scan import Scan, read_scan
from cogan.study.database import Database


class ImageReplacedError(CoganError):
    """The voxels or the geometry of a case's image have changed."""


class ImageRecords:
    """Stores a digest of an image's voxels when it is first read, so that opening reads none.

    The voxels are hashed again only after the size or a timestamp of a file has changed.
    """

    def __init__(self, database: Database) -> None:
        self._database = database

    def register(self, dataset: Dataset) -> None:
        """Record the cases of `dataset` as not yet read."""
        rows = [
            (case.name, _read_gzip_trailers(dataset.get_source(case))) for case in dataset.cases
        ]
        with self._database.transaction() as connection:
            connection.executemany("INSERT INTO images VALUES (?, ?, NULL, NULL)", rows)

    def read_digests(self) -> dict[str, str]:
        """Return the voxel digests of the cases that have been read, keyed by case name."""
        query = "SELECT case_name, voxel_digest FROM images WHERE voxel_digest IS NOT NULL"
        return dict(self._select(query))

    def has_checksums(self, case: Case) -> bool:
        """Return whether gzip checksums identify the image of `case` until it is first read."""
        query = "SELECT 1 FROM images WHERE case_name = ? AND length(gzip_trailers) > 0"
        return bool(self._select(query, case.name))

    def is_verified(self, case: Case, source: ImageSource) -> bool:
        """Return whether the files of `source` are unmodified since they were last verified."""
        query = "SELECT 1 FROM images WHERE case_name = ? AND file_signature = ?"
        return bool(self._select(query, case.name, compute_file_signature(source)))

    def read_verified_scan(self, case: Case, source: ImageSource, plane: Plane) -> Scan:
        """Read `source`. Raise ImageReplacedError unless it is the image of `case`."""
        signature = compute_file_signature(source)  # first, so a concurrent write invalidates it
        scan = read_scan(source, plane)
        query = "SELECT gzip_trailers, voxel_digest, file_signature FROM images WHERE case_name = ?"
        rows = self._select(query, case.name)
        trailers, expected_digest, verified_signature = rows[0] if rows else (None, None, None)
        if signature == verified_signature == compute_file_signature(source):
            return scan
        digest = compute_voxel_digest(scan)
        if expected_digest:
            is_same = (
                digest == expected_digest or compute_earlier_voxel_digest(scan) == expected_digest
            )
        else:
            is_same = (
                compute_fingerprint(source) == case.fingerprint
                or (bool(trailers) and trailers == _read_gzip_trailers(source))
                # A case of format 1 has no row, and may have predictions.
                or (bool(rows) and not self._has_annotations(case))
            )
        if not (is_same and is_same_grid(scan.grid, case.grid)):
            raise ImageReplacedError(
                f"{source.name} has been replaced or edited since the study began, so the labels "
                f"of {case.name} may not fit. Put the original back, or start a new study."
            )
        # In a read-only or busy study, the next read repeats the verification.
        with suppress(sqlite3.OperationalError), self._database.transaction() as connection:
            row = case.name, digest, signature
            connection.execute("INSERT OR REPLACE INTO images VALUES (?, NULL, ?, ?)", row)
        return scan

    def _has_annotations(self, case: Case) -> bool:
        query = (
            "SELECT 1 FROM labels WHERE patient = ? UNION SELECT 1 FROM drafts WHERE patient = ? "
            "UNION SELECT 1 FROM volume_masks WHERE case_name = ?"
        )
        return case.has_masks or bool(self._select(query, *[case.name] * 3))

    def _select(self, query: str, *values: object) -> list[tuple]:
        with self._database.transaction() as connection:
            return connection.execute(query, values).fetchall()


def _read_gzip_trailers(source: ImageSource) -> bytes:
    """Return the CRC-32 and size of each file's uncompressed content, if all files are gzip."""
    if not all(path.suffix.lower() == ".gz" for path in source.files):
        return b""
    trailers = []
    with suppress(OSError):  # a missing file is reported when it is read
        for path in source.files:
            with path.open("rb") as stream:
                stream.seek(-8, os.SEEK_END)
                trailers.append(stream.read())
    # Block gzip ends with an empty member, whose trailer is zero for any content.
    return b"".join(trailers) if all(map(any, trailers)) else b""
