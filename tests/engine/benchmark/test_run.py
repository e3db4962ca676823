import shutil
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest
from benchmark_helpers import use_small_networks
from cli_helpers import read_csv_rows
from helpers import write_chests

from cogan.benchmark.grid import Grid
from cogan.benchmark.run import open_benchmark
from cogan.errors import CoganError
from cogan.study.runs import list_runs
from cogan.study.study import Study
from cogan.tasks import SectionStart, finish
from cogan.training.settings import TrainingProgress


def run_benchmark(data, directory, grid):
    return finish(finish(open_benchmark(data, directory, grid)).run())


@pytest.mark.slow
def test_run_resumes_to_the_scores_of_an_uninterrupted_run(tmp_path, monkeypatch):
    use_small_networks(monkeypatch)
    data, methods = write_chests(tmp_path / "data", 12, 12), ["diff-cogan", "semi-gan-g2"]
    grid = Grid("jsrt", methods, labelled=3, schedule=0.12)
    expected_directory, directory = tmp_path / "uninterrupted", tmp_path / "resumed"
    run_benchmark(data, expected_directory, grid)

    stop, started_trials = threading.Event(), []

    def stop_in_second_trial(event):
        if isinstance(event, SectionStart):
            started_trials.append(event.stage)
        elif isinstance(event, TrainingProgress) and len(started_trials) == 2:
            stop.set()

    finish(finish(open_benchmark(data, directory, grid)).run(stop), stop_in_second_trial)
    moved_data = shutil.move(data, tmp_path / "moved")
    benchmark = finish(open_benchmark(moved_data, directory, grid))
    assert [trial.method for trial in finish(benchmark.estimate())] == methods
    assert finish(benchmark.run()) == directory / "report.html"
    study, rows = Study(directory / "seed 0"), read_csv_rows(directory / "cases.csv")
    assert [run.read_record().elapsed.step_count for run in list_runs(study)] == [6, 12, 12]
    assert rows == read_csv_rows(expected_directory / "cases.csv")
    assert {row["case"] for row in rows} == study.held_out_case_names
    assert len(study.held_out_case_names) == 6
    assert [(row["method"], row["output"]) for row in read_csv_rows(directory / "t-tests.csv")] == [
        ("Semi-GAN (G2)", "G2"),
        *(("Supervised", output) for output in ("G1", "G2", "Final")),
    ]
    with pytest.raises(CoganError, match="differs in: labelled"):
        finish(open_benchmark(moved_data, directory, replace(grid, labelled=4)))


@pytest.mark.slow
def test_run_in_two_threads_trains_each_trial_once(tmp_path, monkeypatch):
    use_small_networks(monkeypatch)
    data, directory = write_chests(tmp_path / "data", 6, 6), tmp_path / "results"
    grid = Grid("jsrt", ["diff-cogan", "co-training"], schedule=0.06)
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(lambda _: run_benchmark(data, directory, grid), range(2)))
    assert len(list_runs(Study(directory / "seed 0"))) == 3
    assert len(read_csv_rows(directory / "summary.csv")) == 3 * 3


@pytest.mark.slow
def test_run_escapes_structure_names(tmp_path):
    data, directory = write_chests(tmp_path / "data", 4, 4), tmp_path / "results"
    (data / "masks" / "heart").rename(data / "masks" / "=<b>$x^$")
    page_path = run_benchmark(data, directory, Grid(methods=["unet"], minutes=0.002))
    assert "=&lt;b&gt;" in page_path.read_text("utf-8")
    assert read_csv_rows(directory / "summary.csv")[0]["structure"] == "'=<b>$x^$"


def test_open_benchmark_names_the_cause_of_a_refusal(phantoms, tmp_path):
    (tmp_path / "notes.txt").touch()
    for directory, grid, expected_message in (
        (tmp_path, Grid(), "is not empty"),
        (phantoms / "results", Grid(), "within the data"),
        (tmp_path / "new", Grid("hippocampus"), "no 'anterior'. Give --structure"),
    ):
        with pytest.raises(CoganError, match=expected_message):
            finish(open_benchmark(phantoms, directory, grid))
