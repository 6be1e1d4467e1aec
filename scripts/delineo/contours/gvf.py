"""Gradient vector flow (Xu and Prince 1998), the reference that GVF-Net learns.

From an edge map f in [0, 1], with mirrored borders and starting at v = ∇f:

    v ← v + μ ∇²v − |∇f|² (v − ∇f)

`compute_reference_gvf` iterates this as written. `compute_gvf` needs fewer passes over the image.
A step is linear in v, with the matrix M = I + μ∇² − |∇f|², so n of them add (I + M + … + Mⁿ⁻¹) μ∇²∇f to ∇f. That
sum is taken as a series of Chebyshev polynomials of M, which needs only about 4.4 √n terms in float32.

Fields are (batch, 2, rows, columns), with the x component first and y pointing down.
"""

from functools import cache

import numpy as np
import torch
from numpy.polynomial import chebyshev
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from delineo.contours.sobel import apply_sobel

FIELD_GAIN = 4.0
"""Networks learn this multiple of the flow, whose own magnitude stays below about 0.4."""
_STRIP_VALUE_COUNT = 250_000
"""The size of a strip of rows whose arrays fit in a processor's cache."""


def compute_edge_map(region: Tensor) -> Tensor:
    """A ridge of height 1 along the boundary of regions (batch, 1, rows, columns), with sub-pixel position."""
    return (torch.hypot(*apply_sobel(region)) / 4).clamp_(max=1)


def compute_gradient(edges: Tensor) -> Tensor:
    """Central differences of (batch, 1, rows, columns), as a field."""
    f = functional.pad(edges, (1, 1, 1, 1), mode="replicate")
    return torch.cat([f[..., 1:-1, 2:] - f[..., 1:-1, :-2], f[..., 2:, 1:-1] - f[..., :-2, 1:-1]], 1) / 2


def compute_reference_gvf(edges: NDArray[np.floating], *, mu: float = 0.2, steps: int = 80) -> NDArray[np.floating]:
    """The flow (2, rows, columns) of one edge map, by the plain iteration. `compute_gvf` gives the same, faster."""
    f = np.pad(edges, 1, mode="edge")
    v = gradient = np.stack([f[1:-1, 2:] - f[1:-1, :-2], f[2:, 1:-1] - f[:-2, 1:-1]]) / 2
    weight = (gradient**2).sum(0)
    for _ in range(steps):
        p = np.pad(v, ((0, 0), (1, 1), (1, 1)), mode="edge")
        laplacian = p[:, :-2, 1:-1] + p[:, 2:, 1:-1] + p[:, 1:-1, :-2] + p[:, 1:-1, 2:] - 4 * v
        v = v + mu * laplacian - weight * (v - gradient)
    return v


@cache
def _compute_chebyshev_coefficients(steps: int, tail: float) -> list[float]:
    """Chebyshev coefficients of 1 + x + … + xⁿ⁻¹ = (1 − xⁿ) / (1 − x).

    The last terms of xⁿ, whose coefficients sum to `tail`, are omitted. The flow's error is about half of that.
    """
    power = chebyshev.chebpow([0, 1], steps, maxpower=steps)
    power = power[power[::-1].cumsum()[::-1] > tail]
    return chebyshev.chebdiv(chebyshev.chebsub([1], power / power.sum()), [1, -1])[0].tolist()


def _add_stencil(out: Tensor, v: Tensor, diagonal: Tensor, *, width: int, mu: float, scale: float) -> None:
    """out += scale · (diagonal · v + μ · the four neighbours), on flattened rows that each end in a zero.

    `v` has one more row than `out` at each end.
    """
    size = out.shape[2]
    # Two diagonal pairs make up the four neighbours, and each pair serves two pixels.
    pairs = v[..., : -width - 1] + v[..., width + 1 :]
    out.add_(pairs[..., :size], alpha=scale * mu).add_(pairs[..., width - 1 :], alpha=scale * mu)
    out.addcmul_(diagonal, v[..., width:-width], value=scale)
    out[..., width - 1 :: width].zero_()


@torch.no_grad()
def compute_gvf(edges: Tensor, *, mu: float = 0.2, steps: int = 80) -> Tensor:
    """The flow of edge maps (batch, 1, rows, columns), on their device.

    It spreads about √(2 μ steps) pixels, twice that where faint. Stop early for targets: the converged flow has a
    nearly flat magnitude, which no longer shows where the boundary is.
    """
    if edges.ndim != 4 or edges.shape[1] != 1:
        raise ValueError(f"Expected edge maps of shape (batch, 1, rows, columns), got {tuple(edges.shape)}.")
    if not 0 < mu <= 0.25:
        raise ValueError(f"mu must lie in (0, 0.25] for the iteration to be stable, got {mu}.")
    batch, _, rows, columns = edges.shape
    gradient, width = compute_gradient(edges), columns + 1
    # Zeros surround each image, which is processed as one flat array. A mirrored neighbour is the pixel itself.
    grids = [gradient.new_zeros(batch, channels, rows + 2, width) for channels in (2, 2, 2, 1)]
    flow, first_term, _, weight = (grid[..., 1:-1, :-1] for grid in grids)
    total, *terms, diagonal = (grid.flatten(2) for grid in grids)
    flow.copy_(gradient)
    weight.fill_(-4 * mu)
    for border in (weight[..., 0, :], weight[..., -1, :], weight[..., 0], weight[..., -1]):
        border.add_(mu)
    first_term.fill_(1e-25)  # Avoids denormal values at the diffusion front, which are slow on a CPU.
    _add_stencil(terms[0][..., width:-width], total, diagonal[..., width:-width], width=width, mu=mu, scale=1)
    weight.add_(1)
    for component in gradient.split(1, 1):
        weight.addcmul_(component, component, value=-1)
    coefficients = _compute_chebyshev_coefficients(steps, 1e-12 if gradient.dtype == torch.float64 else 1e-5)
    total.add_(terms[0], alpha=coefficients[0])
    # On a CPU, all terms are computed strip by strip. Each term shifts the strip up one row, to where its input exists.
    row_limit = rows + len(coefficients)
    strip_rows = max(_STRIP_VALUE_COUNT // max(2 * batch * width, 1), 16) if edges.is_cpu else row_limit
    for top in range(0, row_limit, strip_rows):
        for k in range(1, len(coefficients)):
            begin, end = (width * (min(max(row - k + 1, 0), rows) + 1) for row in (top, top + strip_rows))
            if begin < end:
                # Tₖ = 2M Tₖ₋₁ − Tₖ₋₂. Stored with the signs + + − −, each term is added onto the one before last.
                term, previous = terms[k % 2][..., begin:end], terms[1 - k % 2][..., begin - width : end + width]
                scale = 1 if k == 1 else 2 if k % 2 else -2
                _add_stencil(term, previous, diagonal[..., begin:end], width=width, mu=mu, scale=scale)
                total[..., begin:end].add_(term, alpha=coefficients[k] * (-1) ** (k // 2))
    return gradient.copy_(flow)


def compute_gvf_target(region: Tensor, *, mu: float = 0.2, steps: int = 80) -> Tensor:
    """The target field of GVF-Net for labelled regions (batch, 1, rows, columns) in [0, 1]."""
    return compute_gvf(compute_edge_map(region), mu=mu, steps=steps) * FIELD_GAIN
