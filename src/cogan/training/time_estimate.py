"""Estimating a training's duration from a few of its steps."""

import time

from cogan.methods.selector import MIN_TURN_LIMIT
from cogan.model.model import Model
from cogan.study.split import TrainingSplit
from cogan.tasks import Progress, Task
from cogan.training.preparation import build_schedule, prepare_training
from cogan.training.settings import Settings


def estimate_training_time(
    split: TrainingSplit, settings: Settings, is_warm_start: bool
) -> Task[tuple[Model, float]]:
    """Return an almost untrained model, and the seconds that its whole training would take."""
    training = yield from prepare_training(split, settings)
    method, recipe = training.method, training.method.recipe
    schedule = build_schedule(settings, recipe, len(training.record.label_ids), is_warm_start)
    if not schedule.counts_steps:
        return training.model, schedule.budget
    # Both of AGAN's generators must have a turn, since one is far larger.
    step_count = recipe.discriminator_interval * (MIN_TURN_LIMIT + 1) if recipe.uses_selector else 3
    seconds = 0.0
    for is_semi_supervised, epoch_count in zip((False, True), recipe.epoch_counts, strict=True):
        if epoch_count and (is_semi_supervised or not is_warm_start):
            method.train_step(1.0, is_semi_supervised)  # a warm-up, which compiles kernels
            start_time = time.perf_counter()
            for step_index in range(step_count):
                method.train_step(1.0, is_semi_supervised)
                yield Progress("Estimating the time", step_index / step_count)
            budget_fraction = 1 if is_warm_start else epoch_count / sum(recipe.epoch_counts)
            seconds += (
                (time.perf_counter() - start_time) / step_count * budget_fraction * schedule.budget
            )
    return training.model, seconds
