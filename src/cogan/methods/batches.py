"""Batches of training samples, indexed (slice, channel or class, row, column)."""

from typing import NamedTuple, Protocol

import torch
from torch import Tensor

from cogan.methods.losses import compute_hard_dice


class Batch(NamedTuple):
    """Images with their soft labels."""

    images: Tensor
    targets: Tensor
    unknown: Tensor | None = None  # (slice, class, 1, 1): True where a label omits the class


class BatchSampler(Protocol):
    """The source of a method's samples and random numbers."""

    rng: torch.Generator

    @property
    def has_pseudo_labels(self) -> bool:
        """Whether `sample_batch` can return pseudo-labelled samples."""

    def sample_batch(self, labelled_count: int, pseudo_labelled_count: int = 0) -> Batch:
        """Return augmented labelled samples, followed by pseudo-labelled ones."""

    def sample_unlabelled(self, batch_size: int) -> Tensor | None:
        """Return unlabelled images, or None if there are none."""


class TrainingBatch(NamedTuple):
    """One step's samples: `labelled_count` labelled ones, then any unlabelled ones.

    `targets` covers the unlabelled images only if they have pseudo-labels.
    """

    images: Tensor
    targets: Tensor
    unknown: Tensor | None  # as in `Batch`
    labelled_count: int
    is_semi_supervised_phase: bool

    def compute_label_dice(self, probabilities: Tensor) -> Tensor:
        """Return the Dice of `probabilities` with the targets of the labelled samples."""
        probabilities = probabilities[: self.labelled_count].detach()
        if self.unknown is not None:
            probabilities = probabilities * ~self.unknown[: self.labelled_count]
        return compute_hard_dice(probabilities, self.targets[: self.labelled_count])
