"""The optimizers that recipes name."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Literal

from torch import Tensor, nn, optim

from cogan.methods.muon import Muon

type OptimizerName = Literal["muon", "adamw-no-decay", "adam", "sgd", "rmsprop"]

OPTIMIZERS: dict[OptimizerName, Callable[..., optim.Optimizer]] = {
    "adamw-no-decay": partial(optim.AdamW, betas=(0.9, 0.99), weight_decay=0.0, fused=True),
    "adam": partial(optim.Adam, fused=True),
    "sgd": optim.SGD,
    "rmsprop": partial(optim.RMSprop, alpha=0.9, eps=1e-7),  # Keras's defaults, as in the paper
}


def build_optimizer(
    name: OptimizerName, networks: Iterable[nn.Module], learning_rate: float
) -> optim.Optimizer:
    """Return the optimizer `name` over the trainable parameters of `networks`."""
    if name == "muon":
        return Muon(networks, learning_rate)
    parameters = [p for network in networks for p in network.parameters() if p.requires_grad]
    return OPTIMIZERS[name](parameters, learning_rate)


def set_learning_rate(optimizer: optim.Optimizer, learning_rate: float) -> None:
    """Set each group of `optimizer` to `learning_rate` times the group's own factor."""
    for group in optimizer.param_groups:
        group["lr"] = learning_rate * group.get("lr_factor", 1)


def apply_gradient_step(optimizer: optim.Optimizer, loss: Tensor) -> None:
    """Backpropagate `loss`, and update the parameters of `optimizer`."""
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
