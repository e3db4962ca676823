"""Running a benchmark. All progress is stored in its directory, so the same call resumes it."""

import threading
import time
from dataclasses import replace
from pathlib import Path

from filelock import FileLock, Timeout

from cogan.benchmark import storage
from cogan.benchmark.grid import Grid, format_trial, get_pretraining_trial
from cogan.benchmark.report import write_report
from cogan.benchmark.results import read_results
from cogan.benchmark.scoring import list_test_cases, score_case, score_model
from cogan.benchmark.splits import open_or_create_studies
from cogan.benchmark.tables import build_summary_rows
from cogan.errors import CoganError
from cogan.evaluation.case_evaluation import Row
from cogan.files import make_private_directory
from cogan.io.layouts import find_dataset
from cogan.model.serialization import load_model
from cogan.study.database import DATABASE_FILE
from cogan.study.runs import Run, list_runs
from cogan.study.split import TrainingSplit
from cogan.study.study import Study
from cogan.tasks import Problem, Progress, SectionStart, Task
from cogan.training.loop import resume, train
from cogan.training.settings import Settings, check_labels
from cogan.training.time_estimate import estimate_training_time

MAX_TIMING_UNLABELLED_COUNT = 32  # slices; the duration of a step does not depend on it


class Benchmark:
    """The trials of a grid. Processes that use the same directory divide the trials between them.

    Args:
        directory: The benchmark directory.
        grid: The settings to train.
        studies: The study for each seed of `grid`.
        device: The device for training and inference, as in `Settings`.
    """

    def __init__(self, directory: Path, grid: Grid, studies: dict[int, Study], device: str) -> None:
        self.directory, self._studies, self._device = directory, studies, device
        self.trials = [t for seed, study in studies.items() for t in grid.list_trials(study, seed)]
        self.summary_rows: list[Row] = []  # of all finished trials in `directory`; set by `run`

    def estimate(self) -> Task[dict[Settings, float]]:
        """Return the estimated seconds that each pending trial still needs, including scoring."""
        durations: dict[Settings, tuple[float, float]] = {}
        estimates = {}
        for trial in self._list_pending_trials():
            # Trials that differ only in these settings are timed once.
            unlabelled_count = min(trial.unlabelled or 0, MAX_TIMING_UNLABELLED_COUNT)
            timed_trial = replace(trial, seed=0, unlabelled=unlabelled_count, intersection=True)
            if timed_trial not in durations:
                study = self._studies[trial.seed]
                durations[timed_trial] = yield from self._estimate_durations(study, timed_trial)
            training_seconds, scoring_seconds = durations[timed_trial]
            run = self._find_run(trial)
            elapsed_seconds = run.read_record().elapsed.seconds if run else 0
            estimates[trial] = max(training_seconds - elapsed_seconds, 0) + scoring_seconds
        return estimates

    def run(self, stop: threading.Event | None = None) -> Task[Path]:
        """Train and score the pending trials, and return the path of the HTML report.

        Setting `stop` ends the current trial with a checkpoint, and skips the others.
        """
        stop = stop or threading.Event()
        for wait_for_lock in (False, True):  # the first pass skips other processes' trials
            for trial in self._list_pending_trials():
                try:
                    if not stop.is_set():
                        yield from self._run_trial(trial, stop, wait_for_lock)
                except Timeout:
                    continue
                except CoganError as error:
                    self.trials.remove(trial)
                    yield Problem(f"{format_trial(trial)} failed. {error}")
        yield Progress("Writing the report", 0.0)
        results = read_results(self.directory)
        self.summary_rows = build_summary_rows(results)
        return write_report(self.directory, results, self.summary_rows)

    def _estimate_durations(self, study: Study, trial: Settings) -> Task[tuple[float, float]]:
        """Return the seconds for training and for scoring, extrapolated from a few steps."""
        model, training_seconds = yield from estimate_training_time(
            TrainingSplit.from_study(study),
            replace(trial, device=self._device),
            get_pretraining_trial(trial) is not None,
        )
        cases = list_test_cases(study)
        score_case(study, model, [], cases[0])  # warm-up
        start_time = time.perf_counter()
        score_case(study, model, [], cases[-1])
        return training_seconds, (time.perf_counter() - start_time) * len(cases)

    def _run_trial(self, trial: Settings, stop: threading.Event, wait_for_lock: bool) -> Task[None]:
        study, pretraining_trial = self._studies[trial.seed], get_pretraining_trial(trial)
        if pretraining_trial and pretraining_trial not in self._read_finished_trials():
            if wait_for_lock:  # it precedes `trial`, so this pass has already waited for it
                raise CoganError("The supervised run that it starts from failed.")
            return
        lock_path = storage.get_trial_lock_path(self.directory, trial)
        with FileLock(lock_path, timeout=-1 if wait_for_lock else 0):
            if trial in self._read_finished_trials():
                return
            trial_count = len(self.trials)
            finished_count = trial_count - len(self._list_pending_trials())
            yield SectionStart(
                f"{format_trial(trial)} ({finished_count} of {trial_count} are done)",
                finished_count / trial_count,
            )
            if not (run := self._find_run(trial)):
                settings = replace(trial, device=self._device)
                pretrained_run = self._find_run(pretraining_trial) if pretraining_trial else None
                run = yield from train(study, settings, initialization=pretrained_run, stop=stop)
            elif run.is_resumable:
                yield from resume(study, run, stop=stop)
            if not run.is_resumable:
                model = load_model(run.model_directory, self._device).freeze()
                storage.write_scores(run, (yield from score_model(study, model)))

    def _list_pending_trials(self) -> list[Settings]:
        finished_trials = self._read_finished_trials()
        return [trial for trial in self.trials if trial not in finished_trials]

    def _read_finished_trials(self) -> set[Settings]:
        runs = (run for study in self._studies.values() for run in storage.list_scored_runs(study))
        return set(map(storage.read_trial, runs))

    def _find_run(self, trial: Settings) -> Run | None:
        runs = list_runs(self._studies[trial.seed])
        return next((run for run in runs if storage.read_trial(run) == trial), None)


