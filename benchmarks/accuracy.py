"""Train through the command line on a fixed split, and score the held-out patients.

    python benchmarks/accuracy.py SPLIT [options of `napari-cogan train`]

SPLIT holds train/ (a data set), heldout/ (other patients' images) and truth/ (their masks).
The model and the masks are left in SPLIT.
"""

import json
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
from scipy import stats

from cogan.evaluation.directories import pair_directories
from cogan.evaluation.metrics import compute_nanmean
from cogan.inference.segmentation import segment_scan
from cogan.io.scan import read_scan
from cogan.model.serialization import load_model
from cogan.tasks import finish


def time_command(*arguments: object) -> float:
    start_time = time.perf_counter()
    command = [sys.executable, "-m", "napari_cogan", *map(str, arguments), "--overwrite"]
    subprocess.run(command, check=True, stdout=sys.stderr)
    return round(time.perf_counter() - start_time, 1)


def main() -> None:
    split_directory, options = Path(sys.argv[1]), sys.argv[2:]
    model_directory, mask_directory = split_directory / "model", split_directory / "masks"
    result: dict[str, object] = {
        "split": split_directory.name,
        "train_s": time_command(
            "train", split_directory / "train", "-o", model_directory, *options
        ),
        "predict_s": time_command(
            "predict", model_directory, split_directory / "heldout", "-o", mask_directory
        ),
    }
    evaluation = finish(
        pair_directories(mask_directory, split_directory / "truth", split_directory / "heldout")
    )
    rows, model = finish(evaluation.rows(1.0)), load_model(model_directory)
    errors, disagreements, has_false_positive = [], [], []
    for name in dict.fromkeys(row["case"] for row in rows):
        case_evaluation = evaluation.evaluate_case(name)
        errors.append(1 - compute_nanmean([row["dice"] for row in rows if row["case"] == name]))
        disagreements.append(segment_scan(model, read_scan(case_evaluation.image)).disagreement)
        has_false_positive += case_evaluation.predicted.any((1, 2))[
            ~case_evaluation.truth.any((1, 2))
        ].tolist()
    result |= {
        key: round(compute_nanmean([row[key] for row in rows]), 4)
        for key in ("dice", "hd95", "asd")
    }
    if has_false_positive:
        result["empty_slices_with_false_positives"] = round(float(np.mean(has_false_positive)), 4)
    result["spearman"] = round(float(stats.spearmanr(errors, disagreements).statistic), 3)
    print(json.dumps(result))


if __name__ == "__main__":
    main()
