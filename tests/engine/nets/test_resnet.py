import pytest
import torch
from helpers import generate_encoder_weights
from torch.nn import functional

from cogan.nets.backbones import Backbone
from cogan.nets.config import NetworkConfig, NetworkDimensions
from cogan.nets.encoders import normalize_images
from cogan.nets.resnet import ResNetEncoder


@pytest.mark.parametrize("factor", [1, 2])
def test_resnet_encoder_starts_with_the_layers_of_torchvision_on_a_gray_image(factor):
    weights = generate_encoder_weights("resnet18", stage_count=None)
    reference = Backbone("resnet18", 1, None, is_frozen=True).eval()
    reference.load_imagenet_weights(weights)
    encoder = ResNetEncoder(NetworkConfig(""), NetworkDimensions(2, 2, (), factor)).eval()
    encoder.load_imagenet_weights(weights, torch.tensor([0.25, 0.75]))
    images = torch.rand(1, 2, 32, 32)
    gray = normalize_images(0.25 * images[:, :1] + 0.75 * images[:, 1:])
    expected = reference(functional.interpolate(gray, scale_factor=2 / factor, mode="bilinear"))[0]
    stem, *_, deepest = encoder(images)
    assert torch.allclose(stem[..., 2:-2, 2:-2], expected[..., 2:-2, 2:-2], atol=1e-4)
    expected = reference.layer3(reference.layer2(reference.layer1(functional.max_pool2d(stem, 2))))
    assert torch.allclose(deepest, expected, atol=1e-4)
