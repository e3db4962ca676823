"""The results of a benchmark's finished trials, and the paper's published results."""

import csv
import math
from collections import defaultdict
from dataclasses import dataclass, field, replace
from importlib import resources
from pathlib import Path

from cogan.benchmark.storage import (
    SCORES_FILE,
    STUDY_DIRECTORY_GLOB,
    list_scored_runs,
    read_scores,
    read_trial,
)
from cogan.evaluation.case_evaluation import Row
from cogan.evaluation.metrics import compute_nanmean
from cogan.evaluation.statistics import CurveHistogram
from cogan.methods.catalog import METHODS
from cogan.study.run_record import RunRecord
from cogan.study.study import Study
from cogan.training.settings import Settings

MAIN_METRICS = ("dice", "iou", "hd", "asd")

type PublishedResults = dict[tuple[str, int, str], Row]


@dataclass
class Result:
    """The runs of one trial on one structure, pooled over all seeds."""

    settings: Settings
    structure: str
    records: list[RunRecord] = field(default_factory=list)  # one for each seed
    rows_by_output: dict[str, list[Row]] = field(default_factory=lambda: defaultdict(list))
    test_curves: CurveHistogram = field(default_factory=CurveHistogram)
    training_curves: CurveHistogram = field(default_factory=CurveHistogram)

    @property
    def key_columns(self) -> Row:
        """The columns that identify this result in every table."""
        minutes, schedule = self.settings.minutes, self.settings.schedule
        return {
            "structure": self.structure,
            "method": self.settings.title,
            "recipe": self.settings.recipe,
            "budget": f"{minutes:g} min" if minutes else f"{schedule:g} × epochs",
            "labelled": len(self.records[0].label_ids),
            "unlabelled": self.records[0].unlabelled_slice_count,
        }

    @property
    def title(self) -> str:
        """The key columns except the structure, on one line."""
        return "{method}, {recipe}, {budget}, {labelled} / {unlabelled}".format(**self.key_columns)

    def compute_case_means(self, output: str, metric: str) -> dict[str, float]:
        """Return `metric` of `output` by case name, averaged over the seeds that tested a case."""
        values_by_case = defaultdict(list)
        for row in self.rows_by_output[output]:
            values_by_case[row["case"]].append(row[metric])
        return {name: compute_nanmean(values) for name, values in values_by_case.items()}


def read_results(benchmark_directory: Path) -> list[Result]:
    """Return the results of all scored runs in `benchmark_directory`, in table order."""
    results: dict[tuple[Settings, str], Result] = {}
    score_paths = benchmark_directory.glob(f"{STUDY_DIRECTORY_GLOB}/runs/*/{SCORES_FILE}")
    for study in map(Study, sorted({path.parents[2] for path in score_paths})):
        for run in list_scored_runs(study):
            trial, scores = read_trial(run), read_scores(run)
            for index, structure in enumerate(study.structures):
                key = replace(trial, seed=0), structure.name
                result = results.setdefault(key, Result(*key))
                result.records.append(run.read_record())
                result.test_curves.counts += scores.test_histograms[index]
                result.training_curves.counts += scores.training_histograms[index]
                for row in scores.rows:
                    if row["structure"] == structure.name:
                        result.rows_by_output[row["output"]].append({"seed": trial.seed, **row})
    return sorted(results.values(), key=_get_sort_key)


def read_published_results(protocol_name: str) -> PublishedResults:
    """Return the paper's `MAIN_METRICS`, keyed by method title, unlabelled count and output."""
    text = resources.files(__package__).joinpath("published.csv").read_text("utf-8")
    return {
        (row["method"], int(row["unlabelled"]), row["output"]): {
            metric: float(row[metric] or math.nan) for metric in MAIN_METRICS
        }
        for row in csv.DictReader(text.splitlines())
        if row["protocol"] == protocol_name
    }


def _get_sort_key(result: Result) -> tuple:
    settings = result.settings
    return (
        result.structure,
        settings.recipe != "paper",
        result.key_columns["budget"],
        list(METHODS).index(settings.method),
        settings.title,
        settings.unlabelled,
    )
