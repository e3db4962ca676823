"""Pools of preprocessed slices, held in memory or mapped from disk."""

import math
import shutil
import tempfile
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np
import torch
from torch import Tensor

from cogan.errors import CoganError
from cogan.io.grid import Plane
from cogan.io.structures import IGNORE
from cogan.model.plan import Plan
from cogan.model.planning import MAX_PLANNING_SLICE_COUNT
from cogan.model.preprocessing import pad_or_crop_images, resize_images
from cogan.study.annotations import SliceKey
from cogan.study.split import TrainingSplit, subsample_items
from cogan.tasks import Task, process_items
from cogan.training.image_cache import fill_cache, read_cached_inputs, remove_outdated_entries
from cogan.training.symmetry import find_mirrored_classes

MAX_POOL_BYTES = 2**29
MAX_SYMMETRY_IMAGE_SIZE = 192
MAX_UNLABELLED_VOXEL_COUNT = 2**29  # bounds the time before the first step


@dataclass(frozen=True, eq=False)
class SlicePool:
    """Network inputs, each centered on a canvas of one size."""

    images: Tensor  # float16 (slice, input channel, row, column)
    sizes: Tensor  # (slice, 2): the rows and columns of each slice before padding

    def __len__(self) -> int:
        return len(self.images)

    def to(self, device: torch.device) -> Self:
        """Return the pool with its images on `device`."""
        return replace(self, images=self.images.to(device))


@dataclass(frozen=True, eq=False)
class LabelledPool(SlicePool):
    """Network inputs with their labels."""

    soft_labels: Tensor  # uint8 pixel fractions (slice, each structure then IGNORE, row, column)
    unknown: Tensor | None = None  # (slice, class): True where a label does not cover the class
    is_memory_mapped: bool = False
    is_accepted: Tensor | None = None  # (slice,), on the host: approved, uncorrected model output
    mirrored_classes: tuple[int, ...] | None = None  # of `find_mirrored_classes`

    def to(self, device: torch.device) -> Self:
        """Return the pool on `device`. A memory-mapped pool stays on the host."""
        if self.is_memory_mapped:
            return self
        unknown = None if self.unknown is None else self.unknown.to(device)
        return replace(super().to(device), soft_labels=self.soft_labels.to(device), unknown=unknown)


def build_labelled_pool(
    split: TrainingSplit, plan: Plan
) -> Task[tuple[LabelledPool, list[SliceKey]]]:
    """Return a pool of all labels of `split`, of any plane, and its slices' keys.

    A pool over `MAX_POOL_BYTES` is mapped from a temporary file in the study's directory.
    """
    remove_outdated_entries(split.study, plan)
    mask_values = [*range(1, len(split.structures) + 1), IGNORE]
    canvas_size = _compute_canvas_size(split, plan, split.labels)
    bytes_per_pixel = 2 * plan.input_channel_count + len(mask_values)
    byte_count = len(split.labels) * math.prod(canvas_size) * bytes_per_pixel
    directory = split.study.directory if byte_count > MAX_POOL_BYTES else None
    if directory and byte_count > (free_bytes := shutil.disk_usage(directory).free):
        raise CoganError(
            f"The {len(split.labels):,} labelled slices need {byte_count / 1e9:.1f} GB on the disk "
            f"of {directory} while training, and it has {free_bytes / 1e9:.1f} GB free."
        )
    stage = "Preparing labelled slices"
    pool, keys = yield from load_slices(split, plan, list(split.labels), stage, directory)
    soft_labels = _allocate_zeros((len(keys), len(mask_values), *canvas_size), np.uint8, directory)
    unknown = torch.zeros((len(keys), len(split.structures) + 1), dtype=torch.bool)
    for index, (key, size) in enumerate(zip(keys, pool.sizes.tolist(), strict=True)):
        mask = split.read_mask(key)
        unknown[index, list(split.labels[key].unknown_classes)] = True
        for channel_index, value in enumerate(mask_values):
            # Fractions keep the subpixel position of a boundary at a coarse working size.
            if (region := mask == value).any():
                region_image = torch.from_numpy(region)[None, None].float()
                fractions = resize_images(region_image, size)[0, 0]
                soft_labels[index, channel_index] = pad_or_crop_images(
                    255 * fractions, canvas_size
                ).round()
    is_accepted = torch.tensor([split.is_accepted_output(key) for key in keys])
    labelled_pool = LabelledPool(
        pool.images,
        pool.sizes,
        soft_labels,
        unknown if unknown.any() else None,
        bool(directory),
        is_accepted if is_accepted.any() else None,
        _decide_mirroring(split, plan, keys, pool.images, soft_labels),
    )
    return labelled_pool, keys


def build_unlabelled_pool(
    split: TrainingSplit, plan: Plan, keys: list[SliceKey]
) -> Task[SlicePool]:
    """Return a pool of a random sample of the slices at `keys`, within `MAX_POOL_BYTES`."""
    keys = subsample_items(keys, compute_pool_capacity(split, plan))
    return (yield from load_slices(split, plan, keys, "Preparing unlabelled slices"))[0]


