"""A model's probabilities for a scan, at the working size."""

from collections.abc import Iterator, Sequence
from itertools import chain, pairwise
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from cogan.inference.localization import Candidates, find_candidates, get_sampling_step
from cogan.io.grid import Grid, Plane, change_plane
from cogan.io.scan import Scan, read_scan
from cogan.model import multiplanar
from cogan.model.ensemble import predict_members
from cogan.model.model import Model
from cogan.model.plan import Plan
from cogan.model.preprocessing import (
    convert_to_inputs,
    get_neighbor_indices,
    preprocess_slices,
    resize_images,
)

MAX_BATCH_PIXEL_COUNT = 2**19
MIN_LOCALIZED_CELL_COUNT = 2**19  # a smaller volume takes about a second
MIN_LOCALIZER_WEIGHT = 0.25  # a generator with less says too little about the ensemble
# Probabilities are smoothed across slices up to this thickness. Thicker slices differ too much.
MAX_SMOOTHED_THICKNESS_CELLS, NEIGHBOR_WEIGHT = 1.25, 0.45


class ProbabilityBatch(NamedTuple):
    """The probabilities of consecutive slices."""

    slice_indices: range
    by_generator: Tensor  # (each of `Model.generator_names`, slice, class, row, column)
    ensemble: Tensor  # (slice, class, row, column)


def predict_probabilities(
    model: Model, volume: np.ndarray, grid: Grid, plane: Plane
) -> Iterator[ProbabilityBatch]:
    """Yield the probabilities of all slices of `volume`, in batches of bounded memory.

    The ensemble's are the generators' weighted mean, smoothed across thin slices, and averaged with
    the orthogonal members' so that each plane has the same weight.

    Args:
        model: The model to apply. To predict many volumes, pass the result of its `freeze`.
        volume: The result of `preprocess_slices` for a whole scan.
        grid: The scan's grid.
        plane: The plane of `volume`.
    """
    model, plan, thickness = model.freeze(), model.plan, grid.get_view_spacing(plane)[0]
    orthogonal, previous_slice = _predict_orthogonal_planes(model, volume, grid, plane), None
    candidates = _localize_structures(model, volume, thickness) if orthogonal is None else None
    ranges = _split_into_batches(range(len(volume)), volume)
    batches = (_predict_generators(model, volume, r, thickness, candidates) for r in ranges)
    is_smoothed = (
        plan.neighbor_spacing_mm and thickness <= MAX_SMOOTHED_THICKNESS_CELLS * plan.cell_size
    )
    for indices, (batch, next_batch) in zip(ranges, pairwise(chain(batches, [None])), strict=True):
        assert batch is not None
        ensemble = model.average_generators(batch)
        if is_smoothed:
            before = ensemble[:1] if previous_slice is None else previous_slice
            after = (
                ensemble[-1:] if next_batch is None else model.average_generators(next_batch[:, :1])
            )
            padded, previous_slice = torch.cat([before, ensemble, after]), ensemble[-1:]
            ensemble = ensemble.lerp((padded[:-2] + padded[2:]) / 2, NEIGHBOR_WEIGHT)
        if orthogonal is not None:
            plane_count = len(model.orthogonal_members)
            ensemble = ensemble.lerp(orthogonal[indices], plane_count / (plane_count + 1))
        yield ProbabilityBatch(indices, batch[:: model.outer_generator_step], ensemble)


def predict_foreground_maps(model: Model, scan: Scan, class_indices: Sequence[int]) -> np.ndarray:
    """Return the summed probability of `class_indices` on the grid of `scan`, from 0 to 255.

    The result is uint8 (map, slice, row, column), with the maps of the first generator, the last
    generator and the ensemble. A class that the model does not have adds nothing.
    """
    plane = model.plan.get_prediction_plane(scan.grid)
    input_scan = scan if plane == scan.plane else read_scan(scan.source, plane)
    learned_classes = [index for index in class_indices if index <= len(model.structures)]
    volumes = np.zeros((3, *input_scan.shape), np.uint8)
    volume = preprocess_slices(input_scan, model.plan)
    for indices, by_generator, ensemble in predict_probabilities(model, volume, scan.grid, plane):
        maps = torch.stack([by_generator[0], by_generator[-1], ensemble])[
            :, :, learned_classes
        ].sum(2)
        volumes[:, indices] = (255 * resize_images(maps, input_scan.shape[1:])).round().numpy()
    return np.stack([change_plane(volume, plane, scan.plane) for volume in volumes])


