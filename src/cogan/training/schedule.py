"""A training's budget, how much of it is used, and the learning-rate schedule."""

import math
from dataclasses import dataclass

from cogan.schema import Schema

WARMUP_FRACTION, MAX_WARMUP_STEP_COUNT = 0.03, 20
COOLDOWN_FRACTION = 0.1  # of the budget used so far, after early stopping


@dataclass
class TrainingSchedule:
    """A budget whose first part is the generators', and whose end is the orthogonal members'."""

    budget: float  # in steps if `counts_steps`, and otherwise in seconds
    counts_steps: bool
    step_count: int = 0
    seconds: float = 0.0
    is_shortened: bool = False
    orthogonal_fraction: float = 0.0
    segmentation_count: int = 0  # of the finished passes over whole cases
    # Held out until the first pass. None if the model started from weights that had seen labels.
    validation_patients: tuple[str, ...] | None = None

    @property
    def _used_budget(self) -> float:
        return self.step_count if self.counts_steps else self.seconds

    @property
    def fraction(self) -> float:
        """The used fraction of the whole budget, from 0 to 1."""
        return min(self._used_budget / self.budget, 1.0)

    @property
    def is_finished(self) -> bool:
        """Whether the whole budget is used."""
        return self.fraction == 1

    @property
    def is_generator_budget_used(self) -> bool:
        """Whether only the orthogonal members' part, if any, is left."""
        return self.fraction >= 1 - self.orthogonal_fraction

    @property
    def part_fraction(self) -> float:
        """The used fraction of the generators' part or, after it, of the orthogonal part."""
        if self.is_generator_budget_used and self.orthogonal_fraction:
            return 1 - (1 - self.fraction) / self.orthogonal_fraction
        return self.fraction / (1 - self.orthogonal_fraction)

    @property
    def remaining_seconds(self) -> float:
        """The extrapolated time until the budget is used."""
        return self.seconds * (1 / self.fraction - 1) if self.fraction else 0.0

    @property
    def learning_rate_factor(self) -> float:
        """A warm-up, a constant, and a linear decay to 0 over the last two thirds of each part."""
        warmup = max(self.part_fraction / WARMUP_FRACTION, get_warmup_factor(self.step_count))
        return min(warmup, 1.0, 1.5 * (1 - self.part_fraction))

    def advance(self, seconds: float, step_count: int = 1) -> None:
        """Add used `seconds` and optimization steps."""
        self.step_count += step_count
        self.seconds += seconds

    def finish_now(self) -> None:
        """Reduce the budget to what is used."""
        self.budget, self.is_shortened = self._used_budget, True

    def finish_after_cooldown(self) -> None:
        """Shorten the budget once. Stopping at a high learning rate would leave noisy weights."""
        if not self.is_shortened:
            budget = self._used_budget * (1 + COOLDOWN_FRACTION) / (1 - self.orthogonal_fraction)
            self.budget, self.is_shortened = min(self.budget, math.ceil(budget)), True


SCHEDULE_SCHEMA = Schema(
    TrainingSchedule,
    {
        "budget": "budget",
        "counts_steps": "counts_steps",
        "steps": "step_count",
        "seconds": "seconds",
        "cut_short": "is_shortened",
        "crossing_share": "orthogonal_fraction",
        "segmentation_count": "segmentation_count",
        "validation_patients": "validation_patients",
    },
)


def get_warmup_factor(step_count: int) -> float:
    """Return the learning-rate factor of a linear warm-up after `step_count` steps, unclamped."""
    return (step_count + 1) / MAX_WARMUP_STEP_COUNT
