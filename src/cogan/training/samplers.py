"""Sampling augmented batches from slice pools."""

import torch
from torch import Tensor

from cogan.methods.batches import Batch
from cogan.model.plan import Plan
from cogan.training import augmentation
from cogan.training.augmentation import move_to_device, sample_symmetric_uniform
from cogan.training.locations import LocationSampler, compute_slice_weights, sample_uniform_centers
from cogan.training.pools import LabelledPool, SlicePool

JITTER_FRACTION = 0.1  # of a patch


class PatchSampler:
    """Samples augmented patches, with foreground oversampling.

    Args:
        plan: Gives the patch size and the rotation range.
        device: Where the pools are kept and the batches are built.
        labelled_pool: The labelled slices.
        unlabelled_pool: The unlabelled slices, if any.
        seed: Of `rng`.
        intensity_strength: A factor, from 0 to 1, on all intensity augmentation.
    """

    def __init__(
        self,
        plan: Plan,
        device: torch.device,
        labelled_pool: LabelledPool,
        unlabelled_pool: SlicePool | None,
        seed: int,
        intensity_strength: float = 1.0,
    ) -> None:
        self.rng = torch.Generator().manual_seed(seed)
        self._plan, self._device, self._intensity_strength = plan, device, intensity_strength
        self._unlabelled_pool = unlabelled_pool.to(device) if unlabelled_pool else None
        self._pseudo_labelled: tuple[LabelledPool, LocationSampler] | None = None
        self.set_labelled_pool(labelled_pool)

    @property
    def has_pseudo_labels(self) -> bool:
        """Whether a pool of pseudo-labels is set."""
        return self._pseudo_labelled is not None

    def set_labelled_pool(self, pool: LabelledPool, slice_weights: Tensor | None = None) -> None:
        """Sample labels from `pool` from now on, with `slice_weights` as in `LocationSampler`."""
        self._labelled = pool.to(self._device), LocationSampler(pool, slice_weights)
        classes = pool.mirrored_classes
        self._mirrored_classes = torch.tensor(classes, device=self._device) if classes else None

    def set_pseudo_labelled_pool(self, pool: LabelledPool | None) -> None:
        """Sample pseudo-labels from `pool` from now on."""
        self._pseudo_labelled = (pool.to(self._device), LocationSampler(pool)) if pool else None

    def sample_batch(self, labelled_count: int, pseudo_labelled_count: int = 0) -> Batch:
        """Return augmented patches with their soft labels, the labelled ones first."""
        batch = self._sample_patches(*self._labelled, labelled_count)
        if self._pseudo_labelled and pseudo_labelled_count:
            pseudo_labelled = self._sample_patches(*self._pseudo_labelled, pseudo_labelled_count)
            batch = _concatenate_batches(batch, pseudo_labelled)
        if self._mirrored_classes is not None:
            batch = self._mirror_samples(batch, self._mirrored_classes)
        images = augmentation.augment_intensity(
            batch.images, self._plan.channel_count, self.rng, self._intensity_strength
        )
        return batch._replace(images=images)

    def sample_unlabelled(self, batch_size: int) -> Tensor | None:
        """Return `batch_size` spatially augmented patches, or None if the pool is empty."""
        if not (pool := self._unlabelled_pool):
            return None
        indices = torch.randint(len(pool), (batch_size,), generator=self.rng)
        centers = sample_uniform_centers(pool, indices, self.rng)
        return self._extract_patches(pool, indices, centers)[0]

    def _sample_patches(self, pool: LabelledPool, locations: LocationSampler, count: int) -> Batch:
        indices, centers = locations.sample_locations(count, self._plan.patch_size, self.rng)
        images, soft_labels = self._extract_patches(pool, indices, centers, pool.soft_labels)
        return _build_labelled_batch(pool, indices, images, soft_labels)

    def _mirror_samples(self, batch: Batch, classes: Tensor) -> Batch:
        """Flip a random half of `batch` left to right, where each class becomes its `classes`."""
        is_mirrored = torch.rand(len(batch.images), 1, 1, 1, generator=self.rng) < 0.5
        is_mirrored, (images, targets, unknown) = move_to_device(is_mirrored, self._device), batch
        return Batch(
            torch.where(is_mirrored, images.flip(3), images),
            torch.where(is_mirrored, targets[:, classes].flip(3), targets),
            None if unknown is None else torch.where(is_mirrored, unknown[:, classes], unknown),
        )

    def _extract_patches(
        self, pool: SlicePool, indices: Tensor, centers: Tensor, *labels: Tensor
    ) -> list[Tensor]:
        """Return warped patches of the images at `indices`, and the same patches of `labels`."""
        patch_size = self._plan.patch_size
        margins = (pool.sizes[indices] - torch.tensor(patch_size)).clamp(min=0) / 2
        jitter = sample_symmetric_uniform(self.rng, len(indices), 2) * torch.tensor(patch_size)
        transforms = augmentation.sample_spatial_transforms(
            centers.clamp(-margins, margins) + JITTER_FRACTION * jitter,
            pool.images.shape[-2:],
            patch_size,
            self.rng,
            self._plan.max_rotation_degrees,
        )
        batches = [_gather(slices, indices, self._device) for slices in (pool.images, *labels)]
        return augmentation.apply_spatial_transforms(batches, transforms, patch_size)


