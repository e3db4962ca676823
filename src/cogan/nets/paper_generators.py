"""The generators as their papers describe them. Widths that a paper omits are our choice."""

from collections.abc import Sequence
from functools import partial
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

from cogan.nets.blocks import DenseBlock, SeededDropout2d, build_conv_block, build_conv_stack
from cogan.nets.config import NetworkConfig, NetworkDimensions
from cogan.nets.encoders import ConvEncoder, FineTunedEncoder, normalize_and_unshuffle_pixels
from cogan.nets.generators import VGG_CONVOLUTION_COUNTS, Generator


class DiffCoGanGenerator(Generator):
    """G1 (four dense blocks, three upsamplings) or G2 (an ImageNet encoder, four upsamplings)."""

    def __init__(self, config: NetworkConfig, dimensions: NetworkDimensions) -> None:
        super().__init__(config, dimensions, uses_sigmoid=True)
        widths = dimensions.widths
        self.encoder: FineTunedEncoder | ConvEncoder
        if config.is_pretrained:
            self.encoder = FineTunedEncoder(config.encoder, dimensions.in_channels)
            encoder_widths, output_block_count = self.encoder.widths, 1
        else:
            build_dense_block = partial(DenseBlock, layer_count=3, leaky=True)
            self.encoder = ConvEncoder(dimensions, build_dense_block)
            self.encoder.levels[0] = nn.Sequential(
                nn.Conv2d(dimensions.in_channels, widths[0], 1),
                build_dense_block(widths[0], widths[0]),
            )
            encoder_widths, output_block_count = list(widths), 2
        self.dropout = SeededDropout2d()
        decoder_widths = widths[: len(encoder_widths) - 1][::-1]
        deep_widths, skip_widths = [encoder_widths[-1], *decoder_widths], encoder_widths[-2::-1]
        self.decoder_blocks = nn.ModuleList(
            build_conv_block(deep_width + skip_width, width, leaky=True)
            for deep_width, skip_width, width in zip(
                deep_widths, skip_widths, decoder_widths, strict=False
            )
        )
        # A narrower head may start with no positive weight, and SGD then predicts only background.
        self.output_blocks = nn.Sequential(
            *(build_conv_block(widths[0], widths[0], leaky=True) for _ in range(output_block_count))
        )
        self.add_head()

    def compute_features(self, images: Tensor) -> Tensor:
        *skips, features = self.encoder(images)
        features = self.dropout(features)
        for block, skip in zip(self.decoder_blocks, skips[::-1], strict=True):
            upsampled = functional.interpolate(features, scale_factor=2.0)
            features = block(torch.cat([upsampled, skip.to(upsampled.dtype)], dim=1))
        return self.output_blocks(features)


class AganGenerator(Generator):
    """AGAN's five-level U-Net. The paper's U-Net baseline is the same without `batch_norm`."""

    def __init__(
        self, config: NetworkConfig, dimensions: NetworkDimensions, batch_norm: bool = True
    ) -> None:
        super().__init__(config, dimensions, uses_sigmoid=True)
        widths = dimensions.widths

        def build_blocks(in_channel_counts: Sequence[int]) -> nn.ModuleList:
            levels = zip(in_channel_counts, widths, VGG_CONVOLUTION_COUNTS, strict=False)
            return nn.ModuleList(
                build_conv_stack([in_channels, *[width] * count], config.kernel_size, batch_norm)
                for in_channels, width, count in levels
            )

        self.encoder_blocks = build_blocks([dimensions.in_channels, *widths])
        self.upsamplers = nn.ModuleList(
            nn.ConvTranspose2d(deep_width, width, 2, 2)
            for width, deep_width in pairwise([*widths, widths[-1]])
        )
        self.decoder_blocks = build_blocks([2 * width for width in widths])
        self.add_head()

    def compute_features(self, images: Tensor) -> Tensor:
        features, skips = normalize_and_unshuffle_pixels(images, 1), []
        for block in self.encoder_blocks:
            skips.append(block(features))
            features = functional.max_pool2d(skips[-1], 2)
        levels = zip(reversed(self.upsamplers), reversed(self.decoder_blocks), strict=True)
        for upsample, block in levels:
            features = block(torch.cat([upsample(features), skips.pop()], dim=1))
        return features
