"""Carrying a structure from corrected slices through the volume."""

from collections import deque
from collections.abc import Callable, Collection
from itertools import pairwise, takewhile
from typing import Any

import numpy as np

from cogan.editing.mask_edit import MaskEdit
from cogan.editing.regions import set_class_region
from cogan.errors import CoganError
from cogan.prompts.crops import select_crop
from cogan.prompts.inputs import SliceImage
from cogan.prompts.segmenter import PromptSegmenter
from cogan.tasks import Progress, Task

STAGE = "Carrying the structure through the slices"
RECENT_MEMORY_COUNT = 2
MIN_OVERLAP_FRACTION = 0.5  # of the smaller of two consecutive regions


def propagate_structure(
    segmenter: PromptSegmenter,
    image: np.ndarray,
    display_range: tuple[float, float],
    label_map: np.ndarray,
    class_index: int,
    source_indices: Collection[int],
    *,
    axis: int = 0,
    slice_range: range | None = None,
    should_stop: Callable[[], bool] = lambda: False,
) -> Task[MaskEdit]:
    """Return the edit of `label_map` that carries `class_index` from the source slices to others.

    The slices between the sources are segmented, and those beyond them until the structure ends.
    On each, the structure is replaced and other structures are kept. No array is written to, and
    the caller stores the result as a draft. It takes under a second a slice, on a worker thread.

    Args:
        segmenter: The prompt model.
        image: The intensities, in the shape of `label_map`.
        display_range: The intensities that are displayed as black and white.
        label_map: The class indices of the whole volume.
        class_index: The structure, from 1. CoganError is raised if no source has it.
        source_indices: The corrected slices along `axis`, which do not change.
        axis: The axis that is normal to the slices.
        slice_range: The slices that may change, by default all. `range(a, b)` with the sources
            `a` and `b` fills only between them.
        should_stop: Polled before each slice. Once it is True, the slices so far are returned.
    """
    images, masks = np.moveaxis(image, axis, 0), np.moveaxis(label_map, axis, 0)
    regions = {index: masks[index] == class_index for index in sorted(source_indices)}
    footprint = np.any(list(regions.values()), axis=0)
    if not footprint.any():
        raise CoganError("The structure is not on this slice. Draw it first, then carry it.")
    yield Progress(STAGE, 0.0)
    crop, model = select_crop(footprint), segmenter.load_model()

    def encode_slice(index: int) -> Any:
        return segmenter.encode_crop(SliceImage(images[index], display_range), crop)

    memories = {
        index: model.encode_memory(encode_slice(index), crop.resample_region(region))
        for index, region in regions.items()
    }
    sources = list(regions)
    allowed = range(len(masks)) if slice_range is None else slice_range
    runs = [(range(a + 1, b), (a, b)) for a, b in pairwise(sources)]
    runs += [(range(sources[-1] + 1, len(masks)), (sources[-1], sources[-1]))]
    runs += [(range(sources[0] - 1, -1, -1), (sources[0], sources[0]))]
    allowed_runs = [(list(takewhile(allowed.__contains__, run)), ends) for run, ends in runs]
    slice_counts = [len(indices) for indices, _ in allowed_runs]
    result = masks.copy()
    for run_index, (indices, ends) in enumerate(allowed_runs):
        recent: deque[Any] = deque(maxlen=RECENT_MEMORY_COUNT)
        is_bounded, previous = ends[0] != ends[1], regions[ends[0]]
        for count, index in enumerate(indices, sum(slice_counts[:run_index]) + 1):
            if should_stop():
                break
            logits, memory = model.track_region(
                encode_slice(index), [memories[end] for end in set(ends)], recent
            )
            recent.appendleft(memory)
            region = crop.restore_logits(logits, footprint.shape) > 0
            if not (is_bounded or _is_continuation(region, previous)):
                break
            previous = region
            result[index] = set_class_region(masks[index], class_index, region)
            yield Progress(STAGE, count / sum(slice_counts))
    return MaskEdit.from_difference(label_map, np.moveaxis(result, 0, axis))


def _is_continuation(region: np.ndarray, previous: np.ndarray) -> bool:
    """Where a structure ends, the model tends to jump to a neighbor that looks like it."""
    return (region & previous).sum() > MIN_OVERLAP_FRACTION * min(region.sum(), previous.sum())