class WholeSliceSampler:
    """Samples whole slices without replacement. Neither paper mentions augmentation."""

    has_pseudo_labels = False

    def __init__(
        self,
        device: torch.device,
        labelled_pool: LabelledPool,
        unlabelled_pool: SlicePool,
        seed: int,
    ) -> None:
        self.rng, self._device = torch.Generator().manual_seed(seed), device
        self._labelled_pool, self._unlabelled_pool = (
            labelled_pool.to(device),
            unlabelled_pool.to(device),
        )

    def sample_batch(self, labelled_count: int, pseudo_labelled_count: int = 0) -> Batch:
        """Return up to `labelled_count` slices with their soft labels."""
        pool = self._labelled_pool
        if pool.is_accepted is None:
            indices = torch.randperm(len(pool), generator=self.rng)[:labelled_count]
        else:
            weights = compute_slice_weights(pool.is_accepted)
            indices = torch.multinomial(weights, min(labelled_count, len(pool)), generator=self.rng)
        images, soft_labels = (
            _gather(t, indices, self._device) for t in (pool.images, pool.soft_labels)
        )
        return _build_labelled_batch(pool, indices, images.float(), soft_labels)

    def sample_unlabelled(self, batch_size: int) -> Tensor | None:
        """Return up to `batch_size` slices, or None if the pool is empty."""
        if not (pool := self._unlabelled_pool):
            return None
        indices = torch.randperm(len(pool), generator=self.rng)[:batch_size]
        return _gather(pool.images, indices, self._device).float()


def _gather(values: Tensor, indices: Tensor, device: torch.device) -> Tensor:
    """Return `values[indices]` on `device`. A memory-mapped pool is indexed on the host."""
    return values[move_to_device(indices, values.device)].to(device)


def _build_labelled_batch(
    pool: LabelledPool, indices: Tensor, images: Tensor, soft_labels: Tensor
) -> Batch:
    fractions = soft_labels / 255
    background = (1 - fractions.sum(1, keepdim=True)).clamp(min=0)
    targets = torch.cat([background, fractions[:, :-1]], 1)
    if pool.unknown is None:
        return Batch(images, targets)
    unknown = _gather(pool.unknown, indices, targets.device)
    return Batch(images, targets, unknown[..., None, None])


def _concatenate_batches(first: Batch, second: Batch) -> Batch:
    images, targets = (
        torch.cat([first.images, second.images]),
        torch.cat([first.targets, second.targets]),
    )
    if first.unknown is None and second.unknown is None:
        return Batch(images, targets)
    unknown = [
        torch.zeros_like(batch.targets[..., :1, :1], dtype=torch.bool)
        if batch.unknown is None
        else batch.unknown
        for batch in (first, second)
    ]
    return Batch(images, targets, torch.cat(unknown))
