"""The tensor memory format for each device."""

import torch
from torch import Tensor


def get_memory_format(device: torch.device) -> torch.memory_format:
    """Channels-last is faster, but on MPS it has crashed the backward pass of BatchNorm.

    See https://github.com/pytorch/pytorch/pull/175251 and /pull/188371.
    """
    return torch.contiguous_format if device.type == "mps" else torch.channels_last


def apply_memory_format(batch: Tensor) -> Tensor:
    """Return the 4D `batch` in the memory format of its device."""
    return batch.contiguous(memory_format=get_memory_format(batch.device))
