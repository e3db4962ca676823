"""The first stages of ImageNet classifiers, with their layers named as in the weight files."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from itertools import pairwise
from typing import Self

import numpy as np
import torch
from torch import Tensor, nn

from cogan.nets.memory_format import apply_memory_format

VGG16_CHANNELS = ((3, 64, 64), (64, 128, 128), (128, 256, 256, 256), (256, *[512] * 3), (512,) * 4)


def _build_vgg16() -> nn.Module:
    """Return torchvision's VGG16 features, without its import, which takes seconds."""

    def generate_layers() -> Iterator[nn.Module]:
        for channel_counts in VGG16_CHANNELS:
            for in_channels, out_channels in pairwise(channel_counts):
                yield nn.Conv2d(in_channels, out_channels, 3, padding=1)
                yield nn.ReLU(inplace=True)
            yield nn.MaxPool2d(2)

    return nn.Sequential(*generate_layers())


def _build_resnet18() -> nn.Module:
    from torchvision.models import resnet18

    return resnet18()


def _build_resnet50() -> nn.Module:
    from torchvision.models import resnet50

    return resnet50()


def _build_densenet121() -> nn.Module:
    from torchvision.models import densenet121

    return densenet121().features


@dataclass(frozen=True)
class BackboneSpec:
    """How to cut a classifier into stages."""

    build: Callable[[], nn.Module]
    stage_channels: dict[str, int]  # by the name of the child module that ends each stage
    has_strided_stem: bool  # the first stage is already half the input's size


BACKBONES = {
    "resnet18": BackboneSpec(
        _build_resnet18, {"relu": 64, "layer1": 64, "layer2": 128, "layer3": 256}, True
    ),
    "vgg16": BackboneSpec(
        _build_vgg16, {"3": 64, "8": 128, "15": 256, "22": 512, "29": 512}, False
    ),
    "resnet50": BackboneSpec(
        _build_resnet50, {"relu": 64, "layer1": 256, "layer2": 512, "layer3": 1024}, True
    ),
    "densenet121": BackboneSpec(
        _build_densenet121,
        {"relu0": 64, "denseblock1": 256, "denseblock2": 512, "denseblock3": 1024},
        True,
    ),
}


class Backbone(nn.Module):
    """An ImageNet feature extractor that returns a feature map for each stage, finest first.

    Args:
        name: A key of `BACKBONES`.
        in_channels: Input channels. The first, middle and last serve as RGB.
        stage_count: Stages to keep, or None for all.
        is_frozen: Whether the weights and batch statistics stay ImageNet's.
    """

    rgb_indices: Tensor

    def __init__(
        self, name: str, in_channels: int, stage_count: int | None, is_frozen: bool
    ) -> None:
        super().__init__()
        spec = BACKBONES[name]
        self.is_frozen, self.has_strided_stem = is_frozen, spec.has_strided_stem
        self._stage_names = list(spec.stage_channels)[:stage_count]
        self.widths = [spec.stage_channels[stage_name] for stage_name in self._stage_names]
        for layer_name, layer in spec.build().named_children():
            self.add_module(layer_name, layer.requires_grad_(not is_frozen))
            if layer_name == self._stage_names[-1]:
                break
        # A buffer follows the module's device, which avoids a host-to-device copy in each step.
        rgb_indices = torch.linspace(0, in_channels - 1, 3).round().long()
        self.register_buffer("rgb_indices", rgb_indices, persistent=False)

    def train(self, mode: bool = True) -> Self:
        return super().train(mode and not self.is_frozen)

    def load_imagenet_weights(self, weights: Mapping[str, np.ndarray]) -> None:
        """Load this backbone's layers from the classifier's `weights`."""
        by_name = {name.removeprefix("features."): values for name, values in weights.items()}
        names = (name for name in self.state_dict() if not name.endswith("batches_tracked"))
        self.load_state_dict({name: torch.tensor(by_name[name]) for name in names})

    def forward(self, normalized_images: Tensor) -> list[Tensor]:
        features = apply_memory_format(normalized_images[:, self.rgb_indices])
        feature_maps = []
        for layer_name, layer in self.named_children():
            features = layer(features)
            if layer_name in self._stage_names:
                feature_maps.append(features)
        return feature_maps
