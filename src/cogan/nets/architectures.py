"""The registry of generator architectures. Its keys are stored in saved models."""

from collections.abc import Callable
from functools import partial

from cogan.errors import CoganError
from cogan.nets.backbones import BACKBONES
from cogan.nets.config import NetworkConfig, NetworkDimensions
from cogan.nets.encoders import FrozenPretrainedEncoder, build_dense_encoder, build_plain_encoder
from cogan.nets.generators import AdditiveUNet, Generator, SegNet, UNet
from cogan.nets.paper_generators import AganGenerator, DiffCoGanGenerator
from cogan.nets.resnet import ResNetEncoder

type GeneratorFactory = Callable[[NetworkConfig, NetworkDimensions], Generator]

# By architecture, and then by encoder.
ARCHITECTURES: dict[str, dict[str, GeneratorFactory]] = {
    "additive-unet": {
        "plain": partial(AdditiveUNet, build_encoder=build_plain_encoder),
        "dense": partial(
            AdditiveUNet, build_encoder=partial(build_dense_encoder, growth_fraction=0.5)
        ),
        "resnet18": partial(AdditiveUNet, build_encoder=ResNetEncoder),
    },
    "unet": {
        "plain": partial(UNet, build_encoder=build_plain_encoder),
        "dense": partial(UNet, build_encoder=build_dense_encoder),
        **dict.fromkeys(BACKBONES, partial(UNet, build_encoder=FrozenPretrainedEncoder)),
    },
    "segnet": {"plain": SegNet},
    "paper-diff-cogan": dict.fromkeys(("dense", *BACKBONES), DiffCoGanGenerator),
    "paper-agan": {"plain": AganGenerator},
    "paper-unet": {"plain": partial(AganGenerator, batch_norm=False)},
    "paper-segnet": {"plain": partial(SegNet, follows_paper=True)},
}


def build_generator(config: NetworkConfig, dimensions: NetworkDimensions) -> Generator:
    """Return an uninitialized generator, or raise `CoganError` if `config` is not registered."""
    if config.architecture not in ARCHITECTURES:
        raise CoganError(
            f"architecture must be one of {', '.join(ARCHITECTURES)}, got {config.architecture!r}."
        )
    factories = ARCHITECTURES[config.architecture]
    if config.encoder not in factories:
        raise CoganError(
            f"encoder must be one of {', '.join(factories)} for architecture "
            f"{config.architecture!r}, got {config.encoder!r}."
        )
    return factories[config.encoder](config, dimensions)
