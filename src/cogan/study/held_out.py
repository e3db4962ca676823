"""Patient-level train/test splits. Published results depend on how each one consumes `rng`."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from cogan.errors import CoganError

MAX_SHUFFLE_COUNT = 500


def select_held_out_patients(
    slice_counts: Counter[str], fraction: float, rng: np.random.Generator
) -> set[str]:
    """Return patients who together have about `fraction` of the slices: at least one, never all.

    Args:
        slice_counts: The number of slices of each patient.
        fraction: The target fraction of all slices.
        rng: Shuffles the patients until a prefix has the target count. The closest prefix wins.
    """
    if len(slice_counts) < 2:
        raise CoganError("A benchmark needs masks for two patients or more. Add some masks.")
    target_count = int(fraction * slice_counts.total() + 1e-6)
    patients = np.array(sorted(slice_counts))
    candidates = []
    for _ in range(MAX_SHUFFLE_COUNT):
        order = rng.permutation(patients).tolist()
        errors = np.abs(np.cumsum([slice_counts[patient] for patient in order[:-1]]) - target_count)
        candidates.append((errors.min(), order[: errors.argmin() + 1]))
        if not errors.min():
            break
    return set(min(candidates, key=lambda candidate: candidate[0])[1])


def sample_held_out_patients(
    patients: Sequence[str], fraction: float, rng: np.random.Generator
) -> set[str]:
    """Return a random `fraction` of the distinct `patients`, rounded: possibly none, never all."""
    if len(patients) < 2:
        raise CoganError("The experiment needs masks for two patients or more. Add some masks.")
    held_out_count = min(round(fraction * len(patients)), len(patients) - 1)
    return {patients[index] for index in rng.permutation(len(patients))[:held_out_count].tolist()}
