import shutil
import threading
from dataclasses import replace

import numpy as np
import pytest
import torch
from helpers import (
    SMALL_PAPER_RECIPE_CHANGES,
    create_sampled_study,
    draw_disc,
    flatten_parameters,
    read_weight_bytes,
    run_and_collect_problems,
    save_volume,
)

from cogan.errors import CoganError
from cogan.evaluation.metrics import compute_dice
from cogan.inference.probabilities import predict_foreground_maps
from cogan.inference.segmentation import segment_scan, segment_slice_by_generator
from cogan.io.layouts import find_dataset
from cogan.methods.base import TrainingMethod
from cogan.methods.recipes import PAPER_RECIPES
from cogan.model.serialization import load_model
from cogan.study.annotations import SliceKey
from cogan.study.create import Setup, create_study
from cogan.study.runs import list_runs
from cogan.study.split import TrainingSplit
from cogan.tasks import finish
from cogan.training import self_training
from cogan.training.loop import resume, train
from cogan.training.settings import Settings


def compute_held_out_dice(study, run):
    model = load_model(run.model_directory)
    dices = [
        compute_dice(
            segment_scan(model, study.read_scan(case)).mask == 1,
            study.read_ground_truth(case).values == 1,
        )
        for case in map(study.cases.get, study.held_out_case_names)
    ]
    return np.mean(dices)


def train_until_stopped(study, settings, step_count):
    stop, remaining_steps = threading.Event(), iter(range(step_count - 1, -1, -1))

    def count_step(_):
        if not next(remaining_steps, 0):
            stop.set()

    return finish(train(study, settings, stop=stop, on_step=count_step))


@pytest.mark.slow
def test_train_agan_generalizes_to_held_out_patients(trained):
    assert compute_held_out_dice(trained, list_runs(trained)[0]) > 0.8


@pytest.mark.slow
def test_train_diff_cogan_generalizes_to_held_out_patients(study, imagenet):
    assert compute_held_out_dice(study, finish(train(study, Settings(steps=40)))) > 0.8


@pytest.mark.slow
@pytest.mark.parametrize(
    ("method_name", "iteration_count"),
    [("agan", 5), ("agan", 8), ("diff-cogan", 12)],
    ids=["supervised", "segmenting", "pseudo-labelled"],
)
def test_train_with_steps_and_a_seed_repeats_exactly_across_a_stop(
    study, imagenet, monkeypatch, method_name, iteration_count
):
    monkeypatch.setattr(
        self_training, "find_unreliable_structures", lambda cases: np.zeros((len(cases), 1), bool)
    )
    monkeypatch.setattr("cogan.training.pseudo_labels.MIN_SLICE_COUNT", 1)
    settings = Settings(method_name, steps=12, seed=3)
    expected = read_weight_bytes(finish(train(study, settings)))
    torch.manual_seed(1)  # as another plugin might
    run = train_until_stopped(study, settings, iteration_count)
    assert run.is_resumable
    assert load_model(run.model_directory).method_name == method_name
    finish(resume(study, run))
    assert (run.is_resumable, run.read_record().elapsed.step_count) == (False, 12)
    assert read_weight_bytes(run) == expected
    assert read_weight_bytes(finish(train(study, replace(settings, seed=4)))) != expected


def test_train_is_independent_of_held_out_patients_and_drafts(phantoms, tmp_path):
    study = create_sampled_study(shutil.copytree(phantoms, tmp_path / "data"), tmp_path / "study")
    expected = read_weight_bytes(finish(train(study, Settings("agan", steps=8))))
    shutil.rmtree(study.cache_directory)
    shutil.rmtree(tmp_path / "data" / "labelsTr")
    for name in study.held_out_case_names:
        study.get_verified_source(study.cases[name]).path.unlink()
    keys = study.list_slice_keys(study.training_cases[0])
    study.labels.save_drafts(dict.fromkeys(keys, np.ones((48, 40), np.uint8)))
    run, problems = run_and_collect_problems(train(study, Settings("agan", steps=8)))
    assert (read_weight_bytes(run), problems) == (expected, [])


def test_train_is_independent_of_the_labels_that_its_split_holds_out(study):
    labels, settings = study.read_training_labels(), Settings("agan", steps=8)
    split = TrainingSplit.from_study(study).with_labels(labels[::2])
    run = finish(train(study, settings, split=split))
    assert run.read_record().label_ids.keys() == {label.key for label in labels[::2]}
    study.labels.confirm({label.key: np.ones((48, 40), np.uint8) for label in labels[1::2]})
    assert read_weight_bytes(finish(train(study, settings, split=split))) == read_weight_bytes(run)


def test_train_with_too_few_labels_names_the_cause_and_the_remedy(phantoms, tmp_path):
    dataset = finish(find_dataset(phantoms))
    study = finish(create_study(tmp_path, dataset, Setup(mask_use="reference")))
    with pytest.raises(CoganError, match=r"Too few labels: 0 .* Confirm at least 2"):
        finish(train(study))


