"""Boundary enhancement and feature denoising (Zhang et al. 2020), as parts for any encoder-decoder.

Enhancement multiplies encoder features by an attention map that favours weak edges:

    A = (1 − (G − low) / (high − low)) · alpha + beta    where low ≤ G ≤ high, and 1 elsewhere,

with G the Sobel magnitude of the standardised image. Denoising adds a dot-product non-local mean to a skip.
"""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from delineo.contours.sobel import apply_sobel


def compute_edge_attention(
    image: Tensor, low: float = 0.8, high: float = 5.0, alpha: float = 2.0, beta: float = 1.0
) -> Tensor:
    """The attention map (batch, 1, rows, columns) of standardised images; colour channels are averaged."""
    gradient_x, gradient_y = apply_sobel(image.mean(1, keepdim=True))
    magnitude = (gradient_x * gradient_x + gradient_y * gradient_y).sqrt()
    weight = (1 - (magnitude - low) / (high - low)) * alpha + beta
    return torch.where((magnitude < low) | (magnitude > high), torch.ones_like(weight), weight)


class BoundaryEnhancement(nn.Module):
    """Multiplies features by an attention map, resized to match."""

    def forward(self, features: Tensor, attention: Tensor) -> Tensor:
        resized = functional.interpolate(attention, size=features.shape[2:], mode="bilinear", align_corners=False)
        return features * resized.to(features.dtype)


class FeatureDenoising(nn.Module):
    """x + conv(y), where y = X (XᵀX) / N for the C×N features X.

    Computed as (X Xᵀ / N) X, which is linear in the N pixels. Every pixel affects every other, so tiles of an
    image give other results than the whole.
    """

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.mix = nn.Conv2d(channels, channels, 1)
        nn.init.zeros_(self.mix.weight)

    def compute_non_local_mean(self, features: Tensor) -> Tensor:
        pixels = features.permute(0, 2, 3, 1)
        flat = pixels.flatten(1, 2)
        gram = flat.transpose(1, 2) @ flat / flat.shape[1]
        return (flat @ gram).reshape(pixels.shape).permute(0, 3, 1, 2)

    def forward(self, features: Tensor) -> Tensor:
        return features + self.mix(self.compute_non_local_mean(features))


class WithBEFD(nn.Module):
    """Adds both modules to an existing network, without editing it.

    `enhance` names the submodules whose outputs are enhanced. `denoise` maps each submodule that receives a skip,
    as its last positional argument, to the skip's channels. For MONAI's `BasicUNet`::

        WithBEFD(BasicUNet(2), enhance=["down_2", "down_3", "down_4"], denoise={"upcat_1": 32, "upcat_2": 32})
    """

    def __init__(self, network: nn.Module, *, enhance: Sequence[str], denoise: Mapping[str, int]) -> None:
        super().__init__()
        self.network = network
        self.enhancement = BoundaryEnhancement()
        self.denoisers = nn.ModuleList(FeatureDenoising(channels) for channels in denoise.values())
        self.enhanced, self.denoised = tuple(enhance), tuple(denoise)

    def forward(self, image: Tensor) -> Any:
        attention = compute_edge_attention(image)
        hooks = [
            self.network.get_submodule(name).register_forward_hook(lambda _, __, out: self.enhancement(out, attention))
            for name in self.enhanced
        ] + [
            self.network.get_submodule(name).register_forward_pre_hook(partial(_denoise_last_argument, denoiser))
            for name, denoiser in zip(self.denoised, self.denoisers, strict=True)
        ]
        try:
            return self.network(image)
        finally:
            for hook in hooks:
                hook.remove()


def _denoise_last_argument(denoiser: nn.Module, _: nn.Module, arguments: tuple[Tensor, ...]) -> tuple[Tensor, ...]:
    return *arguments[:-1], denoiser(arguments[-1])
