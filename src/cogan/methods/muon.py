"""Muon (Jordan et al., 2024) for hidden convolutions, with AdamW for all other parameters.

`torch.optim.Muon` takes only matrices, and computes in bfloat16, which most CPUs emulate slowly.
"""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor, nn, optim

from cogan.nets.resnet import ResNetEncoder

MOMENTUM, WEIGHT_DECAY = 0.9, 0.2
# Factors on the recipe's learning rate.
MUON_LEARNING_RATE_FACTOR, PRETRAINED_LEARNING_RATE_FACTOR = 10 / 3, 1 / 3
MIN_HIDDEN_CHANNEL_COUNT = 16
NEWTON_SCHULZ_COEFFICIENTS, NEWTON_SCHULZ_ITERATION_COUNT = (3.4445, -4.775, 2.0315), 5


def orthogonalize_matrices(matrices: Tensor) -> Tensor:
    """Return `matrices` (batch, row, column) with their singular values brought near 1.

    The iteration runs on the Gram matrices, which have a ninth of a 3 × 3 convolution's elements.
    """
    linear, cubic, quintic = NEWTON_SCHULZ_COEFFICIENTS
    matrices = matrices / (torch.linalg.vector_norm(matrices, dim=(1, 2), keepdim=True) + 1e-7)
    gram, product = matrices @ matrices.mT, None
    for iteration in range(1, NEWTON_SCHULZ_ITERATION_COUNT + 1):
        factor = torch.baddbmm(gram, gram, gram, beta=cubic, alpha=quintic)
        factor.diagonal(dim1=1, dim2=2).add_(linear)
        product = factor if product is None else factor @ product
        if iteration < NEWTON_SCHULZ_ITERATION_COUNT:
            gram = factor @ gram @ factor
    assert product is not None
    return product @ matrices


class Muon(optim.AdamW):
    """The optimizer of `networks`. Each group's `lr_factor` scales the recipe's learning rate."""

    def __init__(self, networks: Iterable[nn.Module], learning_rate: float) -> None:
        groups: dict[tuple[bool, float], list[Tensor]] = defaultdict(list)
        for network in networks:
            encoders = [m for m in network.modules() if isinstance(m, ResNetEncoder)]
            pretrained = {parameter for encoder in encoders for parameter in encoder.parameters()}
            for name, parameter in network.named_parameters():
                is_hidden = _is_hidden_convolution(name, parameter)
                factor = PRETRAINED_LEARNING_RATE_FACTOR if parameter in pretrained else 1.0
                factor *= MUON_LEARNING_RATE_FACTOR if is_hidden else 1.0
                if parameter.requires_grad:
                    groups[is_hidden, factor].append(parameter)
        super().__init__(
            [
                {"params": group, "is_hidden": is_hidden, "lr_factor": factor}
                | {"lr": learning_rate * factor}
                for (is_hidden, factor), group in groups.items()
            ],
            betas=(0.9, 0.99),
            weight_decay=WEIGHT_DECAY,
            fused=True,
        )

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        for group in (group for group in self.param_groups if group["is_hidden"]):
            weights_by_shape = defaultdict(list)
            for weight in group["params"]:
                if weight.grad is not None:
                    weights_by_shape[weight.shape].append(weight)
            for weights in weights_by_shape.values():
                self._update_weights(weights, group["lr"])
        return super().step(closure)

    def _update_weights(self, weights: list[Tensor], learning_rate: float | Tensor) -> None:
        """Update `weights`, of one shape, and drop their gradients so that AdamW skips them."""
        directions = []
        for weight in weights:
            gradient, weight.grad, state = weight.grad, None, self.state[weight]
            assert gradient is not None
            if not state:  # AdamW's `load_state_dict` expects a step in every state
                state.update(step=torch.zeros(()), momentum=torch.zeros_like(weight))
            nesterov = gradient.lerp_(state["momentum"].lerp_(gradient, 1 - MOMENTUM), MOMENTUM)
            directions.append(nesterov.movedim(1, 3))
        stacked = torch.stack(directions)
        updates = orthogonalize_matrices(stacked.flatten(2)).view_as(stacked).mul_(learning_rate)
        decay = 1 - learning_rate * WEIGHT_DECAY
        for weight, update in zip(weights, updates, strict=True):
            weight.mul_(decay).sub_(update.movedim(3, 1))


def _is_hidden_convolution(name: str, parameter: Tensor) -> bool:
    """Return False for the head, pointwise convolutions, and stems on a few image channels."""
    if parameter.ndim != 4 or "head" in name.split(".") or name.endswith("encoder.conv1.weight"):
        return False
    return parameter.shape[-1] > 1 and parameter.shape[1] >= MIN_HIDDEN_CHANNEL_COUNT
