"""Data-parallel helpers for torchrun. In a single process they do nothing."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import torch
from torch import distributed, nn


@contextmanager
def join_process_group() -> Iterator[None]:
    """Join torchrun's process group, with NCCL for CUDA tensors and gloo for CPU tensors."""
    if not distributed.is_available() or not distributed.is_torchelastic_launched():
        yield
        return
    if torch.cuda.is_available():
        torch.cuda.set_device(int(os.environ["LOCAL_RANK"]) % torch.cuda.device_count())
    has_nccl = torch.cuda.is_available() and distributed.is_nccl_available()
    distributed.init_process_group("cpu:gloo,cuda:nccl" if has_nccl else "gloo")
    try:
        yield
    finally:
        distributed.destroy_process_group()


def get_world_size() -> int:
    """Return the number of processes."""
    is_initialized = distributed.is_available() and distributed.is_initialized()
    return distributed.get_world_size() if is_initialized else 1


def get_rank() -> int:
    """Return the index of this process."""
    return distributed.get_rank() if get_world_size() > 1 else 0


def wrap_data_parallel(network: nn.Module) -> nn.Module:
    """Return a module that averages the gradients of `network` over the ranks."""
    return network if get_world_size() == 1 else nn.parallel.DistributedDataParallel(network)


def all_reduce_mean(values: Sequence[float]) -> list[float]:
    """Return the mean of `values` over the ranks, so that every rank takes the same decisions."""
    if get_world_size() == 1:
        return list(values)
    total = torch.tensor(values, dtype=torch.float64)
    distributed.all_reduce(total)
    return (total / get_world_size()).tolist()


def gather_items[T](items: Sequence[T]) -> list[T]:
    """Return the `items` of all ranks, in the order of the ranks."""
    parts = [items] * get_world_size()
    if len(parts) > 1:
        distributed.all_gather_object(parts, items)
    return [item for part in parts for item in part]


def wait_for_all_ranks() -> None:
    """Block until every rank has called this."""
    all_reduce_mean([0.0])
