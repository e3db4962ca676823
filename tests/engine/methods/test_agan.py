import numpy as np
import torch
from helpers import build_test_method, flatten_parameters

from cogan.study.run_record import get_score_key


def test_train_step_updates_only_the_selected_generator(study):
    method, active_indices = build_test_method(study, "agan"), set()
    for _ in range(12):
        before = [flatten_parameters(member) for member in method.generators]
        active_index = method.selector.active_index
        method.train_step(1.0, True)
        after = [flatten_parameters(member) for member in method.generators]
        assert list(map(torch.equal, before, after, strict=True)) == [
            active_index != 0,
            active_index != 1,
        ]
        active_indices.add(active_index)
    assert active_indices == {0, 1}


def test_paper_round_scores_both_generators_and_selects_the_lower_score(study):
    changes = {"widths": (2,) * 5, "paper_image_sizes": (32,)}
    method = build_test_method(study, "agan", recipe="paper", **changes)
    idle_parameters = flatten_parameters(method.generators[1])
    for _ in range(4):
        method.train_step(1.0, True)
    assert torch.equal(flatten_parameters(method.generators[1]), idle_parameters)
    scores = [method.step_metrics[get_score_key(name)] for name in ("G1", "G2")]
    assert method.selector.active_index == np.argmin(scores)
