"""The expected losses are computed independently, in NumPy, from the paper's equations."""

from collections import defaultdict

import numpy as np
import pytest
import torch
from helpers import SMALL_PAPER_RECIPE_CHANGES, build_test_method, flatten_parameters

from cogan.methods import base, diff_cogan, discrimination


def compute_bce(predicted, target):
    return -np.mean(target * np.log(predicted) + (1 - target) * np.log(1 - predicted))


def compute_smoothed_dice(first, second):
    return (2 * np.sum(first * second) + 1) / (first.sum() + second.sum() + 1)


def build_small_method(study, name="diff-cogan", **changes):
    return build_test_method(study, name, recipe="paper", **SMALL_PAPER_RECIPE_CHANGES | changes)


@pytest.fixture
def zero_segmentation_loss(monkeypatch):
    monkeypatch.setattr(base, "compute_segmentation_loss", lambda logs, *_: 0 * logs.sum())


class RecordedStep:
    """One training step, with the inputs, outputs, losses and gradients of its networks."""

    def __init__(self, method, monkeypatch, is_semi_supervised_phase=True):
        self.networks = [member.network for member in method.generators]
        self.outputs_by_generator = defaultdict(list)
        self.discriminator_inputs, self.scores, self.losses, self.has_gradients = [], [], [], []
        for network in self.networks:
            network.register_forward_hook(self._record_generator)
        if method.discriminator:
            self.networks.append(method.discriminator.network)
            self.networks[-1].register_forward_hook(self._record_discriminator)
        for module in (diff_cogan, discrimination):
            monkeypatch.setattr(module, "apply_gradient_step", self._record_loss)
        batch = method.sampler.sample_batch(8)
        method.sampler.sample_batch = lambda *_: batch
        self.targets = batch.targets[:, 1].double().numpy()
        method.train_step(1.0, is_semi_supervised_phase)
        self.maps = [np.concatenate(outputs) for outputs in self.outputs_by_generator.values()]

    def _record_generator(self, network, _, logits):
        self.outputs_by_generator[network].append(logits[:, 1].detach().double().sigmoid().numpy())

    def _record_discriminator(self, _, inputs, logits):
        self.discriminator_inputs.append(inputs[1][:, 0].detach().numpy())
        self.scores.append(logits.detach().double().sigmoid().numpy())

    def _record_loss(self, _, loss):
        for network in self.networks:
            network.zero_grad()
        loss.backward()
        self.losses.append(loss.item())
        self.has_gradients.append(
            [
                any(p.grad is not None and p.grad.any() for p in network.parameters())
                for network in self.networks
            ]
        )


def test_supervised_step_follows_equations_1_to_4(study, monkeypatch):
    step = RecordedStep(build_small_method(study), monkeypatch, is_semi_supervised_phase=False)
    expected = sum(compute_bce(maps, step.targets) for maps in step.maps)
    assert step.losses == pytest.approx([expected], 1e-5)
    assert step.has_gradients == [[True, True, False]]


def test_semi_supervised_step_follows_equations_5_to_16(study, monkeypatch):
    step = RecordedStep(build_small_method(study), monkeypatch)
    (first, second), targets = step.maps, step.targets
    generator_step_scores, scores = step.scores
    parts = labelled, _ = slice(8), slice(8, 24)
    segmentation_loss = sum(
        compute_bce(maps[labelled], targets) + 1 - compute_smoothed_dice(maps[labelled], targets)
        for maps in step.maps
    )
    similarity_loss = sum(1 - compute_smoothed_dice(first[part], second[part]) for part in parts)
    adversarial_loss = sum(compute_bce(generator_step_scores[part], 1) for part in parts)
    fake_loss = sum(compute_bce(scores[8:][part], 0) for part in parts)
    expected = [
        segmentation_loss + 0.02 * similarity_loss + 0.02 * adversarial_loss,
        compute_bce(scores[:8], 1) + fake_loss,
    ]
    assert step.losses == pytest.approx(expected, 1e-5)
    expected_inputs = np.concatenate([first * second, targets, first * second])
    assert np.allclose(np.concatenate(step.discriminator_inputs), expected_inputs, atol=1e-6)
    assert step.has_gradients == [[True, True, False], [False, False, True]]
    # Separate passes, so that batch normalization does not mix labelled and unlabelled slices.
    batch_sizes = [list(map(len, outputs)) for outputs in step.outputs_by_generator.values()]
    assert batch_sizes == [[8, 16]] * 2


@pytest.mark.parametrize(
    ("similarity_weight", "adversarial_weight", "uses_intersection"),
    [(0, 0, True), (1, 0, True), (0, 1, True), (0, 1, False)],
)
def test_similarity_and_adversarial_losses_each_reach_both_generators(
    study,
    monkeypatch,
    zero_segmentation_loss,
    similarity_weight,
    adversarial_weight,
    uses_intersection,
):
    method = build_small_method(
        study,
        similarity_weight=similarity_weight,
        adversarial_weight=adversarial_weight,
        uses_intersection=uses_intersection,
    )
    step = RecordedStep(method, monkeypatch)
    has_loss = bool(similarity_weight or adversarial_weight)
    assert step.has_gradients[0] == [has_loss, has_loss] + [False] * adversarial_weight
    if not uses_intersection:
        assert np.allclose(step.discriminator_inputs[:2], step.maps, atol=1e-6)


def test_binarized_maps_pass_the_gradient_to_the_generator(
    study, monkeypatch, zero_segmentation_loss
):
    generators = {"G1": SMALL_PAPER_RECIPE_CHANGES["generators"]["G1"]}
    method = build_small_method(study, "gan", generators=generators, paper_image_sizes=(32,))
    step = RecordedStep(method, monkeypatch)
    assert np.array_equal(step.discriminator_inputs[0].round(5), step.maps[0] > 0.5)
    assert step.has_gradients == [[True, False], [False, True]]


def test_paper_recipe_has_the_optimizers_and_discriminator_interval_of_the_paper(study):
    method, update_steps = build_small_method(study), []
    for step_index in range(21):
        before = flatten_parameters(method.discriminator.network)
        method.train_step(0.3, True)
        if not torch.equal(before, flatten_parameters(method.discriminator.network)):
            update_steps.append(step_index)
    assert update_steps == [0, 10, 20]
    optimizers = method.optimizer, method.discriminator.optimizer
    learning_rates = [(type(o).__name__, o.param_groups[0]["lr"]) for o in optimizers]
    assert learning_rates == [("SGD", 0.01), ("RMSprop", 0.001)]


def test_dropout_is_independent_of_the_global_seed(study):
    parameters = []
    for global_seed in (1, 2):
        torch.manual_seed(global_seed)
        method = build_small_method(study, "co-training")
        method.train_step(1.0, True)
        parameters.append(torch.cat([flatten_parameters(member) for member in method.generators]))
    assert torch.equal(*parameters)


def test_fast_step_updates_both_generators_and_the_discriminator(study, imagenet):
    strong, weak = (build_test_method(study, "diff-cogan", adversarial_weight=w) for w in (1, 1e-9))
    before = flatten_parameters(strong.discriminator.network)
    for method in (strong, weak):
        method.train_step(1.0, True)
    for first, second in zip(strong.generators, weak.generators, strict=True):
        assert not torch.equal(flatten_parameters(first), flatten_parameters(second))
    assert not torch.equal(flatten_parameters(strong.discriminator.network), before)
