"""Storage of confirmed labels and of drafts."""

import io
import json
import sqlite3
import zlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from cogan.io.grid import Plane
from cogan.io.structures import IGNORE
from cogan.study.annotations import Annotation, SliceKey
from cogan.study.case_states import check_not_frozen
from cogan.study.database import Database
from cogan.study.readers import get_reader_name
from cogan.study.volume_masks import read_info

type Origin = Literal["drawn", "imported", "simulated"]
SLICE_CONDITION = "patient = ? AND plane = ? AND slice = ?"
LABEL_COLUMNS = "id, patient, plane, slice, empty, unknown_classes, model_assisted"
LATEST_LABELS = (
    "FROM labels WHERE mask IS NOT NULL AND id IN "
    "(SELECT max(id) FROM labels {} GROUP BY patient, plane, slice) ORDER BY id"
)


@dataclass(frozen=True)
class Label:
    """The metadata of one confirmed version of a slice's mask."""

    id: int  # increases with every confirmed version
    key: SliceKey
    is_empty: bool
    unknown_classes: frozenset[int]  # class indices about which the label states nothing
    is_model_assisted: bool  # it began from a proposal or a prediction


class LabelStore:
    """The labels and drafts in `database`. Masks are uint8 class indices (row, column).

    A draft is an unconfirmed edit. The slice's label stays valid until the draft is confirmed.
    """

    def __init__(self, database: Database) -> None:
        self._database = database

    def read_labels(self) -> dict[SliceKey, Label]:
        """Return the latest label of each slice, in the order of confirmation."""
        labels = map(
            _parse_label, self._select(f"SELECT {LABEL_COLUMNS} {LATEST_LABELS.format('')}")
        )
        return {label.key: label for label in labels}

    def list_drafts(self) -> list[SliceKey]:
        """Return the keys of all slices with a draft."""
        return [SliceKey(*row) for row in self._select("SELECT patient, plane, slice FROM drafts")]

    def read_mask(self, label: Label) -> np.ndarray:
        """Return the mask of `label`."""
        return _decode_mask(self._select("SELECT mask FROM labels WHERE id = ?", label.id)[0][0])

    def list_versions(self, key: SliceKey) -> list[tuple[Label, str, str]]:
        """Return every confirmed version of `key` with its local time and reader, newest first."""
        rows = self._select(
            f"SELECT {LABEL_COLUMNS}, datetime(time, 'localtime'), reader FROM labels "
            f"WHERE {SLICE_CONDITION} AND mask IS NOT NULL ORDER BY id DESC",
            *key,
        )
        return [(_parse_label(row), time, reader) for *row, time, reader in rows]

    def read_annotations(
        self, case_name: str, last_independent_id: int | None = None, after_id: int = 0
    ) -> Iterator[Annotation]:
        """Yield the confirmed labels of one case with an id above `after_id`, oldest first.

        Model-assisted labels with an id above `last_independent_id` are marked as not independent,
        and so are labels that the case's stored mask contradicts.
        """
        with self._database.transaction() as connection:
            info = read_info(connection, case_name)
        superseded_ids = info.superseded_label_ids if info else frozenset()
        query = (
            f"SELECT {LABEL_COLUMNS}, mask {LATEST_LABELS.format('WHERE patient = ? AND id > ?')}"
        )
        for *row, encoded in self._select(query, case_name, after_id):
            label = _parse_label(row)
            is_later = last_independent_id is not None and label.id > last_independent_id
            is_independent = not (
                (label.is_model_assisted and is_later) or label.id in superseded_ids
            )
            yield Annotation(
                label.key, _decode_mask(encoded), label.unknown_classes, is_independent, label.id
            )

    def read_slice_masks(
        self, case_name: str, plane: Plane, with_drafts: bool = False
    ) -> dict[int, np.ndarray]:
        """Return a case's masks in `plane` by slice index. With `with_drafts`, drafts win."""
        query = "SELECT slice, mask FROM {} WHERE patient = ? AND plane = ? ORDER BY rowid"
        encoded = dict(self._select(query.format("labels"), case_name, plane))
        if with_drafts:
            encoded.update(self._select(query.format("drafts"), case_name, plane))
        return {slice_index: _decode_mask(mask) for slice_index, mask in encoded.items() if mask}

    def read_proposal_scores(self) -> list[tuple[int, float]]:
        """Return (prior labelled slice count, Dice with the label) for each proposal."""
        rows = self._select("SELECT patient, plane, slice, proposal_dice FROM labels ORDER BY id")
        labelled_keys: set[tuple] = set()
        scores = []
        for *key, dice in rows:
            if dice is not None:
                scores.append((len(labelled_keys), dice))
            labelled_keys.add(tuple(key))
        return scores

    def save_drafts(
        self, masks: Mapping[SliceKey, np.ndarray], model_assisted: bool = False
    ) -> None:
        """Store unconfirmed strokes. A draft that states nothing new, as after an undo, is dropped.

        `model_assisted` says that the masks began from a proposal or a prediction.
        """
        with self._database.transaction() as connection:
            for key, mask in masks.items():
                is_assisted = _delete_draft(connection, key) or model_assisted
                latest = _read_latest_label(connection, key)
                # An empty draft over a prediction is an erased false positive.
                if not np.array_equal(mask, latest[1]) if latest else mask.any() or is_assisted:
                    connection.execute(
                        "INSERT INTO drafts VALUES (?, ?, ?, ?, ?)",
                        (*key, _encode_mask(mask), is_assisted),
                    )

    def delete_drafts(self, keys: Iterable[SliceKey]) -> None:
        """Delete the drafts at `keys` in one transaction. Confirmed labels are unaffected."""
        with self._database.transaction() as connection:
            for key in keys:
                _delete_draft(connection, key)

    def confirm(
        self,
        masks: Mapping[SliceKey, np.ndarray],
        origin: Origin = "drawn",
        proposal_dice: float | None = None,
        model_assisted: bool = False,
    ) -> None:
        """Store `masks` as the labels of their slices, for every structure."""
        annotations = (Annotation(key, mask) for key, mask in masks.items())
        self.confirm_annotations(annotations, origin, proposal_dice, model_assisted)

    def confirm_annotations(
        self,
        annotations: Iterable[Annotation],
        origin: Origin,
        proposal_dice: float | None = None,
        model_assisted: bool = False,
    ) -> None:
        """Store `annotations` in one transaction. One that changes nothing adds no version."""
        reader = get_reader_name() if origin == "drawn" else ""
        with self._database.transaction() as connection:
            connection.execute("BEGIN IMMEDIATE")  # so that no approval follows the check
            for annotation in annotations:
                key, mask = annotation.key, annotation.mask
                check_not_frozen(connection, key.case_name)
                is_assisted = _delete_draft(connection, key) or model_assisted
                if latest := _read_latest_label(connection, key):
                    label, label_mask = latest
                    if (
                        np.array_equal(mask, label_mask)
                        and annotation.unknown_classes == label.unknown_classes
                        and not _has_later_orthogonal_label(connection, label)
                    ):
                        continue
                    # A complete label hides any model output, so an edit began from the label.
                    is_complete = not label.unknown_classes and IGNORE not in label_mask
                    is_assisted = label.is_model_assisted or (is_assisted and not is_complete)
                unknown_classes = json.dumps(sorted(annotation.unknown_classes))
                connection.execute(
                    "INSERT INTO labels (patient, plane, slice, empty, origin, proposal_dice, "
                    "mask, unknown_classes, model_assisted, reader) "
                    "VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
                    (
                        *key, not mask.any(), origin, proposal_dice, _encode_mask(mask),
                        unknown_classes, is_assisted, reader,
                    ),
                )  # fmt: skip

    def _select(self, query: str, *values: object) -> list[tuple]:
        with self._database.transaction() as connection:
            return connection.execute(query, values).fetchall()


