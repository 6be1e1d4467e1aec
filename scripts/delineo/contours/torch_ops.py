"""The snake's primitives for torch tensors. Points are float32 planes of x and y: (2, snakes, points).

None synchronises with the device, and after a first call none copies to it, so a CUDA graph can capture them.
None uses float64, which Apple's `mps` device lacks.
"""

import sys
from collections.abc import Callable
from functools import cache

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

MAX_GROUP_POINTS = sys.maxsize


def interpolate_by_arc_length(vertices: Tensor, side_lengths: Tensor, point_count: int) -> Tensor:
    """Evenly spaced points on polylines `vertices` (2, snakes, n + 1) with positive `side_lengths` (snakes, n)."""
    ends = side_lengths.cumsum(1)
    positions = torch.arange(point_count, dtype=ends.dtype, device=ends.device) * (ends[:, -1:] / point_count)
    sides = torch.searchsorted(ends, positions, right=True).clamp_(max=ends.shape[1] - 1)
    fractions = (1 + (positions - ends.gather(1, sides)) / side_lengths.gather(1, sides)).clamp_(0, 1)
    indices = sides.expand(2, -1, -1)
    return torch.lerp(vertices.gather(2, indices), vertices[..., 1:].gather(2, indices), fractions)


def compute_norm(vectors: Tensor) -> Tensor:
    return torch.hypot(vectors[0], vectors[1])


def create_sampler(fields: Tensor, image_indices: Tensor, x: Tensor) -> Callable[[], Tensor]:
    """A function that samples the fields bilinearly at the current `x`."""
    rows, columns = fields.shape[2:]
    snake_fields = fields.detach()[image_indices].float()
    scale = torch.stack([x.new_full((), 2 / side) for side in (columns, rows)])
    offset, points = scale / 2 - 1, x.movedim(0, 2)[:, None]

    def sample_fields() -> Tensor:
        grid = torch.addcmul(offset, points, scale)
        return functional.grid_sample(snake_fields, grid, align_corners=False)[:, :, 0].swapaxes(0, 1)

    return sample_fields


@cache
def _create_circulant_matrix(taps: tuple[float, ...], point_count: int, device: torch.device) -> Tensor:
    row = np.bincount((np.arange(len(taps)) - len(taps) // 2) % point_count, taps, point_count)
    indices = np.arange(point_count)
    return torch.tensor(row[np.subtract.outer(indices, indices)], dtype=torch.float32).to(device)


def create_smoother(taps: tuple[float, ...], x: Tensor) -> Callable[[], object]:
    """A function that applies the cyclic filter `taps` along each curve of `x`, in place."""
    matrix, filtered = _create_circulant_matrix(taps, x.shape[2], x.device), torch.empty_like(x)
    return lambda: x.copy_(torch.matmul(x, matrix, out=filtered))
