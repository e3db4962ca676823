"""The stored keys of a study's data set."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from cogan.io.case import Case, Dataset, Exclusion
from cogan.io.grid import Grid
from cogan.io.structures import Structure
from cogan.schema import Field, Schema


def _map_optional(convert: Callable[[Any], Any]) -> Callable[[Any], Any]:
    return lambda value: None if value is None else convert(value)


STRUCTURE_SCHEMA = Schema(Structure, {"value": "value", "name": "name"})
GRID_SCHEMA = Schema(
    Grid,
    {
        "shape": "shape",
        "affine": Field("affine", np.ndarray.tolist, np.array),
        "channels": "channel_count",
        "calibrated": "is_calibrated",
        "placed": "has_position",
        "modality": "modality",
        "qform": Field("qform", _map_optional(np.ndarray.tolist), _map_optional(np.array)),
    },
)
CASE_SCHEMA = Schema(
    Case,
    {
        "name": "name",
        "patient": "patient",
        "files": "files",
        "grid": GRID_SCHEMA.as_field("grid"),
        "fingerprint": "fingerprint",
        "label_map": "label_map",
        "masks": Field("masks", load=lambda paths: {int(key): paths[key] for key in paths}),
    },
)
EXCLUSION_SCHEMA = Schema(Exclusion, {"files": "files", "cause": "cause", "manual": "is_manual"})


def dump_structures(structures: Iterable[Structure]) -> list[dict[str, Any]]:
    """Return the JSON array for `structures`."""
    return [STRUCTURE_SCHEMA.dump(structure) for structure in structures]


def load_structures(stored: Iterable[Mapping[str, Any]]) -> tuple[Structure, ...]:
    """Return the structures in the JSON array `stored`."""
    return tuple(map(STRUCTURE_SCHEMA.load, stored))


def format_cases_for_hashing(cases: Sequence[Case]) -> str:
    """Return the string whose hash identifies a benchmark. Its format must not change."""

    def format_case(case: Case) -> str:
        grid = _format_values(GRID_SCHEMA.dump(case.grid) | {"affine": case.grid.affine})
        del grid["qform"]
        fields = _format_values(CASE_SCHEMA.dump(case))
        return _format_record("Case", fields | {"grid": _format_record("Grid", grid)})

    return _format_tuple([format_case(case) for case in cases])


def format_dataset_for_hashing(dataset: Dataset) -> str:
    """Return the string whose hash names a prepared study. Its format must not change."""
    structures = map(_format_values, dump_structures(dataset.structures))
    fields = {
        "root": repr(dataset.root),
        "name": repr(dataset.name),
        "cases": format_cases_for_hashing(dataset.cases),
        "structures": _format_tuple([_format_record("Structure", s) for s in structures]),
        "ignore": repr(dataset.ignore_value),
    }
    return _format_record("Dataset", fields)


def _format_values(fields: Mapping[str, Any]) -> dict[str, str]:
    return {key: repr(value) for key, value in fields.items()}


def _format_record(type_name: str, fields: Mapping[str, str]) -> str:
    return f"{type_name}({', '.join(f'{key}={text}' for key, text in fields.items())})"


def _format_tuple(items: Sequence[str]) -> str:
    return f"({', '.join(items)}{',' if len(items) == 1 else ''})"
