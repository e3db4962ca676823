"""Network configurations. Importing this module does not import torch."""

from dataclasses import dataclass
from typing import Literal

type PretrainedEncoder = Literal["resnet18", "vgg16", "resnet50", "densenet121"]
PRETRAINED_ENCODER_TITLES: dict[PretrainedEncoder, str] = {
    "resnet18": "ResNet18",
    "vgg16": "VGG16",
    "resnet50": "ResNet50",
    "densenet121": "DenseNet121",
}


@dataclass(frozen=True)
class NetworkConfig:
    """The choices that a recipe makes for one generator."""

    architecture: str  # a key of `architectures.ARCHITECTURES`
    encoder: str = "plain"
    kernel_size: int = 3
    is_rotated: bool = False  # the input is rotated by 180°, and the output rotated back
    block_counts: tuple[int, int, int] = (2, 2, 2)  # that are kept of ResNet18's first stages

    @property
    def is_pretrained(self) -> bool:
        """Whether the encoder starts from ImageNet weights."""
        return self.encoder in PRETRAINED_ENCODER_TITLES


@dataclass(frozen=True)
class NetworkDimensions:
    """The sizes that the data and the plan set for every generator."""

    in_channels: int
    class_count: int  # with the background
    widths: tuple[int, ...]  # feature channels at each level, finest first
    pixel_unshuffle_factor: int = 1
