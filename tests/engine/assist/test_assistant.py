import numpy as np
import pytest
from helpers import run_and_collect_problems, serve_bytes

from cogan.assist.assistant import Assistant
from cogan.evaluation.metrics import compute_dice
from cogan.tasks import finish

pytestmark = pytest.mark.slow


def test_assistant_learns_proposes_suggests_and_reloads_its_model(study):
    assistant, case = Assistant(study), study.cases[min(study.held_out_case_names)]
    scan, labels, steps = study.read_scan(case), study.read_plane_labels(), iter(range(70))
    assert assistant.propose_mask(scan, 5) is None
    assert finish(assistant.reload_labels())
    assistant.train(600, lambda: next(steps, None) is not None)
    assert (
        compute_dice(assistant.propose_mask(scan, 5), study.read_ground_truth(case).values[5]) > 0.8
    )

    training_keys = {key for case in study.training_cases for key in study.list_slice_keys(case)}
    suggested_keys = []
    for _ in training_keys - labels.keys():
        suggested_keys.append(assistant.suggest_slice(suggested_keys))
    assert set(suggested_keys) == training_keys - labels.keys() != set()
    assert assistant.suggest_slice(suggested_keys) is None
    assert (study.read_plane_labels(), study.list_plane_drafts()) == (labels, [])

    assistant.save()
    reloaded = Assistant(study)
    finish(reloaded.reload_labels())
    assert np.array_equal(reloaded.propose_mask(scan, 5), assistant.propose_mask(scan, 5))


def test_reload_labels_reports_missing_weights_and_continues(study, set_hub_endpoint):
    with serve_bytes(b"") as (url, _):
        set_hub_endpoint(url)
    assistant = Assistant(study)
    has_changed, problems = run_and_collect_problems(assistant.reload_labels())
    assert has_changed and assistant.needs_training
    assert "ImageNet weights could not be downloaded" in problems[0]
