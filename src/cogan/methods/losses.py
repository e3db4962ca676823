"""Losses on probability maps (slice, class, row, column), in which class 0 is the background.

Targets are soft labels. An unlabelled pixel has 0 in every class. A batch holds its
`labelled_count` labelled slices first, and then any unlabelled ones.
"""

import torch
from torch import Tensor
from torch.nn import functional


def compute_soft_dice(first: Tensor, second: Tensor) -> Tensor:
    """Return the batch Dice, in which empty slices count, averaged over the structures."""
    overlap = (first[:, 1:] * second[:, 1:]).sum((0, 2, 3))
    total = first[:, 1:].sum((0, 2, 3)) + second[:, 1:].sum((0, 2, 3))
    return ((2 * overlap + 1) / (total + 1)).mean()


def compute_hard_dice(probabilities: Tensor, targets: Tensor) -> Tensor:
    """Return the batch Dice of the thresholded maps, over the labelled pixels."""
    is_labelled = targets.sum(1, keepdim=True) > 0.5
    return compute_soft_dice((probabilities > 0.5) & is_labelled, targets > 0.5)


def compute_segmentation_loss(
    log_probabilities: Tensor, probabilities: Tensor, targets: Tensor, dice_weight: float
) -> Tensor:
    """Return cross-entropy plus `dice_weight` × Dice loss: equations 2 and 7 of Diff-CoGAN."""
    pixel_weights = targets.sum(1, keepdim=True)
    cross_entropy = -(targets * log_probabilities).sum() / pixel_weights.sum().clamp(min=1)
    dice = compute_soft_dice(probabilities * pixel_weights, targets)
    return cross_entropy + dice_weight * (1 - dice)


def compute_miss_loss(log_probabilities: Tensor, probabilities: Tensor, targets: Tensor) -> Tensor:
    """Return the focal loss of each structure's own pixels, averaged over the structures.

    The Dice loss has no gradient where a structure is missed with confidence, and a small structure
    has too few pixels to matter to the cross-entropy.
    """
    weights = targets[:, 1:].round()
    losses = -(weights * (1 - probabilities[:, 1:].detach()).pow(4) * log_probabilities[:, 1:])
    return (losses.sum((0, 2, 3)) / (weights.sum((0, 2, 3)) + 1)).mean()


def merge_unknown_classes(log_probabilities: Tensor, unknown: Tensor) -> tuple[Tensor, Tensor]:
    """Return log-probabilities and probabilities with the `unknown` classes merged into background.

    A loss on the result is the marginal loss for partial labels (Shi et al., 2021).
    `unknown` is Boolean, and broadcasts to `log_probabilities`.
    """
    merged = log_probabilities[:, 1:].masked_fill(~unknown[:, 1:], -torch.inf)
    background = torch.cat([log_probabilities[:, :1], merged], 1).logsumexp(1, keepdim=True)
    log_probabilities = torch.cat([background, log_probabilities[:, 1:]], 1)
    return log_probabilities, log_probabilities.exp() * ~unknown


def split_batch(values: Tensor, labelled_count: int) -> list[Tensor]:
    """Return the labelled part of `values` and, if it has one, the unlabelled part."""
    parts = values.split([labelled_count, len(values) - labelled_count])
    return [part for part in parts if len(part)]


def compute_similarity_loss(first: Tensor, second: Tensor, labelled_count: int) -> Tensor:
    """Return the Dice loss between two generators' maps: equation 11 of Diff-CoGAN."""
    pairs = zip(
        split_batch(first, labelled_count), split_batch(second, labelled_count), strict=True
    )
    return torch.stack([1 - compute_soft_dice(*pair) for pair in pairs]).sum()


def compute_gan_loss(logits: Tensor, labelled_count: int, is_real: bool) -> Tensor:
    """Return the binary cross-entropy of discriminator `logits`: equations 14 and 16."""
    losses = functional.softplus(-logits if is_real else logits)
    return torch.stack([part.mean() for part in split_batch(losses, labelled_count)]).sum()
