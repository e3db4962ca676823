"""The cardiothoracic ratio on held-out radiographs, against a data set's own figures.

    python benchmarks/cardiothoracic_ratio.py DATA [--seed S]

DATA holds images/, masks/ for the heart and both lungs, and ctr.csv with the columns image and
cardiothoracic_ratio. Half of the images are held out, and 100 of the others are labelled.
"""

import argparse
import csv
import json
import tempfile
from pathlib import Path

import numpy as np

from cogan.evaluation.measures import measure_cardiothoracic_ratio
from cogan.inference.segmentation import segment_scan
from cogan.io.layouts import find_dataset
from cogan.model.serialization import load_model
from cogan.study.create import Setup, create_study
from cogan.tasks import finish
from cogan.training.loop import train
from cogan.training.settings import Settings


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--method", default="agan")
    parser.add_argument("--minutes", type=float)
    options = parser.parse_args()
    with (options.data / "ctr.csv").open(newline="", encoding="utf-8") as file:
        reference_ratios = {
            Path(r["image"]).stem: float(r["cardiothoracic_ratio"]) for r in csv.DictReader(file)
        }
    setup = Setup(mask_use="sample", held_out_fraction=0.5, seed=options.seed)
    with tempfile.TemporaryDirectory() as study_directory:
        study = finish(
            create_study(Path(study_directory), finish(find_dataset(options.data)), setup)
        )
        run = finish(train(study, Settings(options.method, options.minutes, seed=options.seed)))
        model, names, errors = (
            load_model(run.model_directory),
            study.held_out_case_names & reference_ratios.keys(),
            [],
        )
        for name in names:
            mask = segment_scan(model, study.read_scan(study.cases[name])).mask
            if measured := measure_cardiothoracic_ratio(mask, study.structures):
                errors.append(abs(measured.ratio - reference_ratios[name]))
    result = {"seed": options.seed, "images": len(names), "not_measured": len(names) - len(errors)}
    print(json.dumps({**result, "mean_error": round(float(np.mean(errors)), 4)}))


if __name__ == "__main__":
    main()
