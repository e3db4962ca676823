"""The members of a model's ensemble."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import torch
from torch import Tensor, nn

from cogan.model.device import autocast
from cogan.model.multiplanar import get_orthogonal_plan
from cogan.model.plan import Plan
from cogan.model.preprocessing import pad_or_crop_images
from cogan.nets.architectures import build_generator
from cogan.nets.config import NetworkConfig, NetworkDimensions

type Region = tuple[slice, slice]  # rows and columns

WHOLE_IMAGE = slice(None), slice(None)
MAX_CPU_BATCH_SIZE = 12  # oneDNN compiles its kernels for each batch size, so sizes should repeat
CPU_BATCH_CELL_COUNT = 2**15  # the activations of a larger batch do not fit the processor's cache


@dataclass(frozen=True)
class MemberSpec:
    """All that is stored about a member, apart from its tensors."""

    name: str
    config: NetworkConfig
    weight: float = 1.0  # in the mean over the members of its plane; these sum to 1
    slice_axis: int = 0  # 0 for the prediction plane, or one of `ORTHOGONAL_SLICE_AXES`
    is_localizer: bool = False  # the generators skip what is far from its foreground


class EnsembleMember(nn.Module):
    """A named network, built from `spec` for a model with `plan` and `structure_count`."""

    def __init__(self, spec: MemberSpec, plan: Plan, structure_count: int) -> None:
        super().__init__()
        self.spec = spec
        self.plan = plan = get_orthogonal_plan(plan) if spec.slice_axis else plan
        dimensions = NetworkDimensions(
            plan.input_channel_count, structure_count + 1, plan.widths, plan.pixel_unshuffle_factor
        )
        self.network = build_generator(spec.config, dimensions)
        self.eval()

    @property
    def device(self) -> torch.device:
        """The device that the network is on."""
        return self.network.head.weight.device

    def predict(self, inputs: Tensor, region: Region = WHOLE_IMAGE) -> Tensor:
        """Return probabilities (slice, class, row, column) for `inputs`, on the inputs' device.

        Only `region`, extended to the network's stride, is segmented. The rest is background.
        """
        size, stride = inputs.shape[-2:], self.plan.total_stride
        padded_size = [
            max(math.ceil(length / stride) * stride, patch_length)
            for length, patch_length in zip(size, self.plan.patch_size, strict=True)
        ]
        rows, columns = (
            _align_range(*axis, stride) for axis in zip(region, size, padded_size, strict=True)
        )
        crops = pad_or_crop_images(inputs.to(self.device), padded_size)[..., rows, columns]
        cell_count = math.prod(crops.shape[2:]) // self.plan.pixel_unshuffle_factor**2
        batch_size = min(max(CPU_BATCH_CELL_COUNT // cell_count, 1), MAX_CPU_BATCH_SIZE)
        batches = crops.split(batch_size) if crops.is_cpu else [crops]
        with torch.no_grad(), autocast(self.device):
            probabilities = torch.cat([self.network(batch).softmax(1) for batch in batches])
        if list(crops.shape[2:]) != padded_size:
            cropped, probabilities = (
                probabilities,
                probabilities.new_zeros(*probabilities.shape[:2], *padded_size),
            )
            probabilities[:, 0] = 1
            probabilities[..., rows, columns] = cropped
        return pad_or_crop_images(probabilities, size).to(inputs.device)

    def fold_batch_norms(self) -> None:
        """Merge each batch normalization into the convolution before it. Training then fails."""
        for module in list(self.network.requires_grad_(False).modules()):
            for (name, layer), (norm_name, norm) in pairwise(list(module.named_children())):
                if isinstance(layer, nn.Conv2d) and isinstance(norm, nn.BatchNorm2d):
                    setattr(module, name, nn.utils.fuse_conv_bn_eval(layer, norm))
                    setattr(module, norm_name, nn.Identity())


def _align_range(indices: slice, length: int, padded_length: int, stride: int) -> slice:
    """Return `indices` of an axis as those of the padded axis, extended to multiples of `stride`.

    Pooling then groups the same pixels as in the whole image, and few distinct sizes occur.
    """
    (start, stop, _), offset = indices.indices(length), (padded_length - length) // 2
    return slice(
        0 if start == 0 else (start + offset) // stride * stride,
        padded_length if stop == length else math.ceil((stop + offset) / stride) * stride,
    )


def predict_members(
    members: Sequence[EnsembleMember], inputs: Tensor, region: Region = WHOLE_IMAGE
) -> Tensor:
    """Return the probabilities (member, slice, class, row, column) of `members` for `inputs`."""
    return torch.stack([member.predict(inputs, region) for member in members])


def average_members(members: Sequence[EnsembleMember], probabilities: Tensor) -> Tensor:
    """Return the mean over the first axis of `probabilities`, with the weights of `members`."""
    weights = torch.tensor([member.spec.weight for member in members], device=probabilities.device)
    return torch.tensordot(weights, probabilities, 1)
