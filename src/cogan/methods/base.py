"""What all methods share: batches, the optimizer and the segmentation loss."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from cogan.methods.batches import BatchSampler, TrainingBatch
from cogan.methods.discrimination import DiscriminatorTrainer, enable_training_mode
from cogan.methods.losses import compute_miss_loss, compute_segmentation_loss, merge_unknown_classes
from cogan.methods.optimizers import build_optimizer, set_learning_rate
from cogan.methods.recipes import Recipe
from cogan.model.distributed import wrap_data_parallel
from cogan.model.ensemble import EnsembleMember
from cogan.nets.blocks import SeededDropout2d


class TrainingMethod(ABC):
    """The optimization of `generators`, which share a plan and a device, on `sampler`'s data."""

    def __init__(
        self, generators: Sequence[EnsembleMember], recipe: Recipe, sampler: BatchSampler
    ) -> None:
        self.generators, self.recipe, self.sampler = list(generators), recipe, sampler
        self.plan, self.device = generators[0].plan, generators[0].device
        self.step_count = 0
        # The latest values, as tensors where reading one would synchronize with the device.
        self.step_metrics: dict[str, Tensor | float] = {}
        self.discriminator: DiscriminatorTrainer | None = None
        if recipe.adversarial_weight or recipe.uses_selector:
            self.discriminator = DiscriminatorTrainer(generators[0], recipe, sampler.rng)
        for layer in (layer for generator in generators for layer in generator.modules()):
            if isinstance(layer, SeededDropout2d):
                layer.rng = sampler.rng
        self._parallel_networks = [wrap_data_parallel(member.network) for member in generators]
        self.optimizer = build_optimizer(recipe.optimizer, generators, recipe.learning_rate)

    def train_step(self, learning_rate_factor: float, is_semi_supervised_phase: bool) -> None:
        """Train on one batch, at the recipe's learning rate times `learning_rate_factor`."""
        factor = learning_rate_factor if self.recipe.decays_learning_rate else 1
        set_learning_rate(self.optimizer, self.recipe.learning_rate * factor)
        self._optimize(self._sample_batch(is_semi_supervised_phase))
        self.step_count += 1

    @abstractmethod
    def describe_stage(self, is_semi_supervised_phase: bool) -> str:
        """Return the text of the progress display."""

    @property
    def has_converged(self) -> bool:
        """Whether the method's own early-stopping rule is met."""
        return False

    def dump_state(self) -> dict[str, Any]:
        """Return the state that is not tensors, as JSON for a checkpoint."""
        return {"steps": self.step_count}

    def load_state(self, state: dict[str, Any]) -> None:
        """Restore the result of `dump_state`."""
        self.step_count = state["steps"]

    @abstractmethod
    def _optimize(self, batch: TrainingBatch) -> None:
        """Compute the method's losses on `batch`, and update its networks."""

    def _sample_batch(self, is_semi_supervised_phase: bool) -> TrainingBatch:
        recipe, sampler = self.recipe, self.sampler
        size = recipe.labelled_batch_size
        pseudo_count = int(size * recipe.pseudo_label_fraction) * sampler.has_pseudo_labels
        images, targets, unknown = sampler.sample_batch(size - pseudo_count, pseudo_count)
        labelled_count = len(images) - pseudo_count
        if is_semi_supervised_phase and recipe.unlabelled_batch_size:
            unlabelled_images = sampler.sample_unlabelled(recipe.unlabelled_batch_size)
            if unlabelled_images is not None:
                images = torch.cat([images, unlabelled_images])
        return TrainingBatch(images, targets, unknown, labelled_count, is_semi_supervised_phase)

    def _compute_probabilities_and_loss(
        self, generator_index: int, batch: TrainingBatch
    ) -> tuple[Tensor, Tensor]:
        """Return one generator's probabilities for all of `batch`, and its segmentation loss."""
        member, network = self.generators[generator_index], self._parallel_networks[generator_index]
        target_count = len(batch.targets)
        with enable_training_mode(network, self.device):
            logits = network(batch.images[:target_count])
            # In one batch, a generator would learn to output noise on the images without targets:
            # through batch normalization, that raises the labelled images' background logits.
            if target_count < len(batch.images):
                logits = torch.cat([logits, member.network(batch.images[target_count:])])
        log_probabilities = logits.log_softmax(1)
        probabilities = log_probabilities.exp()
        outputs = log_probabilities[:target_count], probabilities[:target_count]
        if batch.unknown is not None:
            outputs = merge_unknown_classes(outputs[0], batch.unknown)
        dice_weight = self.recipe.dice_weights[batch.is_semi_supervised_phase]
        if generator_index in (0, len(self.generators) - 1):
            self.step_metrics[member.spec.name] = batch.compute_label_dice(probabilities)
        loss = compute_segmentation_loss(*outputs, batch.targets, dice_weight)
        if self.recipe.miss_weight:
            loss = loss + self.recipe.miss_weight * compute_miss_loss(*outputs, batch.targets)
        return probabilities, loss
