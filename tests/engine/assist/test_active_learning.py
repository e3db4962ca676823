import numpy as np
import pytest

from cogan.assist.active_learning import STRATEGY_CYCLE, SliceCandidate, select_candidate
from cogan.study.annotations import SliceKey

NOVEL_FEATURES, LABELLED_FEATURES = np.ones(4), np.zeros(4)
CANDIDATES = [
    SliceCandidate(SliceKey(name, "axial", 0), disagreement_area, foreground_area, features)
    for name, disagreement_area, foreground_area, features in [
        ("confident", 5, 300, NOVEL_FEATURES),
        ("uncertain", 90, 300, NOVEL_FEATURES),
        ("end", 10, 12, NOVEL_FEATURES),
        ("empty", 2, 0, NOVEL_FEATURES),
        ("uncertain but redundant", 99, 300, LABELLED_FEATURES),
    ]
]


@pytest.mark.parametrize("strategy", ["uncertain", "end", "empty"])
def test_select_candidate_follows_strategy_cycle(strategy):
    used_keys = {SliceKey("other", "axial", i) for i in range(STRATEGY_CYCLE.index(strategy))}
    assert select_candidate(CANDIDATES, used_keys, LABELLED_FEATURES[None]).case_name == strategy
