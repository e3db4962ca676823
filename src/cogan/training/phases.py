"""The one training loop, and the phases in which the generators train."""

import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import SupportsFloat

from cogan.methods.base import TrainingMethod
from cogan.model.device import is_out_of_memory
from cogan.model.distributed import all_reduce_mean, get_world_size
from cogan.tasks import Problem
from cogan.training.schedule import TrainingSchedule

MIN_BATCH_SIZE = 2
COOLDOWN_FRACTION, MIN_COOLDOWN_FACTOR = 0.12, 0.1  # of the budget, and of the learning rate


class Phase(ABC):
    """A part of a training run that does its work in short iterations."""

    is_resumable = False  # whether a checkpoint between its iterations captures its state

    @abstractmethod
    def is_finished(self, schedule: TrainingSchedule) -> bool:
        """Return whether the next phase should start."""

    @abstractmethod
    def run_iteration(self, schedule: TrainingSchedule) -> int:
        """Do one unit of work, and return the number of optimization steps that it counts as."""

    @abstractmethod
    def describe_stage(self) -> str:
        """Return the text of the progress display."""

    def get_metrics(self) -> Mapping[str, SupportsFloat]:
        """Return the latest values for the training curves."""
        return {}

    def reduce_batch_size(self) -> bool:
        """Use less memory from now on. Return False if that is not possible."""
        return False

    def finish(self, schedule: TrainingSchedule) -> None:  # noqa: B027
        """Publish the phase's result. It is not called if the training is stopped first."""


def run_phases(
    phases: Iterable[Phase], schedule: TrainingSchedule, should_stop: Callable[[], bool]
) -> Iterator[Phase | Problem]:
    """Run `phases` in order, and yield the current phase after each of its iterations.

    Only the iterations are charged to `schedule`, not the time that the consumer takes.
    `should_stop` is called after each iteration, and stops all ranks if it returns True on any.
    """
    is_stop_requested = False
    for phase in phases:
        while not phase.is_finished(schedule):
            if is_stop_requested:
                return
            start_time, step_count = time.perf_counter(), 1
            try:
                step_count = phase.run_iteration(schedule)
            except (RuntimeError, MemoryError) as error:
                if not is_out_of_memory(error):
                    raise
                # With several ranks, the others would block on this one's gradients.
                if get_world_size() > 1 or not phase.reduce_batch_size():
                    raise MemoryError from error
                yield Problem(
                    "Memory ran short, so training continues with smaller batches.", False
                )
            seconds = time.perf_counter() - start_time
            seconds, stop_fraction = all_reduce_mean([seconds, should_stop()])
            schedule.advance(seconds, step_count)
            is_stop_requested = bool(stop_fraction)
            yield phase
        phase.finish(schedule)


class GeneratorPhase(Phase):
    """Steps of `method` until `end_fraction` of the generators' budget.

    The learning rate falls before an end under 1, since whole cases are then segmented. With
    `allows_early_stopping`, the budget is shortened once the method has converged.
    """

    is_resumable = True

    def __init__(
        self,
        method: TrainingMethod,
        is_semi_supervised: bool,
        end_fraction: float = 1.0,
        allows_early_stopping: bool = False,
    ) -> None:
        self._method, self._is_semi_supervised = method, is_semi_supervised
        self._end_fraction, self._allows_early_stopping = end_fraction, allows_early_stopping

    def is_finished(self, schedule: TrainingSchedule) -> bool:
        return schedule.is_generator_budget_used or schedule.part_fraction >= self._end_fraction

    def run_iteration(self, schedule: TrainingSchedule) -> int:
        factor = schedule.learning_rate_factor
        if self._end_fraction < 1:
            cooldown = (self._end_fraction - schedule.part_fraction) / COOLDOWN_FRACTION
            factor *= min(max(cooldown, MIN_COOLDOWN_FACTOR), 1)
        self._method.train_step(factor, self._is_semi_supervised)
        if self._allows_early_stopping and self._method.has_converged:
            schedule.finish_after_cooldown()
        return 1

    def describe_stage(self) -> str:
        return self._method.describe_stage(self._is_semi_supervised)

    def get_metrics(self) -> Mapping[str, SupportsFloat]:
        return self._method.step_metrics

    def reduce_batch_size(self) -> bool:
        if self._method.recipe.labelled_batch_size <= MIN_BATCH_SIZE:
            return False
        self._method.recipe = self._method.recipe.with_half_batch_size()
        return True
