"""Layers and weight initialization that the networks share."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn

LEAKY_RELU_SLOPE = 0.2
DROPOUT_PROBABILITY = 0.2


def build_conv_block(
    in_channels: int, out_channels: int, kernel_size: int = 3, stride: int = 1, leaky: bool = False
) -> nn.Sequential:
    """Return a convolution, batch normalization, and a ReLU or (if `leaky`) a leaky ReLU."""
    return nn.Sequential(
        nn.Conv2d(in_channels, out_channels, kernel_size, stride, kernel_size // 2, bias=False),
        nn.BatchNorm2d(out_channels),
        nn.LeakyReLU(LEAKY_RELU_SLOPE, inplace=True) if leaky else nn.ReLU(inplace=True),
    )


def build_conv_stack(
    channel_counts: Sequence[int], kernel_size: int = 3, batch_norm: bool = True
) -> nn.Sequential:
    """Return a convolution block from each of `channel_counts` to the next."""

    def build_block(in_channels: int, out_channels: int) -> nn.Sequential:
        if batch_norm:
            return build_conv_block(in_channels, out_channels, kernel_size)
        convolution = nn.Conv2d(in_channels, out_channels, kernel_size, padding=kernel_size // 2)
        return nn.Sequential(convolution, nn.ReLU(inplace=True))

    return nn.Sequential(*(build_block(*channels) for channels in pairwise(channel_counts)))


class DenseBlock(nn.Module):
    """`layer_count` densely connected convolutions, fused to `out_channels` by a 1 × 1 one.

    Each adds `growth_rate` channels, by default `out_channels`.
    """

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        layer_count: int = 2,
        leaky: bool = False,
        growth_rate: int | None = None,
    ) -> None:
        super().__init__()
        growth_rate = growth_rate or out_channels
        self.layers = nn.ModuleList(
            build_conv_block(in_channels + index * growth_rate, growth_rate, leaky=leaky)
            for index in range(layer_count)
        )
        total_channels = in_channels + layer_count * growth_rate
        self.fuse = build_conv_block(total_channels, out_channels, kernel_size=1, leaky=leaky)

    def forward(self, features: Tensor) -> Tensor:
        for layer in self.layers:
            features = torch.cat([features, layer(features)], dim=1)
        return self.fuse(features)


class SeededDropout2d(nn.Module):
    """Channel dropout that draws from `rng`, since `nn.Dropout2d` uses the global generator."""

    rng: torch.Generator | None = None

    def forward(self, features: Tensor) -> Tensor:
        if not self.training:
            return features
        is_kept = torch.rand((*features.shape[:2], 1, 1), generator=self.rng) > DROPOUT_PROBABILITY
        scale = is_kept / (1 - DROPOUT_PROBABILITY)
        return features * scale.to(features, non_blocking=features.is_cuda)


def initialize_weights(network: nn.Module, rng: torch.Generator) -> None:
    """Initialize the trainable layers of `network` from `rng`, which no other thread shares."""
    # Without batch normalization, activations vanish unless the layer has He initialization.
    unnormalized_layers = {
        layer for layer, successor in pairwise(network.modules()) if isinstance(successor, nn.ReLU)
    }
    for layer in network.modules():
        if isinstance(layer, nn.Conv2d | nn.ConvTranspose2d | nn.Linear):
            if not layer.weight.requires_grad:
                continue
            negative_slope = 0 if layer in unnormalized_layers else 5**0.5
            nn.init.kaiming_uniform_(layer.weight, negative_slope, generator=rng)
            if layer.bias is not None:
                nn.init.zeros_(layer.bias)
