"""CUDA graphs. The networks are so small that a GPU finishes each kernel before Python has launched the next."""

import warnings
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, distributed


class CudaGraphCallable:
    """A function or module of tensors whose CUDA kernels are captured at the first call and replayed afterwards.

    Each replay overwrites the results of the previous one. The function is called directly for tensors of other
    shapes, for tensors on the CPU, and in distributed runs, whose communication cannot be captured.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        self.function = function
        self.graphed: Any = None
        self.graphed_signature: list[Any] = []

    def __call__(self, *tensors: Tensor) -> Any:
        if not tensors[0].is_cuda or distributed.is_initialized():
            return self.function(*tensors)
        signature = [(tensor.shape, tensor.device, tensor.requires_grad) for tensor in tensors]
        with torch.cuda.device(tensors[0].device):
            if self.graphed is None:
                # Capture runs on a side stream, and torch warns of the synchronisation at the first backward pass.
                warnings.filterwarnings("ignore", "The AccumulateGrad node's stream")
                inputs = tuple(tensor.detach().clone().requires_grad_(tensor.requires_grad) for tensor in tensors)
                # Torch replaces a module's `forward`, so it receives a wrapper and the caller's module is unchanged.
                function = self.function
                wrapped = _Wrapper(function) if isinstance(function, torch.nn.Module) else function
                self.graphed, self.graphed_signature = torch.cuda.make_graphed_callables(wrapped, inputs), signature
            return (self.graphed if signature == self.graphed_signature else self.function)(*tensors)


class _Wrapper(torch.nn.Module):
    def __init__(self, module: torch.nn.Module) -> None:
        super().__init__()
        self.module = module

    def forward(self, *tensors: Tensor) -> Any:
        return self.module(*tensors)
