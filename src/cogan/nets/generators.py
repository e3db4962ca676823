"""Segmentation networks. Both papers call them generators."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

from cogan.nets.blocks import build_conv_block, build_conv_stack
from cogan.nets.config import NetworkConfig, NetworkDimensions
from cogan.nets.encoders import ConvEncoder, normalize_and_unshuffle_pixels
from cogan.nets.resnet import ResNetEncoder

VGG_CONVOLUTION_COUNTS = (2, 2, 3, 3, 3)  # at each level of the papers' AGAN and SegNet


class Generator(nn.Module, ABC):
    """Maps images (batch, channel, row, column) to float32 logits (batch, class, row, column).

    With `uses_sigmoid`, the background logit is fixed at 0, so the softmax of a single structure
    equals the papers' sigmoid. A subclass calls `add_head` after it has built its other layers.
    """

    def __init__(
        self, config: NetworkConfig, dimensions: NetworkDimensions, uses_sigmoid: bool
    ) -> None:
        super().__init__()
        self._is_rotated, self._uses_sigmoid = config.is_rotated, uses_sigmoid
        self.dimensions = dimensions

    def add_head(self) -> None:
        """Add the last convolution, from the finest level's features to the logits."""
        factor, width = self.dimensions.pixel_unshuffle_factor, self.dimensions.widths[0]
        out_channels = (self.dimensions.class_count - self._uses_sigmoid) * factor**2
        self.head = nn.Conv2d(width, out_channels, 3 if factor > 1 else 1, padding="same")

    def set_background_logit(self, logit: float) -> None:
        """Bias the head towards the background, which most pixels are."""
        nn.init.constant_(self.head.bias[: self.dimensions.pixel_unshuffle_factor**2], logit)  # type: ignore[index]

    @abstractmethod
    def compute_features(self, images: Tensor) -> Tensor:
        """Return the decoder's finest feature map for `images`."""

    def forward(self, images: Tensor) -> Tensor:
        logits = self.head(self.compute_features(images.flip(2, 3) if self._is_rotated else images))
        # A softmax over a few channels is slow in the channels-last format.
        logits = logits.to(torch.float32, memory_format=torch.contiguous_format)
        if (factor := self.dimensions.pixel_unshuffle_factor) > 1:
            logits = functional.pixel_shuffle(logits, factor)
        if self._uses_sigmoid:
            logits = functional.pad(logits, (0, 0, 0, 0, 1, 0))
        return logits.flip(2, 3) if self._is_rotated else logits


class AdditiveUNet(Generator):
    """A U-Net that adds its skip connections, which halves the cost of the decoder."""

    def __init__(
        self,
        config: NetworkConfig,
        dimensions: NetworkDimensions,
        build_encoder: Callable[[NetworkConfig, NetworkDimensions], ConvEncoder | ResNetEncoder],
    ) -> None:
        super().__init__(config, dimensions, uses_sigmoid=False)
        self.encoder = build_encoder(config, dimensions)
        deepest_width, *skip_widths = self.encoder.widths[::-1]
        widths = dimensions.widths[: len(skip_widths)][::-1]
        self.reductions = nn.ModuleList(
            nn.Conv2d(*channels, 1, bias=False) for channels in pairwise([deepest_width, *widths])
        )
        self.projections = nn.ModuleList(
            nn.Identity() if skip_width == width else nn.Conv2d(skip_width, width, 1, bias=False)
            for skip_width, width in zip(skip_widths, widths, strict=True)
        )
        self.decoder_blocks = nn.ModuleList(
            build_conv_block(width, width, config.kernel_size) for width in widths
        )
        self.add_head()

    def compute_features(self, images: Tensor) -> Tensor:
        *skips, features = self.encoder(images)
        levels = zip(self.reductions, self.projections, self.decoder_blocks, strict=True)
        for reduce, project, block in levels:
            skip = project(skips.pop())
            upsampled = functional.interpolate(reduce(features), scale_factor=2.0)
            features = block(
                skip + upsampled.to(skip.dtype)
            )  # CUDA's autocast upsamples in float32
        return features


class UNet(Generator):
    """A U-Net that concatenates its skip connections, on the encoder from `build_encoder`."""

    def __init__(
        self,
        config: NetworkConfig,
        dimensions: NetworkDimensions,
        build_encoder: Callable[[NetworkConfig, NetworkDimensions], nn.Module],
    ) -> None:
        super().__init__(config, dimensions, uses_sigmoid=False)
        self.encoder = build_encoder(config, dimensions)
        level_widths = list(pairwise(dimensions.widths[::-1]))
        # Reducing the channels before upsampling does that work on a quarter of the pixels.
        self.reductions = nn.ModuleList(
            nn.Conv2d(deep_width, width, 1, bias=False) for deep_width, width in level_widths
        )
        self.decoder_blocks = nn.ModuleList(
            build_conv_block(2 * width, width, config.kernel_size) for _, width in level_widths
        )
        self.add_head()

    def compute_features(self, images: Tensor) -> Tensor:
        *skips, features = self.encoder(images)
        for reduce, block, skip in zip(
            self.reductions, self.decoder_blocks, skips[::-1], strict=True
        ):
            upsampled = functional.interpolate(reduce(features), scale_factor=2.0)
            features = block(torch.cat([upsampled, skip], dim=1))
        return features


class SegNet(Generator):
    """SegNet (Badrinarayanan et al., 2017): only pooling indices pass from encoder to decoder."""

    def __init__(
        self, config: NetworkConfig, dimensions: NetworkDimensions, follows_paper: bool = False
    ) -> None:
        super().__init__(config, dimensions, uses_sigmoid=follows_paper)
        widths = dimensions.widths
        counts: Sequence[int] = VGG_CONVOLUTION_COUNTS if follows_paper else (2,) * len(widths)
        first_in_channels = dimensions.in_channels * dimensions.pixel_unshuffle_factor**2
        self.encoder_blocks = nn.ModuleList(
            build_conv_stack([in_channels, *[width] * count])
            for in_channels, width, count in zip(
                [first_in_channels, *widths], widths, counts, strict=False
            )
        )
        self.decoder_blocks = nn.ModuleList(
            build_conv_stack([*[width] * count, out_channels])
            for out_channels, width, count in zip(
                [widths[0], *widths], widths, counts, strict=False
            )
        )
        self.add_head()

    def compute_features(self, images: Tensor) -> Tensor:
        features = normalize_and_unshuffle_pixels(images, self.dimensions.pixel_unshuffle_factor)
        poolings = []
        for block in self.encoder_blocks:
            features = block(features)
            size = list(features.shape[-2:])
            features, indices = functional.max_pool2d(
                features, 2, ceil_mode=True, return_indices=True
            )
            poolings.append((indices, size))
        for block in reversed(self.decoder_blocks):
            indices, size = poolings.pop()
            features = block(functional.max_unpool2d(features, indices, (2, 2), output_size=size))
        return features
