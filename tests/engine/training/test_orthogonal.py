import threading
from dataclasses import replace

import numpy as np
import pytest
from helpers import create_isotropic_study, read_weight_bytes

from cogan.evaluation.metrics import compute_dice
from cogan.inference.probabilities import predict_foreground_maps
from cogan.inference.segmentation import segment_scan
from cogan.io.phantoms import write_phantoms
from cogan.io.scan import read_scan
from cogan.model.serialization import load_model
from cogan.study.split import TrainingSplit
from cogan.tasks import finish
from cogan.training import orthogonal
from cogan.training.loop import resume, train
from cogan.training.preparation import prepare_training
from cogan.training.segmented_cases import segment_cached_case
from cogan.training.settings import Settings

SETTINGS = Settings("agan", minutes=60, steps=10)  # the minutes select the recipe


@pytest.fixture(autouse=True)
def allow_short_budgets(monkeypatch):
    monkeypatch.setattr(orthogonal, "MIN_STEP_COUNT", 1)


@pytest.mark.slow
def test_orthogonal_members_are_trained_saved_used_and_trained_further(tmp_path):
    study = create_isotropic_study(tmp_path)
    run = finish(train(study, replace(SETTINGS, steps=280)))
    model, case = load_model(run.model_directory), study.cases[min(study.held_out_case_names)]
    scan, ground_truth = study.read_scan(case), study.read_ground_truth(case).values
    assert (len(model.orthogonal_members), run.read_record().elapsed.step_count) == (2, 280)
    assert compute_dice(segment_scan(model, scan).mask > 0, ground_truth > 0) > 0.8

    thick_directory = write_phantoms(tmp_path / "thick", 1, (24, 20, 6), (2, 2, 6))
    scans = scan, read_scan(thick_directory / "imagesTr" / "synthetic_01.nii.gz")
    thin_maps, thick_maps = (predict_foreground_maps(model, item, [1]) for item in scans)
    model.set_members(model.generators)
    in_plane_maps = [predict_foreground_maps(model, item, [1]) for item in scans]
    assert list(map(np.array_equal, thin_maps, in_plane_maps[0], strict=True)) == [
        True,
        True,
        False,
    ]
    assert np.array_equal(thick_maps, in_plane_maps[1])

    continued_run = finish(train(study, Settings(minutes=0.1, steps=60), start_from=run))
    assert len(load_model(continued_run.model_directory).orthogonal_members) == 2


@pytest.mark.slow
def test_stop_in_the_orthogonal_phase_saves_the_generators_and_resumes(tmp_path, monkeypatch):
    monkeypatch.setattr(orthogonal, "MIN_TRAINING_DICE", 0)
    study, settings = create_isotropic_study(tmp_path), replace(SETTINGS, steps=100)
    expected = read_weight_bytes(finish(train(study, settings)))
    stop, run_iteration = threading.Event(), orthogonal.OrthogonalPlanePhase.run_iteration
    with monkeypatch.context() as patch:
        patch.setattr(
            orthogonal.OrthogonalPlanePhase,
            "run_iteration",
            lambda *arguments: stop.set() or run_iteration(*arguments),
        )
        run = finish(train(study, settings, stop=stop))
    assert run.is_resumable
    assert not load_model(run.model_directory).orthogonal_members
    finish(resume(study, run))
    assert load_model(run.model_directory).orthogonal_members
    assert read_weight_bytes(run) == expected


def test_orthogonal_members_with_a_low_training_dice_are_discarded(tmp_path, monkeypatch):
    monkeypatch.setattr(orthogonal, "MIN_TRAINING_DICE", 1)
    events, settings = [], replace(SETTINGS, steps=100)
    run = finish(train(create_isotropic_study(tmp_path), settings), events.append)
    assert orthogonal.STAGE in {event.stage for event in events}
    assert not load_model(run.model_directory).orthogonal_members


def test_training_finishes_early_if_all_pseudo_labels_are_empty(tmp_path, monkeypatch):
    def segment_background(*arguments):
        segmented = segment_cached_case(*arguments)
        return replace(segmented, mask=0 * segmented.mask)

    monkeypatch.setattr(orthogonal, "segment_cached_case", segment_background)
    run = finish(train(create_isotropic_study(tmp_path), SETTINGS))
    assert (run.read_record().elapsed.step_count, run.is_resumable) == (6, False)


@pytest.mark.parametrize(
    ("spacing", "changes", "expected_fraction"),
    [
        ((2, 2, 2), {}, 0.45),
        ((2, 2, 5), {}, 0),
        ((2, 2, 2), {"minutes": 0.1}, 0),
        ((2, 2, 2), {"method": "unet"}, 0),
        ((2, 2, 2), {"unlabelled": 5}, 0),
    ],
    ids=["supported", "thick slices", "short budget", "supervised", "few unlabelled slices"],
)
def test_prepare_training_budgets_orthogonal_planes_only_where_they_help(
    tmp_path, spacing, changes, expected_fraction
):
    split = TrainingSplit.from_study(create_isotropic_study(tmp_path, spacing))
    training = finish(prepare_training(split, replace(SETTINGS, **changes)))
    assert training.schedule.orthogonal_fraction == expected_fraction
