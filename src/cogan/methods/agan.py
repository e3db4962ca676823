"""AGAN: a discriminator scores both generators, and a selector trains the lower-scoring one."""

from dataclasses import replace
from typing import Any

import torch

from cogan.methods.base import TrainingMethod
from cogan.methods.batches import TrainingBatch
from cogan.methods.discrimination import DiscriminatorTrainer
from cogan.methods.optimizers import apply_gradient_step
from cogan.methods.selector import SELECTOR_SCHEMA, Selector
from cogan.model.distributed import all_reduce_mean
from cogan.model.ensemble import predict_members
from cogan.study.run_record import get_score_key


class Agan(TrainingMethod):
    """Updates one generator in each step. A round is `recipe.discriminator_interval` steps."""

    discriminator: DiscriminatorTrainer
    selector = Selector()

    def describe_stage(self, is_semi_supervised_phase: bool) -> str:
        return f"The selector is training {self.generators[self.selector.active_index].spec.name}"

    @property
    def has_converged(self) -> bool:
        return self.selector.has_converged

    def dump_state(self) -> dict[str, Any]:
        return {**super().dump_state(), "selector": SELECTOR_SCHEMA.dump(self.selector)}

    def load_state(self, state: dict[str, Any]) -> None:
        super().load_state(state)
        self._set_selector(SELECTOR_SCHEMA.load(state["selector"]))

    def _optimize(self, batch: TrainingBatch) -> None:
        probabilities, loss = self._compute_probabilities_and_loss(
            self.selector.active_index, batch
        )
        if batch.is_semi_supervised_phase and self.recipe.adversarial_weight:
            loss = loss + self.discriminator.compute_adversarial_loss(batch, probabilities)
        apply_gradient_step(self.optimizer, loss)
        if (self.step_count + 1) % self.recipe.discriminator_interval == 0:
            self._finish_round(batch)

    def _finish_round(self, batch: TrainingBatch) -> None:
        """Score both generators on the same labelled samples, and update the selector."""
        maps = list(predict_members(self.generators, batch.images[: batch.labelled_count]))
        metrics = [
            *self.discriminator.train_step(batch, maps),
            *map(batch.compute_label_dice, maps),
        ]
        first_score, second_score, first_dice, second_dice = all_reduce_mean(
            torch.stack(metrics).tolist()
        )
        scores, dices = (first_score, second_score), (first_dice, second_dice)
        self._set_selector(self.selector.advance(scores, dices, self.recipe.max_turn_length))
        for member, score in zip(self.generators, scores, strict=True):
            self.step_metrics[get_score_key(member.spec.name)] = score

    def _set_selector(self, selector: Selector) -> None:
        self.selector = selector
        for member, weight in zip(self.generators, selector.member_weights, strict=True):
            member.spec = replace(member.spec, weight=weight)
