"""Diff-CoGAN: co-training of two different generators, with a discriminator on their intersection.

Every baseline is this step too, with one generator or with some loss weights at zero.
"""

from functools import reduce

import torch

from cogan.methods.base import TrainingMethod
from cogan.methods.batches import TrainingBatch
from cogan.methods.losses import compute_similarity_loss
from cogan.methods.optimizers import apply_gradient_step
from cogan.study.run_record import DISCRIMINATOR_SCORE


class DiffCoGan(TrainingMethod):
    """Updates all generators in each step."""

    def describe_stage(self, is_semi_supervised_phase: bool) -> str:
        if is_semi_supervised_phase and self.recipe.similarity_weight:
            return "G1 and G2 are training each other"
        if is_semi_supervised_phase and self.discriminator:
            return "Learning from your labels and the discriminator"
        return "Learning from your labels"

    def _optimize(self, batch: TrainingBatch) -> None:
        recipe = self.recipe
        results = [
            self._compute_probabilities_and_loss(i, batch) for i in range(len(self.generators))
        ]
        maps, losses = map(list, zip(*results, strict=True))
        del maps[1:-1]  # an extra member of the ensemble has only its segmentation loss
        if batch.is_semi_supervised_phase and recipe.similarity_weight:
            similarity_loss = compute_similarity_loss(maps[0], maps[1], batch.labelled_count)
            losses.append(recipe.similarity_weight * similarity_loss)
        discriminator = self.discriminator if batch.is_semi_supervised_phase else None
        if discriminator:
            # The intersection is a product, so that its gradient reaches every generator.
            maps = [reduce(torch.mul, maps)] if recipe.uses_intersection else maps
            losses += [discriminator.compute_adversarial_loss(batch, fake) for fake in maps]
        apply_gradient_step(self.optimizer, torch.stack(losses).sum())
        if discriminator and self.step_count % recipe.discriminator_interval == 0:
            scores = discriminator.train_step(batch, maps)
            self.step_metrics[DISCRIMINATOR_SCORE] = torch.stack(scores).mean()
