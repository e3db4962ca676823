"""Pausing a thread within a network's pass, which outlasts a click. This imports torch."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any

import torch


def preempt_training(wait: Callable[[], None]) -> AbstractContextManager:
    """Call `wait` between the operations of this thread's forward and backward passes."""

    def pass_tensor(tensor: torch.Tensor) -> torch.Tensor:
        wait()
        return tensor.detach()

    return torch.autograd.graph.saved_tensors_hooks(pass_tensor, pass_tensor)


def preempt_inference(wait: Callable[[], None]) -> AbstractContextManager:
    """Call `wait` before each of this thread's torch functions."""

    class WaitingMode(torch.overrides.TorchFunctionMode):
        def __torch_function__(
            self, func: Any, types: Any, args: tuple = (), kwargs: dict | None = None
        ) -> Any:
            wait()
            return func(*args, **(kwargs or {}))

    return WaitingMode()