def add_unknown_class(connection: sqlite3.Connection, class_index: int) -> None:
    """Record that no existing label states anything about `class_index`."""
    connection.execute(
        "UPDATE labels SET unknown_classes = json_insert(unknown_classes, '$[#]', ?)",
        (class_index,),
    )


def _parse_label(row: Sequence) -> Label:
    label_id, *key, empty, unknown_classes, model_assisted = row
    classes = frozenset(json.loads(unknown_classes))
    return Label(label_id, SliceKey(*key), bool(empty), classes, bool(model_assisted))


def _read_latest_label(
    connection: sqlite3.Connection, key: SliceKey
) -> tuple[Label, np.ndarray] | None:
    """Return the label at `key` and its mask, unless the case's stored mask contradicts it."""
    query = (
        f"SELECT {LABEL_COLUMNS}, mask FROM labels WHERE {SLICE_CONDITION} ORDER BY id DESC LIMIT 1"
    )
    row = connection.execute(query, key).fetchone()
    if not (row and row[-1]):
        return None
    label, info = _parse_label(row[:-1]), read_info(connection, key.case_name)
    return (
        None if info and label.id in info.superseded_label_ids else (label, _decode_mask(row[-1]))
    )


def _has_later_orthogonal_label(connection: sqlite3.Connection, label: Label) -> bool:
    """Return whether a later label of another plane overrides a line of `label`."""
    query = "SELECT 1 FROM labels WHERE patient = ? AND plane != ? AND id > ?"
    return bool(connection.execute(query, (*label.key[:2], label.id)).fetchone())


def _delete_draft(connection: sqlite3.Connection, key: SliceKey) -> bool:
    """Delete the draft at `key`, and return whether there was a model-assisted one."""
    query = f"DELETE FROM drafts WHERE {SLICE_CONDITION} RETURNING model_assisted"
    return any(is_assisted for (is_assisted,) in connection.execute(query, key).fetchall())


def _encode_mask(mask: np.ndarray) -> bytes:
    buffer = io.BytesIO()
    np.save(buffer, np.ascontiguousarray(mask, np.uint8), allow_pickle=False)
    return zlib.compress(buffer.getvalue(), 1)


def _decode_mask(encoded: bytes) -> np.ndarray:
    return np.load(io.BytesIO(zlib.decompress(encoded)), allow_pickle=False)