def _split_into_batches(slice_indices: range, volume: np.ndarray) -> list[range]:
    batch_size = max(MAX_BATCH_PIXEL_COUNT // volume[0, 0].size, 1)
    return [slice_indices[i : i + batch_size] for i in range(0, len(slice_indices), batch_size)]


def _localize_structures(model: Model, volume: np.ndarray, thickness: float) -> Candidates | None:
    """Return the part of `volume` to segment, or None for all of it."""
    plan = model.plan
    localizers = [
        g for g in model.generators if g.spec.is_localizer and g.spec.weight >= MIN_LOCALIZER_WEIGHT
    ]
    cell_count = volume[:, 0].size // plan.pixel_unshuffle_factor**2
    step = get_sampling_step(plan, thickness)
    # A lone generator gains nothing from localizing on every slice.
    is_redundant = len(model.generators) == 1 and step == 1
    if not localizers or plan.is_2d or is_redundant or cell_count < MIN_LOCALIZED_CELL_COUNT:
        return None
    batches = (
        (indices, localizers[0].predict(_stack_inputs(volume, indices, thickness, plan)))
        for indices in _split_into_batches(range(0, len(volume), step), volume)
    )
    return find_candidates(batches, volume[:, 0].shape, step, plan)


def _predict_generators(
    model: Model,
    volume: np.ndarray,
    slice_indices: range,
    thickness: float,
    candidates: Candidates | None,
) -> Tensor:
    """Return `predict_generators` of `slice_indices`, with background outside `candidates`."""
    if not candidates:
        return model.predict_generators(_stack_inputs(volume, slice_indices, thickness, model.plan))
    class_count = len(model.structures) + 1
    probabilities = torch.zeros(
        len(model.generators), len(slice_indices), class_count, *volume.shape[2:]
    )
    probabilities[:, :, 0] = 1
    if indices := candidates.get_slice_indices(slice_indices):
        inputs, region = (
            _stack_inputs(volume, indices, thickness, model.plan),
            candidates.get_region(indices),
        )
        probabilities[:, list(map(slice_indices.index, indices))] = predict_members(
            model.generators, inputs, region
        )
    return probabilities


def _stack_inputs(
    volume: np.ndarray, slice_indices: Sequence[int], thickness: float, plan: Plan
) -> Tensor:
    """Return the network inputs for `slice_indices` of the preprocessed `volume`."""
    neighbor_indices = get_neighbor_indices(slice_indices, len(volume), thickness, plan)
    # A slice is the neighbor of many others, so it is converted before it is repeated.
    unique_indices, inverse = np.unique(neighbor_indices, return_inverse=True)
    inputs = convert_to_inputs(volume[unique_indices, None], plan)
    return inputs[torch.from_numpy(inverse.reshape(neighbor_indices.shape))].flatten(1, 2)


def _predict_orthogonal_planes(
    model: Model, volume: np.ndarray, grid: Grid, plane: Plane
) -> Tensor | None:
    """Return the orthogonal members' mean (slice, class, row, column), if they apply to `grid`."""
    plan, members = model.plan, model.orthogonal_members
    if not (members and multiplanar.supports_orthogonal_planes(plan, grid, plane)):
        return None
    depth = multiplanar.compute_isotropic_depth(plan, grid, plane)
    maps = []
    for member in members:
        axis = member.spec.slice_axis
        inputs = multiplanar.build_orthogonal_inputs(volume, member.plan, depth, axis)
        maps.append(member.predict(inputs).swapaxes(0, axis))
    return multiplanar.resample_depth(torch.stack(maps).mean(0), len(volume))
