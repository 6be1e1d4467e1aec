"""A loss on the snake itself, unrolled for a few steps (after Gur et al. 2020)."""

import math

import torch
from torch import Tensor
from torch.nn import functional

from delineo.core.config import SnakeConfig

RAY_COUNT, UNROLLED_STEPS = 64, 16
INITIAL_OFFSET = 1.5
"""The initial contour lies up to this many pixels from the boundary."""


def _sample_planes(planes: Tensor, x: Tensor, y: Tensor) -> Tensor:
    """Bilinear values (batch, channels, m, n) of planes (batch, channels, rows, columns) at points (batch, m, n)."""
    grid = torch.stack([(2 * x + 1) / planes.shape[3] - 1, (2 * y + 1) / planes.shape[2] - 1], 3)
    return functional.grid_sample(planes, grid, align_corners=False)


def compute_snake_loss(field: Tensor, label: Tensor, config: SnakeConfig) -> Tensor:
    """The mean distance in pixels between the unrolled snake and the boundary, along rays from the centroid.

    `field` is (batch, 2, rows, columns), and `label` (batch, 1, rows, columns) holds one star-shaped object or none.
    Tension is left out: it smooths the contour, and the field decides where it comes to rest.
    """
    label, device = label.clamp(min=0), label.device
    rows, columns = label.shape[2:]
    area = label.sum((2, 3), keepdim=True)[:, 0]
    centre_x = (label * torch.arange(columns, device=device)).sum((2, 3), keepdim=True)[:, 0] / (area + 1e-6)
    centre_y = (label * torch.arange(rows, device=device)[:, None]).sum((2, 3), keepdim=True)[:, 0] / (area + 1e-6)
    angles = torch.arange(RAY_COUNT, device=device)[None, :, None] * (2 * math.pi / RAY_COUNT)
    cosine, sine, distances = angles.cos(), angles.sin(), torch.arange(max(rows, columns), device=device) + 0.5
    expected = _sample_planes(label, centre_x + distances * cosine, centre_y + distances * sine)[:, 0].sum(2, True)
    end_x, end_y = centre_x + expected * cosine, centre_y + expected * sine
    is_inside = (end_x > 2) & (end_x < columns - 3) & (end_y > 2) & (end_y < rows - 3)
    weights = is_inside & (expected > 2 * INITIAL_OFFSET)
    radius = expected + INITIAL_OFFSET * torch.sin(3 * angles + area)
    for _ in range(UNROLLED_STEPS):
        force_x, force_y = _sample_planes(field, centre_x + radius * cosine, centre_y + radius * sine).unbind(1)
        magnitude = (force_x.square() + force_y.square() + 1e-6).sqrt()
        radius = radius + config.step * (force_x * cosine + force_y * sine) / (magnitude + config.softness)
    return ((radius - expected).abs() * weights).sum() / weights.sum().clamp(min=1)
