import shutil
from types import SimpleNamespace

import numpy as np
import pytest
from helpers import create_sampled_study

from cogan.assist import queue as queue_module
from cogan.assist.queue import SliceQueue
from cogan.errors import CoganError
from cogan.io.layouts import find_dataset
from cogan.study.create import Setup, create_study
from cogan.study.scan_cache import ScanCache
from cogan.tasks import Problem, finish


@pytest.fixture
def movable_study(phantoms, tmp_path):
    return create_sampled_study(shutil.copytree(phantoms, tmp_path / "data"), tmp_path / "study")


def drain_queue(queue):
    keys, events = [], []
    while not finish(queue.prefetch_slices(), events.append):
        keys.append(queue.pop_slice()[0])
    return keys, [event for event in events if isinstance(event, Problem)]


def test_prefetch_slices_reports_outage_once_and_offers_every_slice_afterwards(
    movable_study, tmp_path
):
    study = movable_study
    queue = SliceQueue(study, ScanCache(study))
    moved_directory = study.dataset.root.rename(tmp_path / "moved")
    keys, problems = drain_queue(queue)
    assert (keys, len(problems)) == ([], 1)
    assert drain_queue(queue) == ([], [])

    moved_directory.rename(study.dataset.root)
    keys, problems = drain_queue(queue)
    all_keys = {key for case in study.training_cases for key in study.list_slice_keys(case)}
    assert sorted(keys) == sorted(all_keys - study.read_plane_labels().keys())
    assert not problems and not queue.unreadable_cases


def test_prefetch_slices_retries_unreadable_case_after_interval(
    movable_study, tmp_path, monkeypatch
):
    study = movable_study
    queue, case = SliceQueue(study, ScanCache(study)), study.training_cases[0]
    image_path = study.dataset.root / case.files[0]
    moved_path = image_path.rename(tmp_path / "moved")
    finish(queue.prefetch_slices(prefetch_count=15))
    assert queue.unreadable_cases.keys() == {case.name}

    moved_path.rename(image_path)
    monkeypatch.setattr(queue_module, "RETRY_INTERVAL_SECONDS", -1)
    finish(queue.prefetch_slices(prefetch_count=16))
    assert [key.case_name for key, _ in iter(queue.pop_slice, None)][-1] == case.name


def test_prefetch_slices_covers_cases_and_positions_before_there_is_a_model(phantoms, tmp_path):
    dataset = finish(find_dataset(phantoms))
    study = finish(create_study(tmp_path, dataset, Setup(mask_use="reference")))
    study.set(held_out=["synthetic_01"])
    keys, _ = drain_queue(SliceQueue(study, ScanCache(study)))
    assert len({key.case_name for key in keys[:5]}) == 5
    assert len({key.slice_index for key in keys[:10]}) >= 8
    assert len(set(keys)) == len(keys) == 50


def test_find_label_issues_requires_model(study):
    queue = SliceQueue(study, ScanCache(study))
    assert not queue.has_model
    with pytest.raises(CoganError, match="no model yet"):
        finish(queue.find_label_issues())


def test_prefetch_slices_follows_first_label_with_a_structure(phantoms, tmp_path):
    dataset = finish(find_dataset(phantoms))
    study = finish(create_study(tmp_path, dataset, Setup(mask_use="reference")))
    queue, case = SliceQueue(study, ScanCache(study)), study.training_cases[0]
    finish(queue.prefetch_slices())
    study.labels.confirm({study.get_slice_key(case, 7): np.ones(study.get_shape(case)[1:], "u1")})
    finish(queue.prefetch_slices())
    assert [key.slice_index for key, _ in iter(queue.pop_slice, None)] == [7, 7, 7]


def test_refresh_proposals_prepares_adjacent_slice(study):
    queue, key = (
        SliceQueue(study, ScanCache(study)),
        study.get_slice_key(study.training_cases[0], 4),
    )
    queue.assistant = SimpleNamespace(propose_mask=lambda scan, index: np.full((2, 2), index))
    queue.set_adjacent_keys([key])
    assert queue.get_adjacent_proposal(key) is None
    queue.refresh_proposals()
    assert (queue.get_adjacent_proposal(key) == 4).all()
