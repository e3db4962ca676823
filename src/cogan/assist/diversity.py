"""Diversity sampling: choosing slices before there is a model, from image headers alone."""

from collections import Counter
from collections.abc import Collection

import numpy as np

from cogan.study.annotations import SliceKey
from cogan.study.study import Study

GOLDEN_RATIO_STEP = 0.6180339887  # its multiples modulo 1 are a low-discrepancy sequence
EXPLORATION_INTERVAL = 3  # every third slice is sampled from the whole volume
FOREGROUND_RANGE_FRACTION = 0.3  # of the volume, around the foreground, for the other slices
MIN_FOREGROUND_LABEL_COUNT, MAX_SEARCH_LABEL_COUNT = 6, 12
MAX_LABEL_COUNT = 200  # for the estimate of the foreground position


def select_diverse_slice(
    study: Study, used_keys: Collection[SliceKey], seed: int = 0
) -> SliceKey | None:
    """Return a slice outside `used_keys`, of an unapproved case that has the fewest of them.

    `seed` breaks ties between cases. Return None if every slice is in `used_keys`.
    """
    counts_by_case = Counter(key.case_name for key in used_keys)
    cases = study.unapproved_cases
    shuffled_cases = [cases[index] for index in np.random.default_rng(seed).permutation(len(cases))]
    position = _sample_position(study, len(used_keys))
    for case in sorted(shuffled_cases, key=lambda case: counts_by_case[case.name]):
        keys = study.list_slice_keys(case)
        if unused_keys := [key for key in keys if key not in used_keys]:
            return min(unused_keys, key=lambda key: abs(_get_position(key, len(keys)) - position))
    return None


def estimate_foreground_position(study: Study) -> float | None:
    """Return the median position, from 0 to 1, of the non-empty labels in the study's plane."""
    keys = (label.key for label in study.read_training_labels() if not label.is_empty)
    positions = [
        _get_position(key, study.get_shape(study.cases[key.case_name])[0])
        for key in list(filter(study.is_in_plane, keys))[:MAX_LABEL_COUNT]
    ]
    return float(np.median(positions)) if positions else None


def is_searching_for_foreground(study: Study) -> bool:
    """Return whether `study` has so few labels that the next ones should all hold a structure."""
    labels = study.read_training_labels()
    foreground_count = sum(not label.is_empty for label in labels)
    return foreground_count < MIN_FOREGROUND_LABEL_COUNT and len(labels) < MAX_SEARCH_LABEL_COUNT


def _get_position(key: SliceKey, slice_count: int) -> float:
    return (key.slice_index + 0.5) / slice_count


def _sample_position(study: Study, sample_index: int) -> float:
    """Most samples lie near the foreground, so that the proposal model can start early."""
    position = (0.5 + sample_index * GOLDEN_RATIO_STEP) % 1
    foreground_position = estimate_foreground_position(study)
    if foreground_position is not None and is_searching_for_foreground(study):
        return foreground_position
    if foreground_position is None or sample_index % EXPLORATION_INTERVAL == 0:
        return position
    return foreground_position + (position - 0.5) * FOREGROUND_RANGE_FRACTION
