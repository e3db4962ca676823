from dataclasses import replace

import numpy as np
import pytest
import torch

from cogan.inference.probabilities import predict_probabilities
from cogan.io.grid import Grid
from cogan.io.structures import Structure
from cogan.methods.recipes import FAST_RECIPES
from cogan.model.ensemble import MemberSpec
from cogan.model.model import Model
from cogan.model.preprocessing import convert_to_inputs
from cogan.model.schemas import MEMBER_SCHEMA
from cogan.nets.config import NetworkConfig
from cogan.study.split import TrainingSplit
from cogan.training.builders import build_plan

SHAPE = 48, 123, 101
GRID = Grid(SHAPE[::-1], np.eye(4))


class ThresholdNetwork(torch.nn.Module):
    """Gives `probability` to the pixels above `threshold`, and counts the pixels of its inputs."""

    def __init__(self, threshold, probability):
        super().__init__()
        self.head, self.pixel_count = torch.nn.Conv2d(1, 1, 1), 0
        self.threshold, self.probability = threshold, probability

    def forward(self, images):
        self.pixel_count += images.numel()
        foreground = torch.where(images > self.threshold, self.probability, 0.001)
        return torch.cat([1 - foreground, foreground], 1).log()


@pytest.fixture
def plan(study):
    plan = build_plan(TrainingSplit.from_study(study), FAST_RECIPES["agan"])
    return replace(plan, pixel_size=2.0, pixel_unshuffle_factor=1, neighbor_spacing_mm=None)


def predict_mask(plan, volume, localizer_probability=0.9, **spec_fields):
    """Return the ensemble's mask, and the fraction of `volume` that G2 received."""
    specs = [MemberSpec(name, NetworkConfig("unet"), 0.5) for name in ("G1", "G2")]
    specs[0] = replace(specs[0], **{"is_localizer": True} | spec_fields)
    model = Model("supervised", specs, plan, [Structure(1, "lesion")]).freeze()
    threshold = convert_to_inputs(np.zeros((1, 1, 1, 1, 1), np.float16), plan).item()
    for member, probability in zip(model.generators, (localizer_probability, 0.99), strict=True):
        member.network = ThresholdNetwork(threshold, probability)
    batches = predict_probabilities(model, np.float16(volume[:, None]), GRID, "axial")
    mask = torch.cat([batch.ensemble[:, 1] > 0.5 for batch in batches]).numpy()
    return mask, model.generators[1].network.pixel_count / volume.size


def test_localization_skips_the_background_and_keeps_every_component(plan):
    rng = np.random.default_rng(0)
    corners = [(0, 0, 0), (44, 120, 98), *rng.integers((44, 120, 98), size=(6, 3))]
    for pair in np.reshape(corners, (-1, 2, 3)):
        volume = np.zeros(SHAPE, bool)
        for z, y, x in pair:
            volume[z : z + 4, y : y + 3, x : x + 3] = True
        mask, fraction = predict_mask(plan, volume)
        np.testing.assert_array_equal(mask, volume)
        assert fraction < 0.6


@pytest.mark.parametrize(
    "options", [{"localizer_probability": 0.03}, {"is_localizer": False}, {"weight": 0.1}]
)
def test_localization_skips_nothing_without_a_reliable_localizer(plan, options):
    volume = np.zeros(SHAPE, bool)
    volume[20:24, 50:60, 50:60] = True
    mask, fraction = predict_mask(plan, volume, **options)
    np.testing.assert_array_equal(mask, volume)
    assert fraction >= 1


def test_a_member_of_a_released_format_is_no_localizer():
    assert not MEMBER_SCHEMA.load({"name": "G1", "network": {"architecture": "unet"}}).is_localizer
