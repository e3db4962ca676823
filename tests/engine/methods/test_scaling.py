import pytest
import torch

from cogan.inference.segmentation import segment_scan
from cogan.methods.recipes import FAST_RECIPES
from cogan.methods.scaling import scale_recipe_to_compute_budget
from cogan.model.serialization import load_model
from cogan.tasks import finish
from cogan.training.loop import train
from cogan.training.settings import Settings


def scale_recipe(device_name, minutes, name="diff-cogan"):
    return scale_recipe_to_compute_budget(FAST_RECIPES[name], torch.device(device_name), minutes)


@pytest.mark.parametrize(
    ("device_name", "minutes", "is_enlarged"),
    [("cpu", 0.05, False), ("cpu", 60, True), ("cuda", 0.5, False), ("cuda", 5, True)],
)
def test_scale_recipe_enlarges_the_model_on_a_long_budget(device_name, minutes, is_enlarged):
    recipe, agan = (scale_recipe(device_name, minutes, name) for name in ("diff-cogan", "agan"))
    assert (len(recipe.generators), recipe.target_cell_count > 13) == (2 + is_enlarged, is_enlarged)
    assert (list(agan.generators), agan.widths[0] > 16) == (["G1", "G2"], is_enlarged)


def test_scale_recipe_halves_the_batch_size_on_a_short_cpu_budget():
    assert [scale_recipe("cpu", minutes).labelled_batch_size for minutes in (0.001, 30)] == [4, 8]


@pytest.mark.slow
def test_enlarged_recipe_trains_three_members_and_shows_g1_and_g2(study, imagenet):
    run = finish(train(study, Settings(minutes=60, steps=4)))
    case = study.training_cases[0]
    run.write_prediction(
        case.name, segment_scan(load_model(run.model_directory), study.read_scan(case))
    )
    assert list(run.read_prediction(case.name, "axial").generator_masks) == ["G1", "G2"]
    assert len(load_model(run.model_directory).generators) == 3
    assert "EXTRA" not in run.read_record().curve[0].metrics


def test_scale_recipe_omits_pseudo_labels_only_from_a_very_short_new_training():
    recipe, device = FAST_RECIPES["diff-cogan"], torch.device("cpu")
    recipes = [scale_recipe_to_compute_budget(recipe, device, 0.001, w) for w in (False, True)]
    assert [scaled.uses_unlabelled_slices for scaled in recipes] == [False, True]
