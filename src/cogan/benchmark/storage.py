"""The files of a benchmark directory, and their stored keys."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from cogan.evaluation.case_evaluation import Row
from cogan.files import compute_sampled_digest, read_json, write_json
from cogan.io.case import Dataset
from cogan.schema import Field, Schema
from cogan.study.runs import Run, list_runs
from cogan.study.schemas import format_cases_for_hashing
from cogan.study.study import Study
from cogan.training.settings import SETTINGS_SCHEMA, Settings, read_run_settings

DESCRIPTION_FILE = "benchmark.json"
SCORES_FILE = "scores.json"  # in the directory of each finished run
LOCK_DIRECTORY = ".benchmark-locks"  # also marks a directory as a benchmark's, and so as writable
STUDY_DIRECTORY_GLOB = "seed *"
SCORE_ROW_KEYS = (
    "output", "case", "structure", "dice", "iou", "hd", "hd95", "asd", "surface_dice",
    "accuracy", "precision", "sensitivity", "specificity", "distance_unit", "missed",
)  # fmt: skip


@dataclass(frozen=True)
class BenchmarkDescription:
    """The data and protocol that all trials in one benchmark directory have in common."""

    dataset_id: str
    protocol_name: str
    labelled_count: int | None
    structure: str
    dataset_name: str


@dataclass(frozen=True)
class RunScores:
    """The evaluation of one run. Each histogram is a `Curves.counts`, one for each structure."""

    rows: Sequence[Row]  # one for each test case, structure and output
    test_histograms: Sequence[np.ndarray]
    training_histograms: Sequence[np.ndarray]


def _create_histograms_field(attribute: str) -> Field:
    return Field(
        attribute,
        lambda histograms: [histogram.tolist() for histogram in histograms],
        lambda stored: [np.array(histogram) for histogram in stored],
    )


DESCRIPTION_SCHEMA = Schema(
    BenchmarkDescription,
    {
        "data": "dataset_id",
        "protocol": "protocol_name",
        "labelled": "labelled_count",
        "structure": "structure",
        "name": "dataset_name",
    },
)
SCORES_SCHEMA = Schema(
    RunScores,
    {
        "rows": Field("rows", lambda rows: [{k: row[k] for k in SCORE_ROW_KEYS} for row in rows]),
        "test": _create_histograms_field("test_histograms"),
        "training": _create_histograms_field("training_histograms"),
    },
)


def read_description(benchmark_directory: Path) -> BenchmarkDescription:
    """Return the description stored in `benchmark_directory`."""
    return DESCRIPTION_SCHEMA.load(read_json(benchmark_directory / DESCRIPTION_FILE))


def write_description(benchmark_directory: Path, description: BenchmarkDescription) -> None:
    """Store `description` in `benchmark_directory`."""
    write_json(benchmark_directory / DESCRIPTION_FILE, DESCRIPTION_SCHEMA.dump(description))


def list_conflicting_keys(first: BenchmarkDescription, second: BenchmarkDescription) -> list[str]:
    """Return the stored keys whose values differ, apart from the data set's name."""
    expected = DESCRIPTION_SCHEMA.dump(first)
    actual = DESCRIPTION_SCHEMA.dump(replace(second, dataset_name=first.dataset_name))
    return [key for key in expected if actual[key] != expected[key]]


def read_scores(run: Run) -> RunScores:
    """Return the stored evaluation of `run`."""
    return SCORES_SCHEMA.load(read_json(run.directory / SCORES_FILE))


def write_scores(run: Run, scores: RunScores) -> None:
    """Store `scores`, which marks the trial of `run` as finished."""
    write_json(run.directory / SCORES_FILE, SCORES_SCHEMA.dump(scores))


def list_scored_runs(study: Study) -> list[Run]:
    """Return the runs of `study` that have stored scores."""
    return [run for run in list_runs(study) if (run.directory / SCORES_FILE).exists()]


def read_trial(run: Run) -> Settings:
    """Return the settings of `run` with the default device, which is no part of a trial."""
    return replace(read_run_settings(run), device=Settings.device)


def get_study_directory(benchmark_directory: Path, seed: int) -> Path:
    """Return the directory of the study that holds the split and the runs of `seed`."""
    return benchmark_directory / f"seed {seed}"


def get_trial_lock_path(benchmark_directory: Path, trial: Settings) -> Path:
    """Return the lock file of `trial`, which is the same in every release."""
    fields = ", ".join(f"{key}={value!r}" for key, value in SETTINGS_SCHEMA.dump(trial).items())
    return benchmark_directory / LOCK_DIRECTORY / _hash_text(f"Settings({fields})")


def compute_dataset_id(dataset: Dataset) -> str:
    """Return a hash of the cases and masks of `dataset` that does not depend on its location."""
    mask_paths = (
        dataset.root / name
        for case in dataset.cases
        for name in (case.label_map, *case.masks.values())
        if name
    )
    mask_digest = compute_sampled_digest(filter(Path.is_file, mask_paths), sample_count=4)
    return _hash_text(f"({format_cases_for_hashing(dataset.cases)}, {mask_digest!r})")


def _hash_text(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:16]
