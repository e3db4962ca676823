"""The confidence of probability maps (slice, class, row, column)."""

import torch
from torch import Tensor

MIN_FOREGROUND_PROBABILITY = 0.05  # lower values would add up over a large background


def compute_expected_areas(probabilities: Tensor) -> Tensor:
    """Return the expected overlap of two masks sampled from the maps, and one's expected area.

    The result is indexed (overlap or area, slice, structure).
    """
    foreground = probabilities[:, 1:]
    foreground = foreground * (foreground > MIN_FOREGROUND_PROBABILITY)
    return torch.stack([foreground.square().sum((2, 3)), foreground.sum((2, 3))])
