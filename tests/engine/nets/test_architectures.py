import pytest
import torch
from torch import nn

from cogan.errors import CoganError
from cogan.methods.recipes import FAST_RECIPES, PAPER_RECIPES
from cogan.nets.architectures import build_generator
from cogan.nets.config import PRETRAINED_ENCODER_TITLES, NetworkConfig, NetworkDimensions

WIDTHS_BY_CONFIG = {
    config: (4,) * len(recipe.widths)
    for recipe in [*FAST_RECIPES.values(), *PAPER_RECIPES.values()]
    for encoder in PRETRAINED_ENCODER_TITLES
    for config in recipe.with_encoder(encoder).generators.values()
}


def count_layers(network, layer_type):
    return sum(isinstance(layer, layer_type) for layer in network.modules())


def build_paper_generators(method_name):
    return [
        build_generator(config, NetworkDimensions(1, 2, WIDTHS_BY_CONFIG[config]))
        for config in PAPER_RECIPES[method_name].generators.values()
    ]


@pytest.mark.parametrize("config", WIDTHS_BY_CONFIG, ids=str)
def test_build_generator_maps_channels_to_classes_and_uses_every_parameter(config):
    for factor in (1,) if config.architecture.startswith("paper-") else (1, 2):
        dimensions = NetworkDimensions(6, 5, WIDTHS_BY_CONFIG[config], factor)
        generator = build_generator(config, dimensions)
        logits = generator(torch.rand(2, 6, 32, 64))
        assert logits.shape == (2, 5, 32, 64)
        logits.sum().backward()  # DistributedDataParallel rejects an unused parameter
        assert all(p.grad is not None for p in generator.parameters() if p.requires_grad)


@pytest.mark.parametrize(
    ("config", "expected_message"),
    [
        (NetworkConfig("vnet"), "architecture must be one of .*unet, .* got 'vnet'"),
        (NetworkConfig("unet", "vgg19"), "encoder must be one of plain, .* got 'vgg19'"),
        (NetworkConfig("segnet", "vgg16"), "for architecture 'segnet', got 'vgg16'"),
    ],
)
def test_build_generator_rejects_an_unregistered_config(config, expected_message):
    with pytest.raises(CoganError, match=expected_message):
        build_generator(config, NetworkDimensions(1, 2, (4, 4)))


def test_rotated_generator_rotates_its_input_and_its_output():
    plain, rotated = (
        build_generator(NetworkConfig("unet", is_rotated=flag), NetworkDimensions(1, 2, (4, 4)))
        for flag in (False, True)
    )
    rotated.load_state_dict(plain.state_dict())
    image = torch.rand(1, 1, 8, 12)
    expected = plain.eval()(image.rot90(2, (2, 3))).rot90(2, (2, 3))
    assert torch.allclose(rotated.eval()(image), expected, atol=1e-6)


def test_diff_cogan_generators_have_the_layers_of_their_paper():
    first, second = build_paper_generators("diff-cogan")
    assert (len(first.encoder.levels), count_layers(second.encoder, nn.Conv2d)) == (4, 13)
    assert [len(generator.decoder_blocks) for generator in (first, second)] == [3, 4]
    assert [count_layers(g.output_blocks, nn.Conv2d) + 1 for g in (first, second)] == [3, 2]
    logits = first.eval()(torch.rand(1, 1, 16, 16))
    assert torch.allclose(logits.softmax(1)[:, 1], logits[:, 1].sigmoid())


def test_agan_generators_have_the_layers_of_their_paper():
    kernel_sizes = [
        {layer[0].kernel_size for block in generator.encoder_blocks for layer in block}
        for generator in build_paper_generators("agan")
    ]
    assert kernel_sizes == [{(3, 3)}, {(5, 5)}]
    baselines = [build_paper_generators(name)[0] for name in ("gan", "unet")]
    assert [count_layers(generator, nn.BatchNorm2d) for generator in baselines] == [26, 0]
