"""Encoders. Each returns a feature map per level, every level half the size of the one before."""

from collections.abc import Callable
from itertools import pairwise

from torch import Tensor, nn
from torch.nn import functional

from cogan.nets.backbones import Backbone
from cogan.nets.blocks import DenseBlock, build_conv_block, build_conv_stack
from cogan.nets.config import NetworkConfig, NetworkDimensions
from cogan.nets.memory_format import apply_memory_format

IMAGENET_MEAN, IMAGENET_STD = 0.449, 0.226
FROZEN_STAGE_COUNT = 3


def normalize_images(images: Tensor) -> Tensor:
    """Standardize `images`, whose values are about 0 to 1, with ImageNet's statistics."""
    return (images - IMAGENET_MEAN) / IMAGENET_STD


def normalize_and_unshuffle_pixels(images: Tensor, factor: int) -> Tensor:
    """Standardize `images`, and move each `factor` × `factor` block of pixels into channels."""
    return apply_memory_format(functional.pixel_unshuffle(normalize_images(images), factor))


class ConvEncoder(nn.Module):
    """Levels from `build_level(in_channels, out_channels)`, with max pooling between them."""

    def __init__(
        self, dimensions: NetworkDimensions, build_level: Callable[[int, int], nn.Module]
    ) -> None:
        super().__init__()
        self.widths, self._unshuffle_factor = dimensions.widths, dimensions.pixel_unshuffle_factor
        channel_counts = [dimensions.in_channels * self._unshuffle_factor**2, *dimensions.widths]
        self.levels = nn.ModuleList(build_level(*pair) for pair in pairwise(channel_counts))

    def forward(self, images: Tensor) -> list[Tensor]:
        feature_maps = [
            self.levels[0](normalize_and_unshuffle_pixels(images, self._unshuffle_factor))
        ]
        for level in self.levels[1:]:
            feature_maps.append(level(functional.max_pool2d(feature_maps[-1], 2)))
        return feature_maps


def build_plain_encoder(config: NetworkConfig, dimensions: NetworkDimensions) -> ConvEncoder:
    """Return an encoder with two convolutions at each level."""

    def build_level(in_channels: int, width: int) -> nn.Module:
        return build_conv_stack((in_channels, width, width), config.kernel_size)

    return ConvEncoder(dimensions, build_level)


def build_dense_encoder(
    config: NetworkConfig, dimensions: NetworkDimensions, growth_fraction: float = 1.0
) -> ConvEncoder:
    """Return an encoder with a dense block at each level but the first.

    A block's growth rate is `growth_fraction` of its level's width.
    """
    first_in_channels = dimensions.in_channels * dimensions.pixel_unshuffle_factor**2

    def build_level(in_channels: int, width: int) -> nn.Module:
        if (in_channels, width) == (first_in_channels, dimensions.widths[0]):
            # Dense concatenations at full resolution would cost more than all other levels.
            return build_conv_stack((in_channels, width, width))
        return DenseBlock(in_channels, width, growth_rate=round(growth_fraction * width))

    return ConvEncoder(dimensions, build_level)


class FrozenPretrainedEncoder(nn.Module):
    """Three frozen ImageNet stages, projected to the plan's widths. Deeper levels are trained."""

    def __init__(self, config: NetworkConfig, dimensions: NetworkDimensions) -> None:
        super().__init__()
        widths, self._unshuffle_factor = dimensions.widths, dimensions.pixel_unshuffle_factor
        self.backbone = Backbone(
            config.encoder, dimensions.in_channels, FROZEN_STAGE_COUNT, is_frozen=True
        )
        self.projections = nn.ModuleList(
            build_conv_block(in_channels, width, kernel_size=1)
            for in_channels, width in zip(self.backbone.widths, widths, strict=False)
        )
        # The backbone takes three downsampled channels. The stem takes all, at full resolution.
        self.stem = build_conv_block(dimensions.in_channels * self._unshuffle_factor**2, widths[0])
        self.deep_levels = nn.ModuleList(
            build_conv_stack((in_channels, width, width))
            for in_channels, width in pairwise(widths[2:])
        )

    def forward(self, images: Tensor) -> list[Tensor]:
        scale = (2 if self.backbone.has_strided_stem else 1) / self._unshuffle_factor
        resized = (
            images
            if scale == 1
            else functional.interpolate(images, scale_factor=scale, mode="bilinear")
        )
        stages = zip(self.projections, self.backbone(normalize_images(resized)), strict=True)
        feature_maps = [projection(features) for projection, features in stages]
        stem_features = self.stem(normalize_and_unshuffle_pixels(images, self._unshuffle_factor))
        feature_maps[0] = feature_maps[0] + stem_features
        for level in self.deep_levels:
            feature_maps.append(level(functional.max_pool2d(feature_maps[-1], 2)))
        return feature_maps


class FineTunedEncoder(nn.Module):
    """Trainable ImageNet stages. With a strided stem, the input is the finest feature map."""

    def __init__(self, name: str, in_channels: int) -> None:
        super().__init__()
        self.backbone = Backbone(name, in_channels, None, is_frozen=False)
        input_widths = [in_channels] if self.backbone.has_strided_stem else []
        self.widths = input_widths + self.backbone.widths
        # Unnormalized, VGG's large activations would dominate the decoder's concatenations.
        self.norms = nn.ModuleList(nn.BatchNorm2d(width) for width in self.backbone.widths)

    def forward(self, images: Tensor) -> list[Tensor]:
        inputs = normalize_and_unshuffle_pixels(images, 1)
        stages = zip(self.norms, self.backbone(inputs), strict=True)
        feature_maps = [norm(stage) for norm, stage in stages]
        return [inputs, *feature_maps] if self.backbone.has_strided_stem else feature_maps
