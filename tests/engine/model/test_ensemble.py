import pytest
import torch
from helpers import create_sampled_study

from cogan.methods.recipes import FAST_RECIPES
from cogan.model.ensemble import MemberSpec
from cogan.model.model import Model
from cogan.nets.architectures import ARCHITECTURES
from cogan.nets.config import NetworkConfig
from cogan.study.split import TrainingSplit
from cogan.training.builders import build_plan

# The paper's generator has all stages of the two large backbones.
CONFIGS = [
    NetworkConfig(name, encoder)
    for name, encoders in ARCHITECTURES.items()
    for encoder in encoders
    if name != "unet" or encoder not in ("resnet50", "densenet121")
]


@pytest.fixture(scope="module")
def split(phantoms, tmp_path_factory):
    return TrainingSplit.from_study(
        create_sampled_study(phantoms, tmp_path_factory.mktemp("data") / "study")
    )


@pytest.mark.parametrize("config", CONFIGS, ids=lambda c: f"{c.architecture}-{c.encoder}")
def test_freeze_keeps_the_logits_and_leaves_the_model_trainable(split, config):
    rng = torch.Generator().manual_seed(0)
    plan = build_plan(split, FAST_RECIPES["agan"])
    model = Model("supervised", [MemberSpec("G1", config)], plan, split.structures)
    for layer in model.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.running_mean.normal_(0, 0.1, generator=rng)
            layer.running_var.uniform_(0.5, 2, generator=rng)
    names, frozen = set(model.state_dict()), model.freeze()
    images = torch.rand(1, plan.input_channel_count, 32, 32, generator=rng)
    expected, actual = (m.generators[0].network(images) for m in (model, frozen))
    torch.testing.assert_close(actual, expected, atol=1e-4, rtol=1e-3)
    assert expected.requires_grad
    assert set(model.state_dict()) == names
    assert frozen.freeze() is frozen
