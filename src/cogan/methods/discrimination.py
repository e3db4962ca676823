"""The discriminator's side of adversarial training."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import torch
from torch import Tensor, nn

from cogan.methods.batches import TrainingBatch
from cogan.methods.losses import compute_gan_loss
from cogan.methods.optimizers import apply_gradient_step, build_optimizer
from cogan.methods.recipes import Recipe
from cogan.model.device import autocast
from cogan.model.distributed import wrap_data_parallel
from cogan.model.ensemble import EnsembleMember
from cogan.nets.blocks import initialize_weights
from cogan.nets.discriminators import AganDiscriminator, DiffCoGanDiscriminator, FastDiscriminator
from cogan.nets.memory_format import get_memory_format


@contextmanager
def enable_training_mode(network: nn.Module, device: torch.device) -> Iterator[None]:
    """Put `network` in training mode under autocast, and in evaluation mode afterwards."""
    try:
        with autocast(device):
            network.train()
            yield
    finally:
        network.eval()


class DiscriminatorTrainer:
    """A discriminator for the outputs of `generator`, with its optimizer and losses."""

    def __init__(self, generator: EnsembleMember, recipe: Recipe, rng: torch.Generator) -> None:
        self._recipe, self._device = recipe, generator.device
        self.network = _build_discriminator(generator, recipe).eval()
        initialize_weights(self.network, rng)
        self.network.to(self._device, memory_format=get_memory_format(self._device))  # type: ignore[call-overload]
        self._parallel_network = wrap_data_parallel(self.network)
        self.optimizer = build_optimizer(
            recipe.discriminator_optimizer, [self.network], recipe.discriminator_learning_rate
        )

    def compute_adversarial_loss(self, batch: TrainingBatch, probabilities: Tensor) -> Tensor:
        """Return the weighted loss of a generator whose `probabilities` should pass as labels."""
        self.network.requires_grad_(False)
        with autocast(self._device):
            logits = self.network(batch.images, self._select_foreground(probabilities))
        self.network.requires_grad_(True)
        loss = compute_gan_loss(logits, batch.labelled_count, is_real=True)
        return self._recipe.adversarial_weight * loss

    def train_step(self, batch: TrainingBatch, fake_maps: Sequence[Tensor]) -> list[Tensor]:
        """Update the discriminator, and return its prior score, 0 to 1, for each of `fake_maps`."""
        labelled_count = batch.labelled_count
        real_maps = batch.targets[:labelled_count]
        if batch.unknown is not None:  # otherwise it would learn that labels lack those structures
            unknown = batch.unknown[:labelled_count] * real_maps[:, :1]
            real_maps = real_maps + unknown * fake_maps[0][:labelled_count]
        maps = [real_maps, *fake_maps]
        # In separate batches, the batch statistics alone would separate real from fake.
        images = torch.cat([batch.images[: len(part)] for part in maps])
        with enable_training_mode(self._parallel_network, self._device):
            logits = self._parallel_network(
                images, self._select_foreground(torch.cat(maps).detach())
            )
        real_logits, *fake_logits = logits.split([len(part) for part in maps])
        fake_losses = [
            compute_gan_loss(part, labelled_count, is_real=False) for part in fake_logits
        ]
        fake_loss = torch.stack(fake_losses).mean()
        real_loss = compute_gan_loss(real_logits, labelled_count, is_real=True)
        apply_gradient_step(self.optimizer, real_loss + fake_loss)
        return [part.detach().sigmoid().mean() for part in fake_logits]

    def _select_foreground(self, probabilities: Tensor) -> Tensor:
        """Drop the background, and binarize with a straight-through gradient if the recipe does."""
        foreground = probabilities[:, 1:]
        if self._recipe.binarizes_maps:
            return foreground + (foreground.round() - foreground).detach()
        return foreground


def _build_discriminator(generator: EnsembleMember, recipe: Recipe) -> nn.Module:
    plan, multiplies = generator.plan, recipe.discriminator_fusion == "product"
    channel_counts = plan.input_channel_count, generator.network.dimensions.class_count - 1
    if plan.fixed_size:
        architecture = DiffCoGanDiscriminator if multiplies else AganDiscriminator
        return architecture(*channel_counts, plan.fixed_size)
    return FastDiscriminator(*channel_counts, 2 * plan.pixel_unshuffle_factor, multiplies)