def open_benchmark(
    data: Path, output_directory: Path, grid: Grid | None = None, device: str = "auto"
) -> Task[Benchmark]:
    """Create or reopen a benchmark, and prepare the split of each seed.

    Args:
        data: The path of a fully labelled data set.
        output_directory: An empty directory, or that of a benchmark of the same data and protocol.
        grid: The settings to train. None means the default grid of the `whole` protocol.
        device: The device for training and inference, as in `Settings`.
    """
    grid = grid or Grid()
    protocol, directory = grid.resolve_protocol(), output_directory.absolute()
    lock_directory = directory / storage.LOCK_DIRECTORY
    dataset = yield from find_dataset(data)
    if not dataset.structures:
        raise CoganError(f"{data} has no masks. A benchmark needs a fully labelled data set.")
    if directory.resolve().is_relative_to(dataset.root.resolve()):
        raise CoganError(f"{directory} is within the data. Choose a directory outside it.")
    if directory.exists() and not lock_directory.exists() and any(directory.iterdir()):
        raise CoganError(f"{directory} is not empty. Choose a new directory for the benchmark.")
    description = storage.BenchmarkDescription(
        storage.compute_dataset_id(dataset),
        grid.protocol,
        protocol.labelled_count,
        protocol.structure,
        dataset.name,
    )
    make_private_directory(directory)
    with FileLock(lock_directory / "folder"):  # the same name in every release
        has_studies = any(directory.glob(f"{storage.STUDY_DIRECTORY_GLOB}/{DATABASE_FILE}"))
        stored_description = storage.read_description(directory) if has_studies else description
        if keys := storage.list_conflicting_keys(stored_description, description):
            raise CoganError(
                f"The benchmark in {directory} differs in: {', '.join(keys)}. "
                "Choose a new directory."
            )
        storage.write_description(directory, description)
        studies = yield from open_or_create_studies(dataset, protocol, grid.seeds, directory)
    for study in studies.values():
        check_labels(TrainingSplit.from_study(study))
    return Benchmark(directory, grid, studies, device)
