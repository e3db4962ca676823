"""A predicted mask's sizes, expected Dice and flags, as the rows of `predict --csv`."""

from collections.abc import Sequence

import numpy as np

from cogan.evaluation.case_evaluation import Row
from cogan.evaluation.measures import convert_to_size, get_size_unit
from cogan.io.grid import Grid
from cogan.io.structures import Structure
from cogan.quality.assessment import CaseQuality
from cogan.study.prediction import Prediction

QUALITY_COLUMNS = (
    "case",
    "structure",
    "size",
    "size_unit",
    "expected_dice",
    "flags",
    "size_low",
    "size_high",
    "flag_slices",
    "plane",
)


def build_quality_rows(
    case_name: str,
    grid: Grid,
    prediction: Prediction,
    structures: Sequence[Structure],
    quality: CaseQuality,
) -> list[Row]:
    """Return a row with `QUALITY_COLUMNS` for each of `structures`."""
    mask, plane, rows = prediction.mask, prediction.plane, []
    counts = np.zeros(len(structures) + 1, int)
    for values in filter(np.any, mask):
        counts += np.bincount(values[values > 0], minlength=len(counts))
    for structure, estimate, count in zip(structures, quality.structures, counts[1:], strict=True):
        size = convert_to_size(int(count), grid, plane)
        indices = (flag.location.get_voxel_index(mask.shape, plane)[0] for flag in estimate.flags)
        cells = (
            *(case_name, structure.name, size, get_size_unit(grid)),
            *(estimate.expected_dice, estimate.format_flags(), *estimate.get_size_interval(size)),
            *("; ".join(map(str, indices)), plane),
        )
        rows.append(dict(zip(QUALITY_COLUMNS, cells, strict=True)))
    return rows


def describe_flags(rows: Sequence[Row]) -> str:
    """Return a sentence that names the flags in one case's `rows`, or "" if there are none."""
    names_by_flags: dict[str, list[str]] = {}
    for row in rows:
        if row["flags"]:
            names_by_flags.setdefault(row["flags"], []).append(row["structure"])
    parts = [f"{', '.join(names)} ({flags})" for flags, names in names_by_flags.items()]
    return f"Check {rows[0]['case']}: {', '.join(parts)}." if parts else ""
