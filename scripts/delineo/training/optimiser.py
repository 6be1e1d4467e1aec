"""Optimisers, their schedule, and the precision that a device trains in."""

from collections.abc import Iterable
from functools import cache
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim import Optimizer
from torch.optim.lr_scheduler import LambdaLR

from delineo.training.cuda_graph import CudaGraphCallable
from delineo.training.settings import TrainingConfig


@cache
def has_bfloat16(device_type: str) -> bool:
    """Whether the device computes in bfloat16 natively; emulated, it is slower than float32."""
    if device_type == "cpu":
        return torch.cpu._is_avx512_bf16_supported()
    return device_type == "cuda" and torch.cuda.is_bf16_supported(including_emulation=False)


def _compute_newton_schulz_factor(gram: Tensor) -> Tensor:
    """The matrix by which one step multiplies X, given X Xᵀ (Jordan et al. 2024)."""
    factor = torch.addmm(gram, gram, gram, beta=-4.775, alpha=2.0315)
    factor.diagonal().add_(3.4445)
    return factor


def orthogonalise_matrix(matrix: Tensor) -> Tensor:
    """The matrix with its singular values moved near 1, by four Newton–Schulz steps."""
    is_tall = matrix.shape[0] > matrix.shape[1]
    x = (matrix.T if is_tall else matrix) / (matrix.norm() + 1e-12)
    x = x.bfloat16() if has_bfloat16(x.device.type) else x
    for _ in range(2):
        # Kernels are wide, so two steps are fused on the small Gram matrix. More would accumulate rounding errors.
        gram = x @ x.T
        first = _compute_newton_schulz_factor(gram)
        x = (_compute_newton_schulz_factor(first @ gram @ first) @ first) @ x
    return (x.T if is_tall else x).float()


def _compute_updates(*directions: Tensor) -> list[Tensor]:
    """Each kernel's direction orthogonalised, at the size of a typical AdamW step so that one rate serves both."""
    updates = []
    for direction in directions:
        channels_last = direction.permute(0, 2, 3, 1)
        update = orthogonalise_matrix(channels_last.flatten(1))
        updates.append(update.mul_(0.2 * max(update.shape) ** 0.5).reshape(channels_last.shape).permute(0, 3, 1, 2))
    return updates


class Muon(torch.optim.AdamW):
    """Orthogonalised momentum for the parameter groups marked `muon`, and AdamW for the rest.

    `torch.optim.Muon` takes only matrices, and no other parameters; this takes a whole convolutional network.
    """

    def __init__(self, parameters: Iterable[Tensor], *, lr: float, weight_decay: float) -> None:
        kernels: list[Tensor] = []
        others: list[Tensor] = []
        for parameter in parameters:
            (kernels if parameter.ndim == 4 and min(parameter.shape[:2]) >= 16 else others).append(parameter)
        groups = [{"params": others, "muon": False, "weight_decay": 0.0}, {"params": kernels, "muon": True}]
        super().__init__(groups, lr=lr, weight_decay=weight_decay, betas=(0.9, 0.99), foreach=True)
        self.compute_updates = CudaGraphCallable(_compute_updates)

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        group = self.param_groups[1]
        if kernels := [kernel for kernel in group["params"] if kernel.grad is not None]:
            for kernel in kernels:
                if not self.state[kernel]:  # AdamW expects a step when it loads its state.
                    self.state[kernel] = {"momentum": torch.zeros_like(kernel), "step": torch.zeros(())}
            gradients, momenta = [k.grad for k in kernels], [self.state[k]["momentum"] for k in kernels]
            torch._foreach_lerp_(momenta, gradients, 0.1)
            torch._foreach_lerp_(gradients, momenta, 0.9)
            torch._foreach_mul_(kernels, 1 - group["lr"] * group["weight_decay"])
            torch._foreach_add_(kernels, self.compute_updates(*gradients), alpha=-group["lr"])
            for kernel in kernels:
                kernel.grad = None
        return super().step(closure)


def build_optimiser(network: nn.Module, settings: TrainingConfig) -> Optimizer:
    parameters = [parameter for parameter in network.parameters() if parameter.requires_grad]
    rate, decay = settings.learning_rate, settings.weight_decay
    if settings.optimiser == "sgd":
        return torch.optim.SGD(parameters, rate, momentum=0.9, weight_decay=decay)
    return (Muon if settings.optimiser == "muon" else torch.optim.AdamW)(parameters, lr=rate, weight_decay=decay)


def build_schedule(optimiser: Optimizer, settings: TrainingConfig, steps_per_epoch: int) -> LambdaLR:
    """A short warm-up and then a linear decay to zero, unless the schedule is constant."""
    steps = steps_per_epoch * settings.epochs
    if settings.schedule == "constant":
        return LambdaLR(optimiser, lambda _: 1.0)
    return LambdaLR(optimiser, lambda step: min((step + 1) / (0.03 * steps + 1), max(1 - step / steps, 0)))
