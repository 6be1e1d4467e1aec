"""The steps of a run under `torchrun` that `ignite.distributed` does not have as one call."""

import os
from collections.abc import Sequence
from typing import Any, cast

import ignite.distributed as idist
import torch
from torch import nn

from delineo.models.torch_backend import move_to_device, resolve_device


def get_local_device() -> torch.device:
    """This process's GPU, or the CPU on a machine without any. It is needed before the process group exists."""
    return resolve_device(f"cuda:{os.environ.get('LOCAL_RANK', 0)}" if torch.cuda.is_available() else "cpu")


def init_process_group(device: torch.device | str) -> None:
    """Join the processes that `torchrun` started, unless this process already has."""
    if idist.backend() is None:
        idist.initialize("nccl" if resolve_device(device).type == "cuda" else "gloo")


def destroy_process_group() -> None:
    idist.barrier()
    idist.finalize()


def all_gather_objects[T](value: T) -> list[T]:
    """Every process's `value`, in rank order. The tuple keeps Ignite from converting a number or text to a tensor."""
    return [item for (item,) in cast(list[tuple[T]], idist.all_gather(cast(Any, (value,))))]


def select_shard[T](items: Sequence[T]) -> Sequence[T]:
    """The items that this process handles."""
    return items[idist.get_rank() :: idist.get_world_size()]


def distribute_network(network: nn.Module, device: torch.device | str) -> nn.Module:
    """`network` on `device`, wrapped to average its gradients if there are several processes.

    Ignite's `auto_model` would also spread a single process over all GPUs, whatever `device`.
    """
    network = move_to_device(network, resolve_device(device))
    return nn.parallel.DistributedDataParallel(network) if idist.get_world_size() > 1 else network


def broadcast_buffers(network: nn.Module) -> None:
    """Copy rank 0's batch statistics to every process, so that all validate the network that is saved."""
    if idist.get_world_size() > 1:
        for buffer in network.buffers():
            buffer.copy_(torch.as_tensor(idist.broadcast(buffer)))


def unwrap_network(network: nn.Module) -> nn.Module:
    """`network` without the wrappers of `torch.compile` and `DistributedDataParallel`."""
    network = getattr(network, "_orig_mod", network)
    return network.module if isinstance(network, nn.parallel.DistributedDataParallel) else network
