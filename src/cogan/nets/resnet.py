"""ResNet18's first stages as a trainable encoder, with its layers named as in the weight file."""

from collections.abc import Mapping

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from cogan.nets.config import NetworkConfig, NetworkDimensions
from cogan.nets.encoders import normalize_and_unshuffle_pixels

STAGE_WIDTHS = (64, 64, 128, 256)
FOLDED_KERNEL_SIZE = 5


class ResidualBlock(nn.Module):
    """ResNet's basic block, which halves the size where it widens. torchvision imports slowly."""

    def __init__(self, in_channels: int, out_channels: int) -> None:
        super().__init__()
        stride = 1 if in_channels == out_channels else 2
        self.conv1 = nn.Conv2d(in_channels, out_channels, 3, stride, 1, bias=False)
        self.bn1 = nn.BatchNorm2d(out_channels)
        self.conv2 = nn.Conv2d(out_channels, out_channels, 3, padding=1, bias=False)
        self.bn2 = nn.BatchNorm2d(out_channels)
        self.downsample = nn.Sequential()
        if stride > 1:
            self.downsample.append(nn.Conv2d(in_channels, out_channels, 1, stride, bias=False))
            self.downsample.append(nn.BatchNorm2d(out_channels))

    def forward(self, features: Tensor) -> Tensor:
        residual = self.bn2(self.conv2(self.bn1(self.conv1(features)).relu_()))
        return (residual + self.downsample(features)).relu_()


class ResNetEncoder(nn.Module):
    """The stem, which gives one position for each cell, and `config.block_counts` of three stages.

    The stem takes every input channel, so that no neighboring slice or sequence is lost.
    """

    def __init__(self, config: NetworkConfig, dimensions: NetworkDimensions) -> None:
        super().__init__()
        self.widths, stride = STAGE_WIDTHS, dimensions.pixel_unshuffle_factor
        size = 7 if stride == 2 else FOLDED_KERNEL_SIZE
        self.conv1 = nn.Conv2d(
            dimensions.in_channels, STAGE_WIDTHS[0], size, stride, size // 2, bias=False
        )
        self.bn1 = nn.BatchNorm2d(STAGE_WIDTHS[0])
        self.layer1, self.layer2, self.layer3 = (
            nn.Sequential(
                ResidualBlock(in_width, width),
                *(ResidualBlock(width, width) for _ in range(block_count - 1)),
            )
            for in_width, width, block_count in zip(
                STAGE_WIDTHS[:-1], STAGE_WIDTHS[1:], config.block_counts, strict=True
            )
        )

    def load_imagenet_weights(
        self, weights: Mapping[str, np.ndarray], channel_weights: Tensor
    ) -> None:
        """Load the classifier's `weights`.

        The stem starts as ImageNet's on a gray image: the sum of the input channels, weighted by
        `channel_weights`.
        """
        names = (name for name in self.state_dict() if not name.endswith("batches_tracked"))
        tensors = {name: torch.tensor(weights[name]) for name in names}
        kernels = tensors["conv1.weight"].sum(1, keepdim=True)
        if self.conv1.stride == (1, 1):
            kernels = fold_upsampling(kernels)
        self.load_state_dict(tensors | {"conv1.weight": kernels * channel_weights[:, None, None]})

    def forward(self, images: Tensor) -> list[Tensor]:
        feature_maps = [self.bn1(self.conv1(normalize_and_unshuffle_pixels(images, 1))).relu_()]
        features = functional.max_pool2d(feature_maps[0], 2)
        for stage in (self.layer1, self.layer2, self.layer3):
            feature_maps.append(features := stage(features))
        return feature_maps


def fold_upsampling(kernels: Tensor) -> Tensor:
    """Return 5 × 5 kernels that equal a bilinear enlargement by 2, then `kernels` at stride 2.

    `kernels` are (filter, 1, 7, 7). The result takes half the multiplications.
    """
    size = FOLDED_KERNEL_SIZE
    impulses = functional.pad(torch.eye(size**2).view(-1, 1, size, size), (2, 2, 2, 2))
    enlarged = functional.interpolate(impulses, scale_factor=2.0, mode="bilinear")
    responses = functional.conv2d(enlarged, kernels, stride=2, padding=3)
    center = impulses.shape[-1] // 2
    return responses[:, :, center, center].T.reshape(-1, 1, size, size)
