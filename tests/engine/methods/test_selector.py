import itertools

import numpy as np
import pytest

from cogan.methods.selector import MIN_PLATEAU_ROUND_COUNT, Selector

EQUAL_DICES = (0.9, 0.9)


def test_advance_prefers_the_lower_score_without_starving_the_other_generator():
    selector, active_indices = Selector(), []
    for _ in range(6):
        selector = selector.advance((0.6, 0.3), EQUAL_DICES)
        active_indices.append(selector.active_index)
    assert active_indices == [1, 1, 0, 1, 1, 0]


def test_advance_lengthens_turns_only_while_they_narrow_the_score_gap():
    selector, turn_limits = Selector(), []
    for second_score in [*np.linspace(0.1, 0.5, 20), *np.linspace(0.4, 0.0, 30)]:
        selector = selector.advance((0.6, second_score), EQUAL_DICES, max_turn_length=8)
        turn_limits.append(selector.turn_limit)
    assert [limit for limit, _ in itertools.groupby(turn_limits)] == [2, 4, 8, 4, 2]


def test_advance_switches_to_the_leader_once_it_is_overtaken():
    selector = Selector(turn_limit=8).advance((0.6, 0.5), EQUAL_DICES, 8)
    assert selector.advance((0.6, 0.55), EQUAL_DICES, 8).active_index == 1
    assert selector.advance((0.6, 0.9), EQUAL_DICES, 8).active_index == 0


def test_has_converged_only_if_neither_generator_improves():
    constant = improving = Selector()
    for index in range(MIN_PLATEAU_ROUND_COUNT + 5):
        constant = constant.advance((0.4, 0.4), EQUAL_DICES)
        improving = improving.advance((0.4, 0.4), (0.9, index / 1000))
    assert (constant.has_converged, improving.has_converged) == (True, False)


@pytest.mark.parametrize(
    ("scores", "dices", "expected"),
    [
        ((0.5, 0.3), (0.9, 0.89), (0.5, 0.5)),
        ((0.3, 0.5), (0.5, 0.9), (0, 1)),
        ((0.3, 0.5), (0.9, 0.5), (0.5, 0.5)),
    ],
)
def test_member_weights_exclude_a_generator_only_if_both_measures_agree(scores, dices, expected):
    assert Selector().advance(scores, dices).member_weights == expected
