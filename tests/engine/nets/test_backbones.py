import numpy as np
import pytest
import torch
from helpers import generate_encoder_weights
from torch import nn

from cogan.nets.backbones import Backbone
from cogan.nets.imagenet import ENCODER_WEIGHTS


def test_vgg16_backbone_computes_the_features_of_torchvision():
    from torchvision.models import vgg

    reference = vgg.make_layers(vgg.cfgs["D"])[:-1]
    backbone = Backbone("vgg16", 3, None, is_frozen=True)
    backbone.load_state_dict(reference.state_dict())
    image = torch.rand(1, 3, 16, 16)
    assert torch.allclose(backbone(image)[-1], reference(image), atol=1e-6)


@pytest.mark.parametrize("name", ["resnet50", "densenet121"])
def test_frozen_backbone_keeps_its_weights_and_batch_statistics(name):
    generated = generate_encoder_weights(name, stage_count=None)
    weights = {key: generated[key] for key in ENCODER_WEIGHTS[name].select_tensor_names(generated)}
    backbone = Backbone(name, 1, 3, is_frozen=True)
    backbone.load_imagenet_weights(weights)
    nn.Sequential(backbone).train()(torch.rand(2, 1, 32, 32))
    prefix = "features." * (name == "densenet121")
    for key, values in backbone.state_dict().items():
        assert np.array_equal(values, weights.get(prefix + key, 0)), key
