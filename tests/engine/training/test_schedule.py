import pytest

from cogan.training.schedule import TrainingSchedule


def test_advance_uses_up_a_budget_in_seconds():
    schedule = TrainingSchedule(30, counts_steps=False)
    schedule.advance(12)
    assert (schedule.fraction, schedule.remaining_seconds) == pytest.approx((0.4, 18))
    schedule.advance(18)
    assert (schedule.is_finished, schedule.learning_rate_factor) == (True, 0)


def test_learning_rate_factor_decays_in_each_part_of_the_budget():
    factors = [
        TrainingSchedule(1000, True, step_count, orthogonal_fraction=0.3).learning_rate_factor
        for step_count in (100, 699, 750, 999)
    ]
    assert factors == pytest.approx([1, 0, 1, 0], abs=0.01)
