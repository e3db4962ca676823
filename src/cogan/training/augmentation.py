"""Data augmentation of batches (slice, channel, row, column).

Random parameters are drawn on the CPU, and all work on pixels is done on the images' device.
"""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

MAX_ZOOM = 1.22
MAX_ANISOTROPIC_ZOOM = 1.08
MAX_ELASTIC_DISPLACEMENT = 0.05  # as a fraction of half a patch
ELASTIC_GRID_SIZE = 5  # control points along each axis
IDENTITY_PROBABILITY = 0.2  # interpolation blurs, and images are sharp at prediction
MAX_LOG_GAMMA, MAX_LOG_GAIN, MAX_OFFSET, MAX_NOISE = 0.35, 0.2, 0.05, 0.03
GIN_FRACTION, MAX_GIN_WEIGHT = 0.5, 0.7  # of the samples, and in the blend with the image
GIN_WIDTHS = (1, 2, 2, 1)


class SpatialTransforms(NamedTuple):
    """For each sample, the map from patch coordinates to canvas coordinates, both from -1 to 1."""

    affines: Tensor  # (sample, 2, 3)
    displacements: Tensor  # (sample, 2, control row, control column)


def sample_symmetric_uniform(rng: torch.Generator, *shape: int) -> Tensor:
    """Return a tensor of `shape`, uniform from -1 to 1."""
    return 2 * torch.rand(shape, generator=rng) - 1


def move_to_device(values: Tensor, device: torch.device) -> Tensor:
    """Return `values` on `device`, without synchronizing with it."""
    return values.to(device, non_blocking=device.type == "cuda")


def sample_spatial_transforms(
    centers: Tensor,
    canvas_size: Sequence[int],
    patch_size: tuple[int, int],
    rng: torch.Generator,
    max_rotation_degrees: float,
) -> SpatialTransforms:
    """Return random rotations, zooms and elastic deformations of patches around `centers`.

    `centers` are (sample, row and column) in pixels from the middle of the canvas.
    """
    count = len(centers)
    is_warped = torch.rand(count, generator=rng) > IDENTITY_PROBABILITY
    angles = is_warped * sample_symmetric_uniform(rng, count) * math.radians(max_rotation_degrees)
    zooms = MAX_ZOOM ** sample_symmetric_uniform(rng, count, 1)
    zooms = zooms * MAX_ANISOTROPIC_ZOOM ** sample_symmetric_uniform(rng, count, 2)
    zooms = torch.where(is_warped[:, None], zooms, 1.0)
    canvas_xy, patch_xy = torch.tensor(canvas_size[::-1]), torch.tensor(patch_size[::-1])
    pixel_aligned_centers = centers.flip(1).round() + (canvas_xy - patch_xy) % 2 / 2
    cosines, sines = angles.cos(), angles.sin()
    rotations = torch.stack([cosines, -sines, sines, cosines], 1).view(-1, 2, 2)
    linear_parts = rotations * (zooms * patch_xy)[:, None]
    affines = (
        torch.cat([linear_parts, 2 * pixel_aligned_centers[..., None]], 2) / canvas_xy[:, None]
    )
    offsets = (
        sample_symmetric_uniform(rng, count, 2, ELASTIC_GRID_SIZE**2) * is_warped[:, None, None]
    )
    displacements = affines[..., :2] @ (offsets * MAX_ELASTIC_DISPLACEMENT)
    return SpatialTransforms(affines, displacements.unflatten(2, (ELASTIC_GRID_SIZE,) * 2))


def apply_spatial_transforms(
    batches: Sequence[Tensor], transforms: SpatialTransforms, patch_size: tuple[int, int]
) -> list[Tensor]:
    """Return float32 patches of each of `batches`, such as images and their soft labels."""
    device, size = batches[0].device, [len(transforms.affines), 1, *patch_size]
    affines = move_to_device(transforms.affines, device)
    grid = functional.affine_grid(affines, size, align_corners=False)
    displacements = move_to_device(transforms.displacements, device)
    grid += functional.interpolate(
        displacements, patch_size, mode="bicubic", align_corners=True
    ).movedim(1, 3)
    return [functional.grid_sample(batch.float(), grid, align_corners=False) for batch in batches]


def augment_intensity(
    images: Tensor, channel_count: int, rng: torch.Generator, strength: float = 1.0
) -> Tensor:
    """Apply GIN, gamma, gain, a bias field, an offset and Gaussian noise, at `strength` 0 to 1.

    `images` hold slices of `channel_count` channels each, and each channel has a gain of its own.
    """
    count, device = len(images), images.device
    indices = move_to_device(
        torch.randperm(count, generator=rng)[: int(GIN_FRACTION * count)], device
    )
    if len(indices):
        images = images.index_copy(0, indices, apply_gin(images[indices], rng, strength))
    parameters = sample_symmetric_uniform(rng, 3, count, 1, 1, 1) * strength
    log_gamma, offset, noise_level = move_to_device(parameters, device)
    log_field = sample_symmetric_uniform(rng, count, 1, 3, 3)
    log_field = log_field + sample_symmetric_uniform(rng, count, channel_count, 1, 1)
    coarse_field = move_to_device((log_field * MAX_LOG_GAIN * strength).exp(), device)
    field = functional.interpolate(
        coarse_field, images.shape[2:], mode="bilinear", align_corners=True
    )
    noise = move_to_device(torch.randn(images.shape[1:], generator=rng), device)
    images = images.clamp(min=1e-4).log_().mul_((MAX_LOG_GAMMA * log_gamma).exp()).exp_()
    images.unflatten(1, (-1, channel_count)).mul_(field[:, None])
    return images.add_(MAX_OFFSET * offset).addcmul_(noise, MAX_NOISE * noise_level)


def apply_gin(images: Tensor, rng: torch.Generator, strength: float) -> Tensor:
    """Blend each image with its output from a random shallow network (Ouyang et al., 2022).

    All channels of an image pass through the same network. Its mean and variance are restored.
    """
    count, device = len(images), images.device
    features = images.transpose(0, 1)  # each sample is a group of a convolution
    for in_width, width in pairwise(GIN_WIDTHS):
        kernels = move_to_device(torch.randn(count * width, in_width, 3, 3, generator=rng), device)
        biases = move_to_device(torch.randn(count * width, generator=rng), device)
        padded = functional.pad(features, (1, 1, 1, 1), mode="replicate")
        features = functional.conv2d(padded, kernels, biases, groups=count)
        features = functional.leaky_relu_(features) if width > 1 else features
    outputs, axes = features.transpose(0, 1), (1, 2, 3)
    outputs = outputs - outputs.mean(axes, keepdim=True)
    means = images.mean(axes, keepdim=True)
    output_norms, norms = (
        torch.linalg.vector_norm(values, dim=axes, keepdim=True)
        for values in (outputs, images - means)
    )
    weights = torch.rand(count, 1, 1, 1, generator=rng) * MAX_GIN_WEIGHT * strength
    return images.lerp(
        means.addcmul(outputs, norms / (output_norms + 1e-2)), move_to_device(weights, device)
    )
