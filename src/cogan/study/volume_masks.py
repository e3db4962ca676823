"""Stored masks of whole cases: the edited or approved mask, and those of second readers."""

import io
import json
import math
import sqlite3
import zlib
from collections.abc import Sequence, Set
from compression import zstd
from dataclasses import dataclass

import numpy as np

from cogan.io.grid import Plane, change_plane
from cogan.memory import stack_mask_slices
from cogan.study.database import Database

CURRENT = ""  # the `second_reader` of a case's own mask
INFO_COLUMNS = "id, plane, shape, class_count, last_label_id, editors, corrected_slices"
MASK_CONDITION = "case_name = ? AND second_reader = ?"


@dataclass(frozen=True)
class VolumeMaskInfo:
    """All that is stored about a mask, apart from its voxels."""

    id: int  # a changed mask has a new one
    plane: Plane  # of `shape` and `corrected_slice_indices`
    shape: tuple[int, ...]
    class_count: int  # it states nothing about structures that were added later
    last_label_id: int  # slice labels up to this one are already part of it
    editors: tuple[str, ...]  # the readers who changed it, in order
    corrected_slice_indices: frozenset[int]  # where it differs from the prediction it began from
    major_slice_indices: frozenset[int]  # those of them that changed by more than smoothing does
    superseded_label_ids: frozenset[int]  # the slice labels that it contradicts


class VolumeMaskStore:
    """Reads stored masks. `cogan.study.approval` writes them."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self.written_ids: set[int] = set()  # of the masks that this program has stored

    def read_infos(self, second_reader: str = CURRENT) -> dict[str, VolumeMaskInfo]:
        """Return by case name the masks of `second_reader`, by default the cases' own."""
        query = f"SELECT case_name, {INFO_COLUMNS} FROM volume_masks WHERE second_reader = ?"
        with self._database.transaction() as connection:
            rows = connection.execute(query, (second_reader,)).fetchall()
        return {case_name: _parse_info(row) for case_name, *row in rows}

    def read_info(self, case_name: str, second_reader: str = CURRENT) -> VolumeMaskInfo | None:
        """Return the info of one mask, or None if it is not stored."""
        with self._database.transaction() as connection:
            return read_info(connection, case_name, second_reader)

    def read_superseded_label_ids(self) -> set[int]:
        """Return the ids of all slice labels that their case's own mask contradicts."""
        return set().union(*(info.superseded_label_ids for info in self.read_infos().values()))

    def list_second_readers(self) -> list[str]:
        """Return the sorted names of the readers who have a second mask for any case."""
        query = "SELECT DISTINCT second_reader FROM volume_masks WHERE second_reader != ?"
        with self._database.transaction() as connection:
            return sorted(name for (name,) in connection.execute(query, (CURRENT,)))

    def read_mask(
        self, case_name: str, plane: Plane, second_reader: str = CURRENT
    ) -> tuple[VolumeMaskInfo, np.ndarray] | None:
        """Return the mask's info and its writable uint8 class indices in `plane`, or None."""
        query = f"SELECT {INFO_COLUMNS}, voxels FROM volume_masks WHERE {MASK_CONDITION}"
        with self._database.transaction() as connection:
            row = connection.execute(query, (case_name, second_reader)).fetchone()
        if not row:
            return None
        info = _parse_info(row[:-1])
        slice_count, *size = info.shape
        with zstd.open(io.BytesIO(row[-1])) as stream:
            chunks = (stream.read(math.prod(size)) for _ in range(slice_count))
            slices = (np.frombuffer(chunk, np.uint8).reshape(size) for chunk in chunks)
            values = stack_mask_slices(slices, info.shape)
        return info, np.ascontiguousarray(change_plane(values, info.plane, plane))


@dataclass(frozen=True)
class EncodedMask:
    """A mask that is compressed before the write lock is taken."""

    plane: Plane
    shape: tuple[int, ...]
    voxels: bytes
    slice_checksums: list[int]

    @classmethod
    def from_values(cls, values: np.ndarray, plane: Plane) -> EncodedMask:
        """Encode the class indices `values` (slice, row, column) in `plane`."""
        values = np.ascontiguousarray(values, np.uint8)
        return cls(plane, values.shape, zstd.compress(values, 1), compute_slice_checksums(values))


def compute_slice_checksums(values: np.ndarray) -> list[int]:
    """Return the CRC-32 of each slice of `values`, which is enough to tell which ones change."""
    return [zlib.crc32(np.ascontiguousarray(slice_values)) for slice_values in values]


def read_info(
    connection: sqlite3.Connection, case_name: str, second_reader: str = CURRENT
) -> VolumeMaskInfo | None:
    """Return the info of a stored mask within the transaction of `connection`, or None."""
    query = f"SELECT {INFO_COLUMNS} FROM volume_masks WHERE {MASK_CONDITION}"
    row = connection.execute(query, (case_name, second_reader)).fetchone()
    return row and _parse_info(row)


def write_mask(
    connection: sqlite3.Connection,
    case_name: str,
    mask: EncodedMask,
    *,
    class_count: int,
    editors: Sequence[str],
    last_label_id: int = 0,
    predicted_checksums: Sequence[int] | None = None,
    major_slice_indices: Set[int] = frozenset(),
    superseded_label_ids: Set[int] = frozenset(),
    second_reader: str = CURRENT,
) -> int:
    """Store `mask`, in place of any earlier one, and return its id. See `VolumeMaskInfo`.

    `predicted_checksums` are those of the prediction that `mask` began from. An earlier mask's
    take precedence. With neither, every slice counts as corrected.
    """
    key = case_name, second_reader
    query = f"DELETE FROM volume_masks WHERE {MASK_CONDITION} RETURNING predicted_checksums"
    for (stored_checksums,) in connection.execute(query, key).fetchall():
        predicted_checksums = json.loads(stored_checksums)
    corrected_indices = [
        index
        for index, checksum in enumerate(mask.slice_checksums)
        if not predicted_checksums or checksum != predicted_checksums[index]
    ]
    corrections = {
        "all": corrected_indices,
        "major": [index for index in corrected_indices if index in major_slice_indices],
        "labels": sorted(superseded_label_ids),
    }
    json_values = map(json.dumps, (mask.shape, editors, corrections, predicted_checksums))
    return connection.execute(
        "INSERT INTO volume_masks (case_name, second_reader, plane, class_count, last_label_id, "
        "shape, editors, corrected_slices, predicted_checksums, voxels) "
        "VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?) RETURNING id",
        (*key, mask.plane, class_count, last_label_id, *json_values, mask.voxels),
    ).fetchall()[0][0]


def delete_mask(connection: sqlite3.Connection, case_name: str) -> None:
    """Delete the case's own mask."""
    connection.execute(f"DELETE FROM volume_masks WHERE {MASK_CONDITION}", (case_name, CURRENT))


def _parse_info(row: Sequence) -> VolumeMaskInfo:
    mask_id, plane, shape, class_count, last_label_id, editors, stored_corrections = row
    corrections = json.loads(stored_corrections)
    return VolumeMaskInfo(
        mask_id,
        plane,
        tuple(json.loads(shape)),
        class_count,
        last_label_id,
        tuple(json.loads(editors)),
        *(frozenset(corrections[key]) for key in ("all", "major", "labels")),
    )
