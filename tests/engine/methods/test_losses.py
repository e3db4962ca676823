import math

import pytest
import torch

from cogan.methods.losses import compute_miss_loss, compute_segmentation_loss, merge_unknown_classes


def test_compute_segmentation_loss_ignores_unlabelled_pixels():
    probabilities = torch.tensor([[0.2, 0.6, 0.1], [0.8, 0.4, 0.9]])[None, :, None]
    targets = torch.tensor([[0.0, 1, 0], [1, 0, 0]])[None, :, None]
    expected = -(math.log(0.8) + math.log(0.6)) / 2 + 1 - (2 * 0.8 + 1) / (1.2 + 1 + 1)
    loss = compute_segmentation_loss(probabilities.log(), probabilities, targets, 1)
    assert loss.item() == pytest.approx(expected)


@pytest.mark.parametrize("probabilities", [[0.7, 0.2, 0.1], [0.1, 0.2, 0.7]])
def test_merge_unknown_classes_gives_background_and_unknown_the_same_loss(probabilities):
    targets = torch.tensor([1.0, 0, 0])[None, :, None, None]
    unknown = torch.tensor([False, False, True])[None, :, None, None]
    log_probabilities = torch.tensor(probabilities).log()[None, :, None, None]
    loss = compute_segmentation_loss(*merge_unknown_classes(log_probabilities, unknown), targets, 1)
    assert loss.item() == pytest.approx(-math.log(0.8) + 1 - (1 / 1.2 + 1) / 2)


def test_compute_miss_loss_has_a_gradient_only_where_a_structure_is_missed():
    logits = torch.tensor([[0.0] * 4, [-15, 15, 15, -15]]).view(1, 2, 1, 4).requires_grad_()
    targets = torch.tensor([[0.0, 0, 1, 1], [1, 1, 0, 0]]).view(1, 2, 1, 4)
    compute_miss_loss(logits.log_softmax(1), logits.softmax(1), targets).backward()
    assert torch.allclose(logits.grad[0, 1, 0], torch.tensor([-1 / 3, 0, 0, 0]), atol=1e-5)
