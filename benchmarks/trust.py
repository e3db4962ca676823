"""Score the estimates of quality against the truth, over several trainings.

    python benchmarks/trust.py SPLIT...

Each SPLIT is named TASK-SEED, and holds truth/ and the outputs of:

    napari-cogan train SPLIT/train -o SPLIT/model
    napari-cogan predict SPLIT/model SPLIT/heldout -o SPLIT/masks --csv SPLIT/quality.csv

Prints a JSON line for each split, for each task, and for all of them together.
"""

import csv
import json
import math
import sys
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy import stats

from cogan.evaluation.directories import pair_directories
from cogan.evaluation.spreadsheet import unescape_formula
from cogan.files import MODEL_DESCRIPTION_FILE, read_json
from cogan.quality.calibration import CALIBRATION_FIELD, CALIBRATION_KEY
from cogan.tasks import finish

BAD_DICE, GOOD_DICE = 0.5, 0.85


class MaskResult(NamedTuple):
    """One structure of one case."""

    dice: float
    expected_dice: float
    is_flagged: bool
    is_size_covered: bool  # False for an empty mask, which has no interval


class SplitResult(NamedTuple):
    """One training."""

    expected_dice: float
    dice_interval: tuple[float, float]
    masks: list[MaskResult]


def read_split(directory: Path) -> SplitResult:
    description = read_json(directory / "model" / MODEL_DESCRIPTION_FILE)
    if not (calibration := CALIBRATION_FIELD.load(description.get(CALIBRATION_KEY))):
        sys.exit(f"The model in {directory} has no calibration.")
    estimates = defaultdict(list)
    with (directory / "quality.csv").open(newline="", encoding="utf-8") as file:
        for row in csv.DictReader(file):
            estimates[unescape_formula(row["case"])].append(row)
    evaluation, masks = finish(pair_directories(directory / "masks", directory / "truth")), []
    for score in finish(evaluation.rows(1.0)):
        if not math.isnan(score["dice"]):  # NaN if it is absent from both
            rows = estimates[score["case"]]
            # A PNG mask names no structure, and then there is only one.
            (row,) = [r for r in rows if len(rows) == 1 or r["structure"] == score["structure"]]
            expected, size, low, high = (
                float(row[key] or "nan")
                for key in ("expected_dice", "size", "size_low", "size_high")
            )
            true_size = size * score["true_size"] / (score["size"] or math.nan)  # in the row's unit
            is_covered = low <= true_size <= high
            masks.append(MaskResult(score["dice"], expected, bool(row["flags"]), is_covered))
    return SplitResult(calibration.expected_dice, calibration.dice_interval, masks)


def summarize_splits(splits: Sequence[SplitResult]) -> dict[str, float | None]:
    means = np.array([np.mean([mask.dice for mask in split.masks]) for split in splits])
    errors = np.array([split.expected_dice for split in splits]) - means
    low, high = np.array([split.dice_interval for split in splits]).T
    dice, expected, is_flagged, is_covered = np.array([m for s in splits for m in s.masks]).T
    expected = np.nan_to_num(expected, nan=1.0)  # "absent" is a claim that the empty mask is right
    bad_flags, good_flags = is_flagged[dice < BAD_DICE], is_flagged[dice > GOOD_DICE]
    summary = {
        "true_dice": means.mean(),
        "training_error": errors.mean(),
        "max_training_error": np.abs(errors).max(),
        "training_interval_coverage": np.mean((low <= means) & (means <= high)),
        "mean_absolute_error": np.abs(expected - dice).mean(),
        "spearman": stats.spearmanr(expected, dice).statistic,
        "bad_masks": len(bad_flags),
        "bad_flagged": bad_flags.mean() if len(bad_flags) else math.nan,
        "good_masks": len(good_flags),
        "good_flagged": good_flags.mean() if len(good_flags) else math.nan,
        "size_coverage": is_covered.mean(),
    }
    return {key: None if math.isnan(v) else round(float(v), 3) for key, v in summary.items()}


def main() -> None:
    if not sys.argv[1:]:
        sys.exit(__doc__)
    splits = {path.name: read_split(path) for path in map(Path, sys.argv[1:])}
    groups = defaultdict(list, {name: [split] for name, split in splits.items()})
    for name, split in splits.items():
        groups[f"{name.rpartition('-')[0]} (all seeds)"].append(split)
    for name, group in (groups | {"all": list(splits.values())}).items():
        print(json.dumps({"name": name, **summarize_splits(group)}))


if __name__ == "__main__":
    main()
