"""Choosing the slices of a pool, and the positions on them, at which patches are cut."""

import numpy as np
import torch
from torch import Tensor

from cogan.training.augmentation import sample_symmetric_uniform
from cogan.training.pools import LabelledPool, SlicePool

FOREGROUND_PROBABILITY = 0.7
MIN_EMPTY_FRACTION = 0.6  # of the other samples, if any slice is empty
JITTER_FRACTION = 0.25  # of a patch
LOCATION_COUNT = 16  # for the body and for each structure, on each slice
MIN_BODY_CONTRAST = 0.1  # over the darkest value of a normalized slice
BLANK_SLICE_WEIGHT = 0.1
GOLDEN_RATIO = (1 + 5**0.5) / 2
MAX_EMPTY_WEIGHT = 10
MIN_ACCEPTED_WEIGHT = 0.05  # so that very few corrected slices are not memorized


def compute_slice_weights(is_accepted: Tensor) -> Tensor:
    """Return weights by which accepted model output, in total, does not outweigh the other slices.

    The others have weight 1. No accepted slice has more, or less than `MIN_ACCEPTED_WEIGHT`.
    """
    ratio = (~is_accepted).sum() / is_accepted.sum().clamp(min=1)
    return torch.where(is_accepted, ratio.clamp(MIN_ACCEPTED_WEIGHT, 1), 1.0)


def sample_uniform_centers(pool: SlicePool, indices: Tensor, rng: torch.Generator) -> Tensor:
    """Return a (row, column) from the middle of the canvas on each slice at `indices`."""
    return sample_symmetric_uniform(rng, len(indices), 2) * pool.sizes[indices] / 2


def _compute_empty_weight(slice_weights: Tensor, is_empty: Tensor) -> float:
    """Return the factor on the empty slices' weights that gives them `MIN_EMPTY_FRACTION`."""
    empty_weight, other_weight = slice_weights[is_empty].sum(), slice_weights[~is_empty].sum()
    odds = MIN_EMPTY_FRACTION / (1 - MIN_EMPTY_FRACTION)
    return float((odds * other_weight / empty_weight.clamp(min=1)).clamp(1, MAX_EMPTY_WEIGHT))


def _spread_locations(region: np.ndarray) -> np.ndarray:
    """Return `LOCATION_COUNT` (row, column) of the Boolean `region`."""
    pixels = np.flatnonzero(region)
    fractions = (np.arange(LOCATION_COUNT) * GOLDEN_RATIO + 0.5) % 1  # no alias with the row length
    return np.stack(np.divmod(pixels[(fractions * len(pixels)).astype(int)], region.shape[1]), 1)


class LocationSampler:
    """Samples positions in the body on the slices of `pool`, and equally often near each structure.

    `slice_weights` multiply the slices' probabilities. A slice of weight 0 is never sampled.
    """

    def __init__(self, pool: LabelledPool, slice_weights: Tensor | None = None) -> None:
        self._pool, soft_labels = pool, pool.soft_labels.numpy()[:, :-1]
        all_indices = torch.arange(len(pool))
        body_weights = self._weigh_slices(all_indices, slice_weights)
        is_sampled, locations = body_weights.numpy() > 0, []
        for index, image in enumerate(pool.images[:, pool.images.shape[1] // 2]):
            values = image.float().numpy()
            is_body = values > values.min() + MIN_BODY_CONTRAST
            locations.append(_spread_locations(is_body if is_body.any() else ~is_body))
            body_weights[index] *= 1 if is_body.any() else BLANK_SLICE_WEIGHT
        is_empty = torch.from_numpy(~soft_labels.any((1, 2, 3)))
        body_weights[is_empty] *= _compute_empty_weight(body_weights, is_empty)
        slice_indices, weights = [all_indices], []
        for class_labels in soft_labels.swapaxes(0, 1):
            peaks, widths = class_labels.max((1, 2)), []
            indices = torch.from_numpy(np.flatnonzero(peaks * is_sampled))
            for index in indices.tolist():
                region = class_labels[index] > peaks[index] // 2
                locations.append(_spread_locations(region))
                widths.append(np.count_nonzero(region) ** 0.5)
            if widths:
                class_weights = self._weigh_slices(indices, slice_weights) * torch.tensor(widths)
                slice_indices.append(indices)
                weights.append(class_weights / class_weights.sum())
        self._slice_indices = torch.cat(slice_indices)
        self._weights = torch.cat(
            [(1 - FOREGROUND_PROBABILITY) * body_weights / body_weights.sum()]
            + [FOREGROUND_PROBABILITY * values / len(weights) for values in weights]
        )
        canvas_center = (torch.tensor(soft_labels.shape[2:]) - 1) / 2
        self._locations = torch.tensor(np.array(locations)) - canvas_center

    def sample_locations(
        self, count: int, patch_size: tuple[int, int], rng: torch.Generator
    ) -> tuple[Tensor, Tensor]:
        """Return slice indices, and a (row, column) from the middle of the canvas on each."""
        rows = torch.multinomial(self._weights, count, True, generator=rng)
        columns = torch.randint(LOCATION_COUNT, (count,), generator=rng)
        jitter = sample_symmetric_uniform(rng, count, 2) * torch.tensor(patch_size)
        return self._slice_indices[rows], self._locations[rows, columns] + JITTER_FRACTION * jitter

    def _weigh_slices(self, indices: Tensor, slice_weights: Tensor | None) -> Tensor:
        weights = torch.ones(len(indices)) if slice_weights is None else slice_weights[indices]
        if self._pool.is_accepted is None:
            return weights
        return weights * compute_slice_weights(self._pool.is_accepted[indices])
