"""Active learning: choosing slices by the generators' disagreement and by diversity."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from cogan.model.model import Model
from cogan.study.annotations import SliceKey

# Of every ten slices, one is from the end of a structure, and one is predicted to be empty.
STRATEGY_CYCLE = ("uncertain",) * 3 + ("end",) + ("uncertain",) * 4 + ("empty", "uncertain")
MIN_FOREGROUND_AREA = 4  # in working pixels
MIN_DISAGREEMENT = 0.05  # lower values would add up over a large background
THUMBNAIL_SIZE = 12


@dataclass(frozen=True, eq=False)
class SliceCandidate:
    """A model's summary of one unlabelled slice. Areas are in working pixels."""

    key: SliceKey
    disagreement_area: float
    foreground_area: float
    features: np.ndarray  # from `compute_thumbnail_features`


def compute_thumbnail_features(images: Tensor) -> np.ndarray:
    """Return a zero-mean unit vector for each of `images`, for comparing appearance."""
    grayscale = images.float().mean(1, keepdim=True)
    thumbnails = functional.adaptive_avg_pool2d(grayscale, THUMBNAIL_SIZE).flatten(1)
    return functional.normalize(thumbnails - thumbnails.mean(1, keepdim=True)).numpy()


def score_candidates(
    model: Model, keys: Sequence[SliceKey], inputs: Tensor
) -> list[SliceCandidate]:
    """Return a candidate for each of `keys`, from its preprocessed slice in `inputs`."""
    probabilities = model.predict_generators(inputs.float())
    disagreement = 1 - probabilities.prod(0).sum(1)
    disagreement_areas = torch.where(disagreement > MIN_DISAGREEMENT, disagreement, 0).sum((1, 2))
    foreground_areas = (model.average_generators(probabilities)[:, 0] < 0.5).sum((1, 2))
    columns = (
        keys,
        disagreement_areas.tolist(),
        foreground_areas.tolist(),
        compute_thumbnail_features(inputs),
    )
    return [SliceCandidate(*values) for values in zip(*columns, strict=True)]


def select_candidate(
    candidates: Sequence[SliceCandidate], used_keys: Collection[SliceKey], used_features: np.ndarray
) -> SliceKey | None:
    """Return the most informative of `candidates` outside `used_keys`, or None if there is none.

    `used_features` (slice, feature) are those of the slices that are labelled or queued.
    """
    available = [candidate for candidate in candidates if candidate.key not in used_keys]
    eligible = [c for c in available if c.foreground_area >= MIN_FOREGROUND_AREA]
    strategy = STRATEGY_CYCLE[len(used_keys) % len(STRATEGY_CYCLE)]
    if strategy == "empty":
        eligible = [c for c in available if c.foreground_area < MIN_FOREGROUND_AREA]
    elif strategy == "end" and eligible:
        max_area = np.percentile([candidate.foreground_area for candidate in eligible], 25)
        eligible = [candidate for candidate in eligible if candidate.foreground_area <= max_area]
    counts_by_case = Counter(key.case_name for key in used_keys)

    def compute_priority(candidate: SliceCandidate) -> float:
        key = candidate.key
        novelty = float(np.linalg.norm(used_features - candidate.features, axis=1).min())
        neighbors = (
            SliceKey(key.case_name, key.plane, key.slice_index + offset) for offset in (-1, 1)
        )
        redundancy = (1 + counts_by_case[key.case_name]) * (
            1 + any(n in used_keys for n in neighbors)
        )
        return (candidate.disagreement_area + 1) ** 0.5 * novelty / redundancy

    return max(eligible or available, key=compute_priority).key if available else None
