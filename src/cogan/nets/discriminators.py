"""Discriminators.

Each maps images (batch, channel, row, column) and foreground maps (batch, structure, row, column)
to one logit per slice, which is high for a map that resembles a label.
"""

from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

from cogan.nets.blocks import LEAKY_RELU_SLOPE, build_conv_block, build_conv_stack
from cogan.nets.encoders import normalize_and_unshuffle_pixels, normalize_images
from cogan.nets.memory_format import apply_memory_format

FAST_WIDTHS = (16, 32, 64)
DIFF_COGAN_WIDTHS, AGAN_WIDTHS = (16, 32, 64, 128, 128), (32, 64, 128, 256, 512)


class FastDiscriminator(nn.Module):
    """A small discriminator on inputs that are average-pooled by `downsampling_factor`.

    With `multiplies_features` it fuses image and map as in Diff-CoGAN, otherwise as in AGAN.
    """

    def __init__(
        self,
        in_channels: int,
        structure_count: int,
        downsampling_factor: int,
        multiplies_features: bool,
    ) -> None:
        super().__init__()
        self._multiplies_features, self._downsampling_factor = (
            multiplies_features,
            downsampling_factor,
        )
        self.image_stem = nn.Conv2d(in_channels, FAST_WIDTHS[0], 3, padding=1)
        kernel_size = 1 if multiplies_features else 3
        self.mask_stem = nn.Conv2d(structure_count, FAST_WIDTHS[0], kernel_size, padding="same")
        # No batch normalization, so that a score does not depend on the rest of the batch.
        layers: list[nn.Module] = [nn.LeakyReLU(LEAKY_RELU_SLOPE)]
        for in_width, width in pairwise(FAST_WIDTHS):
            layers += [nn.Conv2d(in_width, width, 3, 2, 1), nn.LeakyReLU(LEAKY_RELU_SLOPE)]
        self.body = nn.Sequential(*layers, nn.Conv2d(FAST_WIDTHS[-1], 1, 3, padding=1))

    def forward(self, images: Tensor, maps: Tensor) -> Tensor:
        image_features = self.image_stem(self._downsample(normalize_images(images)))
        map_features = self.mask_stem(self._downsample(maps))
        # The sum of two convolutions equals one convolution over the concatenated channels.
        fuse = torch.mul if self._multiplies_features else torch.add
        return self.body(fuse(image_features, map_features)).float().mean((1, 2, 3))

    def _downsample(self, batch: Tensor) -> Tensor:
        return apply_memory_format(functional.avg_pool2d(batch, self._downsampling_factor))


class DiffCoGanDiscriminator(nn.Module):
    """As in section 2.3.3 of its paper, for square inputs of `image_size` pixels."""

    def __init__(self, in_channels: int, structure_count: int, image_size: int) -> None:
        super().__init__()
        widths = DIFF_COGAN_WIDTHS
        self.image_stem = nn.Conv2d(in_channels, widths[0], 3, padding=1)
        self.mask_stem = nn.Conv2d(structure_count, widths[0], 1)
        self.body = nn.Sequential(
            *(build_conv_block(*pair, stride=2, leaky=True) for pair in pairwise(widths)),
            nn.Conv2d(widths[-1], widths[1], 3, padding=1),
            nn.Conv2d(widths[1], 1, 1),
            nn.Flatten(),
            nn.Linear((image_size // 16) ** 2, 1),
        )

    def forward(self, images: Tensor, maps: Tensor) -> Tensor:
        map_features = self.mask_stem(apply_memory_format(maps))
        image_features = self.image_stem(normalize_and_unshuffle_pixels(images, 1))
        return self.body(image_features * map_features).float().flatten()


class AganDiscriminator(nn.Sequential):
    """As in section 3.3 of its paper, for square inputs of `image_size` pixels."""

    def __init__(self, in_channels: int, structure_count: int, image_size: int) -> None:
        super().__init__()
        for in_width, width in pairwise([in_channels + structure_count, *AGAN_WIDTHS]):
            self.extend([build_conv_stack((in_width, width, width)), nn.MaxPool2d(2)])
        self.extend([nn.Flatten(), nn.Linear(AGAN_WIDTHS[-1] * (image_size // 32) ** 2, 1)])

    def forward(self, images: Tensor, maps: Tensor) -> Tensor:  # type: ignore[override]
        inputs = normalize_and_unshuffle_pixels(torch.cat([images, maps], 1), 1)
        return super().forward(inputs).float().flatten()
