import numpy as np

from cogan.assist.stopping_criterion import compute_running_mean, get_stopping_advice


def test_compute_running_mean_uses_trailing_window():
    assert compute_running_mean([1, 3, 5, 9], 2) == [1, 2, 4, 7]


def test_get_stopping_advice_follows_trend():
    assert "still help" in get_stopping_advice(np.linspace(0.5, 0.9, 40).tolist())
    assert "has levelled off" in get_stopping_advice([0.9] * 40)