def test_train_that_fails_leaves_earlier_runs_unchanged(study, monkeypatch):
    expected = read_weight_bytes(finish(train(study, Settings("agan", steps=2))))
    monkeypatch.setattr(TrainingMethod, "train_step", lambda *_: torch.ones(2) @ torch.ones(3))
    with pytest.raises(RuntimeError):
        finish(train(study, Settings("agan", steps=5)))
    assert [read_weight_bytes(run) for run in list_runs(study)] == [expected]


def test_train_halves_the_batch_size_when_out_of_memory(study, monkeypatch):
    train_step, batch_sizes = TrainingMethod.train_step, []

    def fail_first_step(method, *arguments):
        batch_sizes.append(method.recipe.labelled_batch_size)
        if len(batch_sizes) == 1:
            torch.empty(2**60, dtype=torch.uint8)
        train_step(method, *arguments)

    monkeypatch.setattr(TrainingMethod, "train_step", fail_first_step)
    _, problems = run_and_collect_problems(train(study, Settings("agan", steps=3)))
    assert batch_sizes[1:] == [batch_sizes[0] // 2] * 2
    assert "smaller batches" in problems[0]


@pytest.mark.slow
def test_train_with_start_from_continues_the_earlier_model(trained):
    run = finish(train(trained, Settings(steps=10), start_from=list_runs(trained)[0]))
    assert (run.id, run.read_record().method_title) == (2, "AGAN")
    assert compute_held_out_dice(trained, run) > 0.75


def test_train_with_initialization_takes_the_generator_of_the_same_name(study):
    recipe = replace(PAPER_RECIPES["supervised"], **SMALL_PAPER_RECIPE_CHANGES)
    settings = Settings("supervised", recipe="paper", schedule=0.02)
    first_run = finish(train(study, settings, recipe=recipe))
    changes = {"generators": {"G2": recipe.generators["G2"]}, "learning_rate": 0}
    recipe = replace(PAPER_RECIPES["semi-gan-g2"], **SMALL_PAPER_RECIPE_CHANGES | changes)
    settings = Settings("semi-gan-g2", recipe="paper", schedule=0.01, unlabelled=5)
    run = finish(train(study, settings, initialization=first_run, recipe=recipe))
    first_model, model = (load_model(item.model_directory) for item in (first_run, run))
    assert torch.equal(flatten_parameters(model), flatten_parameters(first_model.generators[1]))
    record, scan = run.read_record(), study.read_scan(study.training_cases[0])
    assert (record.elapsed.step_count, record.unlabelled_slice_count) == (3, 5)
    assert record.curve[0].metrics.keys() == {"G2", "Discriminator"}
    assert segment_scan(model, scan).mask.shape == scan.shape
    assert len(predict_foreground_maps(model, scan, [1])) == 3
    assert len(segment_slice_by_generator(model, scan, 0)) == 1


def test_train_on_nan_extreme_and_constant_images_stays_finite(tmp_path):
    mask = np.dstack([draw_disc((24, 24), (12, 12), 5)] * 3)
    extreme = np.stack([mask * 50.0, np.ones(mask.shape)], -1).astype(np.float32)
    extreme[0, :2, 0, 0] = np.nan, 1e30
    for name, image in (("extreme.nii", extreme), ("constant.nii", np.ones_like(extreme))):
        save_volume(tmp_path / "data" / "images" / name, image)
        save_volume(tmp_path / "data" / "masks" / name, mask)
    study = finish(create_study(tmp_path / "study", finish(find_dataset(tmp_path / "data"))))
    run = finish(train(study, Settings("agan", steps=6)))
    assert np.isfinite([point.metrics["G1"] for point in run.read_record().curve]).all()


@pytest.mark.slow
def test_train_learns_an_added_structure_from_three_slices_beside_partial_labels(study):
    study.add_structure("bone")
    for label in [label for label in study.read_training_labels() if label.is_empty][:3]:
        pixels = study.read_scan(study.cases[label.key.case_name]).pixels[0, label.key.slice_index]
        study.labels.confirm({label.key: np.uint8(pixels > 300) * 2})
    run = finish(train(study, Settings("unet", steps=150)))
    scan = study.read_scan(study.cases[min(study.held_out_case_names)])
    mask = segment_scan(load_model(run.model_directory), scan).mask
    assert compute_held_out_dice(study, run) > 0.75
    assert compute_dice(mask == 2, scan.pixels[0] > 300) > 0.75


def test_train_uses_labels_of_every_plane_and_predicts_in_the_most_labelled(study):
    case = study.training_cases[0]
    mask = study.dataset.read_mask(case, study.structures, "coronal")[24]
    study.labels.confirm({SliceKey(case.name, "coronal", 24): mask})
    run = finish(train(study, Settings("agan", steps=2)))
    assert run.read_record().label_ids.keys() == study.labels.read_labels().keys()
    assert len(run.read_record().label_ids) == 25
    assert load_model(run.model_directory).plan.planes == ("axial",)
