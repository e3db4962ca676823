"""Training a run of a study, with progress events and checkpoints."""

import math
import threading
import time
from collections.abc import Callable
from dataclasses import replace

from cogan.errors import CoganError
from cogan.methods.recipes import Recipe
from cogan.model.distributed import all_reduce_mean, get_rank
from cogan.model.model import Model
from cogan.model.serialization import save_model
from cogan.study.run_record import CurvePoint, Elapsed
from cogan.study.runs import Run
from cogan.study.split import TrainingSplit
from cogan.study.study import Study
from cogan.tasks import Problem, Task
from cogan.training.checkpoint import save_checkpoint
from cogan.training.phases import Phase, run_phases
from cogan.training.preparation import PreparedTraining, prepare_training
from cogan.training.settings import Settings, TrainingProgress, read_run_settings

PROGRESS_INTERVAL_SECONDS = 0.25
MIN_CURVE_INTERVAL_FRACTION = 0.002
# The interval between checkpoints doubles from the first to the second.
MIN_CHECKPOINT_INTERVAL_SECONDS, MAX_CHECKPOINT_INTERVAL_SECONDS = 2, 20
MAX_CHECKPOINT_TIME_FRACTION = 0.03  # a paper recipe's checkpoint can be a gigabyte


def train(
    study: Study,
    settings: Settings | None = None,
    *,
    split: TrainingSplit | None = None,
    start_from: Run | None = None,
    initialization: Run | None = None,
    recipe: Recipe | None = None,
    stop: threading.Event | None = None,
    on_step: Callable[[Model], None] | None = None,
) -> Task[Run]:
    """Train a new run of `study`, and return it. Under torchrun, only rank 0 saves it.

    Args:
        study: Where the run is saved.
        settings: The method and the budget.
        split: The cases and labels to train on. The default is all that are not held out.
        start_from: A run whose model is trained further, with the same method.
        initialization: A supervised run whose generators replace the supervised phase.
        recipe: Overrides the recipe that `settings` select, for experiments.
        stop: Set it to end early, with a model and a checkpoint.
        on_step: Called with the model between steps. Its time is not charged to the budget, and
            neither is time in which the task is not advanced.
    """
    settings = settings or Settings()
    if start_from:
        settings = settings.with_networks_of(read_run_settings(start_from))
    split = split or TrainingSplit.from_study(study)
    training = yield from prepare_training(split, settings, recipe, start_from or initialization)
    return (yield from _Trainer(study, training, None).run(stop, on_step))


def resume(
    study: Study,
    run: Run,
    *,
    stop: threading.Event | None = None,
    on_step: Callable[[Model], None] | None = None,
) -> Task[Run]:
    """Use the rest of the budget of a stopped or killed `run`, on the current labels of `study`.

    `stop` and `on_step` are as in `train`.
    """
    if not run.is_resumable:
        raise CoganError(f"Run {run.id} has finished. Train a new one.")
    split, settings = TrainingSplit.from_study(study), read_run_settings(run)
    training = yield from prepare_training(split, settings, parent_run=run, is_resumed=True)
    return (yield from _Trainer(study, training, run).run(stop, on_step))


class _Trainer:
    """Runs the phases of `training`, reports their progress, and saves into `run` or a new run."""

    def __init__(self, study: Study, training: PreparedTraining, run: Run | None) -> None:
        self._study, self._training, self._run = study, training, run
        self._schedule, self._curve = training.schedule, list(training.record.curve)
        self._last_progress_seconds = -math.inf
        self._next_checkpoint_seconds = self._schedule.seconds + MIN_CHECKPOINT_INTERVAL_SECONDS

    def run(
        self, stop: threading.Event | None, on_step: Callable[[Model], None] | None
    ) -> Task[Run]:
        schedule, is_resumable = self._schedule, False
        for phase in run_phases(self._training.phases, schedule, stop.is_set if stop else bool):
            if isinstance(phase, Problem):
                yield phase
                continue
            is_resumable = phase.is_resumable
            # A run that is stopped in a later phase resumes from the generators' last step.
            is_due = (
                schedule.seconds >= self._next_checkpoint_seconds
                or schedule.is_generator_budget_used
            )
            if is_resumable and is_due and not schedule.is_finished:
                self._save_checkpoint()
            if on_step:
                on_step(self._training.model)
            yield from self._report_progress(phase)
        if is_resumable or schedule.is_finished:
            self._save()
        return self._run or Run(self._study.directory / "runs" / "saved by rank 0")

    def _report_progress(self, phase: Phase) -> Task[None]:
        schedule, curve = self._schedule, self._curve
        is_due = schedule.seconds - self._last_progress_seconds >= PROGRESS_INTERVAL_SECONDS
        if not (is_due or schedule.is_finished):
            return
        self._last_progress_seconds = schedule.seconds
        metrics = {name: round(float(value), 4) for name, value in phase.get_metrics().items()}
        if metrics and (
            not curve or schedule.fraction - curve[-1].fraction >= MIN_CURVE_INTERVAL_FRACTION
        ):
            curve.append(CurvePoint(schedule.fraction, schedule.seconds, metrics))
        yield TrainingProgress(
            phase.describe_stage(),
            schedule.fraction,
            schedule.step_count,
            schedule.seconds,
            schedule.remaining_seconds,
            metrics,
            self._training.record.device,
        )

    def _save_checkpoint(self) -> None:
        start_time, seconds = time.perf_counter(), self._schedule.seconds
        self._save()
        (save_seconds,) = all_reduce_mean([time.perf_counter() - start_time])
        interval = min(seconds, MAX_CHECKPOINT_INTERVAL_SECONDS)
        self._next_checkpoint_seconds = seconds + max(
            interval, save_seconds / MAX_CHECKPOINT_TIME_FRACTION
        )

    def _save(self) -> None:
        training, schedule = self._training, self._schedule
        if not training.model.has_finite_weights():
            raise CoganError(
                "The weights became NaN or infinite. Lower the learning rate and train again."
            )
        if get_rank():
            return
        run = self._run = self._run or Run.create(self._study)
        run.delete_predictions()
        if not schedule.is_finished:
            save_checkpoint(training.method, training.self_training, schedule, run.checkpoint_path)
        save_model(training.model, run.model_directory)
        elapsed = Elapsed(schedule.step_count, schedule.seconds)
        run.write_record(replace(training.record, elapsed=elapsed, curve=tuple(self._curve)))
        if schedule.is_finished:
            run.checkpoint_path.unlink(missing_ok=True)
