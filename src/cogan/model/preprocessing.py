"""From a scan to network inputs: validation, normalization and resampling."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from cogan.errors import CoganError
from cogan.io.scan import Scan
from cogan.model.plan import Plan

CT_SCALE = 1000  # preprocessed CT is in thousands of Hounsfield units
MAX_WORKING_PIXEL_COUNT = 2048**2
MAX_NORMALIZED_INTENSITY = 1.5
ROBUST_MEDIAN, ROBUST_SPREAD = 0.45, 0.15  # what a robust normalization maps them to
CHUNK_SLICE_COUNT = 16  # bounds the memory of the float32 copy


def check_compatibility(scan: Scan, plan: Plan) -> None:
    """Raise `CoganError` if `scan` is of another kind than the images that `plan` is for."""
    grid = scan.grid
    if grid.channel_count != plan.channel_count:
        cause = (
            f"has {grid.channel_count} channel(s), and the model's images have {plan.channel_count}"
        )
    elif grid.is_2d != plan.is_2d:
        kinds = ("a volume", "2D") if plan.is_2d else ("a 2D image", "volumes")
        cause = "is {}, and the model's images are {}".format(*kinds)
    elif plan.ct_window and scan.intensity_ranges[0][0] > -20:  # even a tight crop contains fat
        cause = "is not CT in Hounsfield units, and the model's images are"
    elif plan.modality and scan.modality not in ("", plan.modality):
        cause = f"is {scan.modality}, and the model's images are {plan.modality}"
    elif plan.modality == "" and scan.modality == "CT":
        cause = "is CT, and the model's images are not"
    elif np.prod(plan.get_working_size(grid, scan.plane)) > MAX_WORKING_PIXEL_COUNT:
        cause = "has a header with a far wider field of view than the model's images"
    else:
        return
    raise CoganError(f"{scan.source.name} {cause}. Use a model and images of one kind.")


def preprocess_slices(
    scan: Scan, plan: Plan, slice_indices: Sequence[int] | None = None
) -> np.ndarray:
    """Return normalized slices at the working size, as float16 (slice, channel, row, column).

    `slice_indices` defaults to all. The CT window is applied later, by `convert_to_inputs`.
    """
    check_compatibility(scan, plan)
    intensity_ranges = np.array(_get_intensity_ranges(scan, plan), np.float32)
    low, high = torch.from_numpy(intensity_ranges).T[:, :, None, None]
    working_size = plan.get_working_size(scan.grid, scan.plane)
    indices = list(range(scan.shape[0]) if slice_indices is None else slice_indices)
    chunks = []
    for start in range(0, len(indices), CHUNK_SLICE_COUNT):
        pixels = scan.pixels[:, indices[start : start + CHUNK_SLICE_COUNT]].astype(np.float32)
        chunk = (torch.from_numpy(pixels).transpose(0, 1) - low) / (high - low)
        chunk = chunk.clamp(-1, 4) if plan.ct_window else chunk.clamp(0, MAX_NORMALIZED_INTENSITY)
        chunks.append(resize_images(chunk, working_size).half().numpy())
    return np.concatenate(chunks)


def get_neighbor_indices(
    slice_indices: Sequence[int], slice_count: int, thickness_mm: float, plan: Plan
) -> np.ndarray:
    """Return the indices (slice, neighbor) of the slices that make up each 2.5D input."""
    offsets = [round(offset_mm / thickness_mm) for offset_mm in plan.slice_offsets_mm]
    return np.clip(np.add.outer(np.asarray(slice_indices), offsets), 0, slice_count - 1)


def convert_to_inputs(stacks: np.ndarray, plan: Plan) -> Tensor:
    """Return float32 inputs for preprocessed `stacks` (slice, neighbor, channel, row, column)."""
    inputs = torch.from_numpy(np.ascontiguousarray(stacks)).flatten(1, 2).float()
    if plan.ct_window:
        low, high = plan.ct_window
        inputs = (inputs * CT_SCALE - low) / (high - low)
        if plan.normalization == "robust":
            return (ROBUST_MEDIAN + ROBUST_SPREAD * _compute_arcsinh(2 * inputs - 1)).clamp_(min=0)
        inputs = inputs.clamp(0, 1)
    return inputs.clamp(max=1) if plan.fixed_size else inputs


def build_inputs(scan: Scan, plan: Plan, slice_indices: Sequence[int]) -> Tensor:
    """Return the network inputs (slice, input channel, row, column) for some slices of `scan`."""
    neighbor_indices = get_neighbor_indices(slice_indices, scan.shape[0], scan.spacing[0], plan)
    unique_indices, inverse = np.unique(neighbor_indices, return_inverse=True)
    slices = preprocess_slices(scan, plan, unique_indices.tolist())
    return convert_to_inputs(slices[inverse.reshape(neighbor_indices.shape)], plan)


def resize_images(images: Tensor, size: Sequence[int]) -> Tensor:
    """Resize `images` (batch, channel, row, column) bilinearly to `size`, with antialiasing."""
    if tuple(images.shape[-2:]) == tuple(size):
        return images
    is_downsampling = size[0] < images.shape[-2]
    return functional.interpolate(images, tuple(size), mode="bilinear", antialias=is_downsampling)


def pad_or_crop_images(images: Tensor, size: Sequence[int]) -> Tensor:
    """Zero-pad or crop the last two axes of `images` centrally to `size`."""
    margins = []
    for length, target_length in zip(images.shape[:-3:-1], size[::-1], strict=True):
        leading_margin = int((target_length - length) / 2)
        margins += [leading_margin, target_length - length - leading_margin]
    return functional.pad(images, margins)


def _get_intensity_ranges(scan: Scan, plan: Plan) -> list[tuple[float, float]]:
    """Return the values of each channel that preprocessing maps to 0 and 1."""
    if plan.ct_window:
        return [(0, CT_SCALE)]
    if plan.normalization == "range":
        return scan.intensity_ranges
    return [
        (
            median - ROBUST_MEDIAN * spread / ROBUST_SPREAD,
            median + (1 - ROBUST_MEDIAN) * spread / ROBUST_SPREAD,
        )
        for median, spread in scan.body_statistics
    ]


def _compute_arcsinh(values: Tensor) -> Tensor:
    """`torch.asinh` is not vectorized on the CPU."""
    return (values.square().add_(1).sqrt_().add_(values.abs())).log_().copysign_(values)
