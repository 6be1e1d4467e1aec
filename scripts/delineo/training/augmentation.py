"""Geometric and intensity augmentation of whole batches, on their device.

Each transform maps a dictionary of batched tensors to a new one. It takes its random values from the item `random`,
so the result depends on neither the batch's composition nor a generator's state, and nothing waits for the device.
"""

import math
from collections.abc import Mapping
from functools import cache

import torch
from torch import Tensor
from torch.nn import functional

from delineo.training.settings import AugmentationConfig

type Batch = Mapping[str, Tensor]

RANDOM_VALUE_COUNT = 24
_AFFINE_VALUE_COUNT = 5
ALIGNED_PROBABILITY = 0.25
"""Of a sample that is only flipped or turned by right angles, and so stays as sharp as the pipeline's input."""
BLUR_PROBABILITY, GREY_PROBABILITY, NOISE_PROBABILITY = 0.25, 0.1, 0.4
_NOISE_OFFSET_COUNT = 1 << 16


class RandAffineBatchd:
    """Flips, rotates and stretches `image` and `label`, and crops their centres to `patch` (rows, columns)."""

    is_batch_transform = True

    def __init__(self, patch: tuple[int, int], config: AugmentationConfig | None) -> None:
        self.patch, self.config = patch, config

    def _compute_matrices(self, config: AugmentationConfig, random: Tensor) -> Tensor:
        """(batch, 2, 2), from offsets in a patch to offsets in a crop."""
        angle, stretch, flip_x, flip_y, alignment = random[:, :_AFFINE_VALUE_COUNT].unbind(1)
        is_aligned, angle = alignment < ALIGNED_PROBABILITY, (2 * angle - 1) * math.radians(config.rotate)
        angle = torch.where(is_aligned, (angle / (math.pi / 2)).round() * (math.pi / 2), angle)
        scale = torch.exp((stretch - 0.5) * config.stretch * ~is_aligned)
        scale_x = torch.where(flip_x < 0.5, -scale, scale)
        scale_y = torch.where(flip_y < 0.5 * config.flip_vertical, -1 / scale, 1 / scale)
        cosine, sine = angle.cos(), angle.sin()
        return torch.stack([cosine * scale_x, -sine * scale_y, sine * scale_x, cosine * scale_y], 1).view(-1, 2, 2)

    def __call__(self, batch: Batch) -> dict[str, Tensor]:
        image, label = batch["image"].float(), batch["label"]
        if self.config is None:
            return {**batch, "image": image}
        y, x = (torch.arange(side, device=image.device) - (side - 1) / 2 for side in self.patch)
        matrices = self._compute_matrices(self.config, batch["random"])[..., None, None]
        components = [
            (row[:, 0] * x + row[:, 1] * y[:, None]) * (2 / side)
            for row, side in zip(matrices.unbind(1), image.shape[:1:-1], strict=True)
        ]
        grid = torch.stack(components, 3)
        image, coverage, unknown = (
            functional.grid_sample(planes, grid, mode=mode, align_corners=False)
            for planes, mode in ((image, "bilinear"), (label.clamp(min=0), "bilinear"), (label, "nearest"))
        )
        return {**batch, "image": image, "label": torch.where(unknown < 0, -1, coverage)}


@cache
def _get_noise_table(size: int, device: torch.device) -> Tensor:
    """(offsets, size): overlapping windows on one fixed sequence of standard normal values."""
    noise = torch.randn(size + _NOISE_OFFSET_COUNT, generator=torch.Generator().manual_seed(0))
    return noise.to(device).unfold(0, size, 1)


def blur_images(image: Tensor, sigma: Tensor, radius: int) -> Tensor:
    """Gaussian blur of (batch, channels, rows, columns), with a `sigma` (batch, 1, 1, 1) for each image."""
    weights = [torch.exp(-0.5 * (offset / sigma) ** 2) for offset in range(-radius, radius + 1)]
    total = sum(weights)
    image = functional.pad(image, [radius] * 4, mode="replicate")
    for axis in (2, 3):
        first, *others = (image.narrow(axis, start, image.shape[axis] - 2 * radius) for start in range(len(weights)))
        image = first * (weights[0] / total)
        for shifted, weight in zip(others, weights[1:], strict=True):
            image.addcmul_(shifted, weight / total)
    return image


class RandIntensityBatchd:
    """Standardises `image` by `mean` and `deviation`, with random blur, gamma, contrast, colour and noise."""

    is_batch_transform = True

    def __init__(self, config: AugmentationConfig | None) -> None:
        self.config = config

    def __call__(self, batch: Batch) -> dict[str, Tensor]:
        image, config = batch["image"].float(), self.config
        mean, deviation = (batch[key][..., None, None] for key in ("mean", "deviation"))
        if config is None:
            return {**batch, "image": (image - mean) / deviation}
        channel_count = image.shape[1]
        values = iter(batch["random"][:, _AFFINE_VALUE_COUNT:, None, None].split(1, 1))

        def draw_symmetric(limit: float, count: int = 1) -> Tensor:
            return (2 * torch.cat([next(values) for _ in range(count)], 1) - 1) * limit

        if config.blur:
            sigma = torch.where(next(values) < BLUR_PROBABILITY, (0.3 + 0.7 * next(values)) * config.blur, 0.1)
            image = blur_images(image, sigma, math.ceil(2 * config.blur))
        # Gamma pivots about the mean with slope 1, because the pipeline would standardise any other effect away.
        gamma, pivot = (draw_symmetric(config.gamma) + draw_symmetric(config.colour, channel_count)).exp(), mean + 1
        image = ((image.clamp(min=1e-3) / pivot).log_().mul_(gamma).exp_() - 1) * (pivot / gamma) + (pivot - mean)
        gain = (draw_symmetric(config.contrast) + draw_symmetric(config.colour / 2, channel_count)).exp()
        image = torch.addcmul(draw_symmetric(config.contrast, channel_count), image, gain / deviation)
        if channel_count == 3 and config.colour:  # Red-free and grey photographs.
            draw = next(values)
            grey = torch.where(draw < GREY_PROBABILITY / 2, image[:, 1:2], image.mean(1, keepdim=True))
            image = torch.where(draw < GREY_PROBABILITY, grey, image)
        if config.noise:
            level = (1 - next(values) / NOISE_PROBABILITY).clamp(min=0) * config.noise
            offsets = (next(values).flatten() * _NOISE_OFFSET_COUNT).long()
            image = image.addcmul(_get_noise_table(image[0].numel(), image.device)[offsets].view(image.shape), level)
        return {**batch, "image": image}
