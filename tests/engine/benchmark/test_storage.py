"""The literal hashes are those that the first release computes."""

import shutil
from pathlib import Path

import numpy as np

from cogan.benchmark import storage
from cogan.benchmark.grid import Grid
from cogan.benchmark.run import open_benchmark
from cogan.files import read_json
from cogan.tasks import finish

FORMAT_1_DATA = Path(__file__).parents[2] / "formats" / "1" / "synthetic"


def test_open_benchmark_stores_the_first_releases_identifiers(tmp_path):
    data, directory = shutil.copytree(FORMAT_1_DATA, tmp_path / "synthetic"), tmp_path / "results"
    benchmark = finish(open_benchmark(data, directory, Grid(methods=["unet"], labelled=12)))
    assert read_json(directory / "benchmark.json") == {
        "data": "5d7a34377ccd99ef",
        "protocol": "whole",
        "labelled": 12,
        "structure": "",
        "name": "synthetic",
    }
    lock_path = storage.get_trial_lock_path(directory, *benchmark.trials)
    assert lock_path == directory / ".benchmark-locks" / "373baf70f2b3af96"


def test_scores_schema_round_trips_the_first_releases_keys():
    row_keys = (
        "output case structure dice iou hd hd95 asd surface_dice accuracy precision sensitivity "
        "specificity distance_unit missed"
    )
    stored = {
        "rows": [dict.fromkeys(row_keys.split(), 0)],
        "test": [[[1, 2], [3, 4]]],
        "training": [[[5, 6], [7, 8]]],
    }
    scores = storage.SCORES_SCHEMA.load(stored)
    assert np.array_equal(scores.test_histograms, stored["test"])
    assert storage.SCORES_SCHEMA.dump(scores) == stored