def select_unlabelled_keys(
    split: TrainingSplit, plan: Plan, max_slice_count: int | None = None
) -> list[SliceKey]:
    """Return the unlabelled slices that a training may use: `max_slice_count` of them, or all."""
    cases = list(split.cases.values())
    mean_voxel_count = np.mean([math.prod(case.grid.shape) for case in cases])
    max_case_count = max(int(MAX_UNLABELLED_VOXEL_COUNT / mean_voxel_count), 1)
    keys = [
        key
        for case in subsample_items(cases, max_case_count)
        for key in split.study.list_slice_keys(case, plan.get_prediction_plane(case.grid))
        if key not in split.labels
    ]
    return keys if max_slice_count is None else subsample_items(keys, max_slice_count)


def compute_pool_capacity(split: TrainingSplit, plan: Plan) -> int:
    """Return how many slices, with their soft labels, fit in `MAX_POOL_BYTES`."""
    bytes_per_pixel = 2 * plan.input_channel_count + len(split.structures) + 1
    return max(
        MAX_POOL_BYTES // (math.prod(_compute_canvas_size(split, plan)) * bytes_per_pixel), 1
    )


def _decide_mirroring(
    split: TrainingSplit, plan: Plan, keys: Sequence[SliceKey], images: Tensor, soft_labels: Tensor
) -> tuple[int, ...] | None:
    # The papers have no augmentation, and a sagittal slice's columns run from front to back.
    if plan.fixed_size or any(key.plane == "sagittal" for key in keys):
        return None
    indices = [
        i
        for i, key in enumerate(keys)
        if key.plane in plan.planes and not split.labels[key].is_empty
    ]
    indices = subsample_items(indices, MAX_PLANNING_SLICE_COUNT)
    first_channel = len(plan.slice_offsets_mm) // 2 * plan.channel_count
    step = math.ceil(max(images.shape[2:]) / MAX_SYMMETRY_IMAGE_SIZE)
    return find_mirrored_classes(
        images[indices, first_channel, ::step, ::step].numpy(),
        soft_labels[indices, :-1, ::step, ::step].numpy(),
        [split.cases[keys[index].case_name].patient for index in indices],
    )


def _compute_canvas_size(
    split: TrainingSplit, plan: Plan, keys: Iterable[SliceKey] = ()
) -> tuple[int, int]:
    """Return a size that holds every slice, but at most twice the median. Outliers are cropped."""
    grids = [case.grid for case in split.cases.values()]
    sizes = [plan.get_working_size(grid, plan.get_prediction_plane(grid)) for grid in grids]
    canvas_size = np.minimum(np.max(sizes, axis=0), 2 * np.median(sizes, axis=0))
    for case_name, plane in {key[:2] for key in keys}:
        if plane != plan.get_prediction_plane(grid := split.cases[case_name].grid):
            canvas_size = np.maximum(canvas_size, plan.get_working_size(grid, plane))
    return int(canvas_size[0]), int(canvas_size[1])


def _allocate_zeros(shape: tuple[int, ...], dtype: type, directory: Path | None) -> Tensor:
    """Return zeros in memory, or mapped from an unnamed file in `directory`."""
    if directory is None or not shape[0]:
        return torch.from_numpy(np.zeros(shape, dtype))
    with tempfile.TemporaryFile(dir=directory) as file:
        for _ in range(shape[0]):  # a sparse file would turn a full disk into SIGBUS
            file.write(np.zeros(shape[1:], dtype).data)
        file.flush()
        return torch.from_numpy(np.memmap(file, dtype, "r+", shape=shape))


def load_slices(
    split: TrainingSplit,
    plan: Plan,
    keys: list[SliceKey],
    stage: str,
    directory: Path | None = None,
) -> Task[tuple[SlicePool, list[SliceKey]]]:
    """Return a pool of the slices at `keys`, and the keys of those whose images could be read."""
    yield from fill_cache(split, plan, keys, "Reading images")
    canvas_size = _compute_canvas_size(split, plan, keys)
    keys_by_view: dict[tuple[str, Plane], list[SliceKey]] = defaultdict(list)
    for key in keys:
        keys_by_view[key.case_name, key.plane].append(key)
    images = _allocate_zeros(
        (len(keys), plan.input_channel_count, *canvas_size), np.float16, directory
    )
    loaded_keys: list[SliceKey] = []
    sizes: list[Sequence[int]] = []

    def load_view(view_keys: list[SliceKey]) -> None:
        inputs = read_cached_inputs(split.study, plan, view_keys, torch.float16)
        start = len(loaded_keys)
        images[start : start + len(inputs)] = pad_or_crop_images(inputs, canvas_size)
        loaded_keys.extend(view_keys)
        sizes.extend([inputs.shape[-2:]] * len(inputs))

    yield from process_items(stage, keys_by_view.values(), load_view)
    return SlicePool(images[: len(loaded_keys)], torch.tensor(sizes).reshape(-1, 2)), loaded_keys
