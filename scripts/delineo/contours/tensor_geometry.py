"""Geometry of one closed contour per image, in batches of tensors.

Contours are (batch, points, 2) as (x, y), with pixel centres at integers. No shape depends on a value, so nothing
synchronises with the device.
"""

import math

import torch
from torch import Tensor
from torch.nn import functional

MAX_BOUNDARY_PERIMETERS = 8
"""The limit on the total length of an image's boundaries, in perimeters of the image. Only noise exceeds it."""


def trace_largest_contours(values: Tensor, threshold: float) -> tuple[Tensor, Tensor]:
    """The outer contour of the largest 8-connected region where `values` (batch, rows, columns) exceed `threshold` > 0.

    Each pixel side on a boundary has one successor, so boundaries are cycles, which pointer doubling identifies and
    orders in a logarithmic number of passes. Vertices are interpolated linearly between pixel centres.

    Returns:
        The contours, padded by repeating their first vertex, and the areas that they enclose (batch,) in pixels.
        The area is 0 for an image without a region or above `MAX_BOUNDARY_PERIMETERS`.
    """
    batch_size, rows, columns = values.shape
    width = columns + 2
    padded = functional.pad(values, (1, 1, 1, 1))
    mask = padded > threshold
    # Sides 0 to 3 face +x, +y, −x and −y. Clockwise travel along side s goes in the direction that side s + 1 faces.
    neighbours = [mask.roll(shift, axis) for shift, axis in ((-1, 2), (-1, 1), (1, 2), (1, 1))]
    ranks = (mask[..., None] & ~torch.stack(neighbours, 3)).flatten(1).cumsum(1, dtype=torch.int32)
    pass_count = math.ceil(math.log2(MAX_BOUNDARY_PERIMETERS * 2 * (rows + columns)))
    indices = torch.arange(2**pass_count, device=values.device).expand(batch_size, -1)
    is_valid = (indices < ranks[:, -1:]) & (ranks[:, -1:] <= 2**pass_count)
    edges = torch.searchsorted(ranks, (indices + 1).int()).where(is_valid, 4 * (width + 1))
    pixels, sides = edges // 4, edges % 4
    normal_x, normal_y = (1 - sides) * (1 - sides % 2), (2 - sides) * (sides % 2)
    outside_pixels, tangents = pixels + normal_x + width * normal_y, width * normal_x - normal_y

    mask, padded = mask.flatten(1), padded.flatten(1)
    next_edges = torch.where(
        mask.gather(1, outside_pixels + tangents),
        4 * (outside_pixels + tangents) + (sides + 3) % 4,
        torch.where(mask.gather(1, pixels + tangents), edges + 4 * tangents, 4 * pixels + (sides + 1) % 4),
    )
    jumps = [(ranks.gather(1, next_edges) - 1).long().where(is_valid, indices)]
    cycle_ids = indices
    for _ in range(pass_count):
        cycle_ids = torch.minimum(cycle_ids, cycle_ids.gather(1, jumps[-1]))
        jumps.append(jumps[-1].gather(1, jumps[-1]))
    x, y = pixels % width - 1, pixels // width - 1
    # Green's theorem. The cycle around a hole has a negative area.
    area_terms = (normal_x * x + (sides == 0)) * is_valid
    areas, order = torch.zeros_like(edges).scatter_add_(1, cycle_ids, area_terms).max(1, keepdim=True)
    for jump in jumps[:-1]:
        order = torch.cat([order, jump.gather(1, order)], 1)
    order = order.where((order == order[:, :1]).cumsum(1) == 1, order[:, :1])

    inside, outside = padded.gather(1, pixels), padded.gather(1, outside_pixels)
    fractions = ((inside - threshold) / (inside - outside)).where(is_valid, 0)
    vertices = [(x + fractions * normal_x).gather(1, order), (y + fractions * normal_y).gather(1, order)]
    return torch.stack(vertices, 2), areas[:, 0]


def rasterise_contours(contours: Tensor, shape: tuple[int, int]) -> Tensor:
    """The boolean masks (batch, rows, columns) of the pixels whose centres are inside, by the even-odd rule."""
    rows, columns = shape
    (x0, y0), (x1, y1) = contours[:, None].unbind(3), contours.roll(-1, 1)[:, None].unbind(3)
    y = torch.arange(rows, device=contours.device)[:, None]
    is_crossing = (y0 <= y) != (y1 <= y)
    crossings = (x0 + (y - y0) * ((x1 - x0) / (y1 - y0))).nan_to_num_().clamp_(0, columns).ceil_().long()
    counts = contours.new_zeros(len(contours), rows, columns + 1, dtype=torch.int32)
    return counts.scatter_add_(2, crossings, is_crossing.int()).cumsum(2, dtype=torch.int32)[..., :-1] % 2 == 1


def fit_ellipse_contours(contours: Tensor, point_count: int) -> Tensor:
    """`point_count` points on the direct least-squares ellipse (Fitzgibbon et al. 1999) of each contour's points.

    The fit is invariant under affine maps, so the points are whitened first. The conic is then near a circle,
    x² + y² + u (x² − y²) + 2 v x y + d x + e y + f = 0, and a fixed-point iteration on (u, v) replaces the
    eigendecomposition, which would synchronise with the device. A degenerate contour gives NaN.
    """

    def compute_mean(values: Tensor) -> Tensor:
        return values.mean(-1, keepdim=True)

    centroids = contours.mean(1, keepdim=True)
    x, y = (contours - centroids).unbind(2)
    scale_x = compute_mean(x * x).sqrt()
    x = x / scale_x
    shear = compute_mean(x * y)
    y = y - shear * x
    scale_y = compute_mean(y * y).sqrt()
    y = y / scale_y

    # x, y and 1 are now orthonormal, so the linear terms are eliminated by projection.
    quadratic, linear = torch.stack([x * x + y * y, x * x - y * y, 2 * x * y]), torch.stack([x, y, torch.ones_like(x)])
    projections = compute_mean(quadratic[:, None] * linear)
    residuals = quadratic - (projections * linear).sum(1)
    scatter = compute_mean(residuals[:, None] * residuals)
    eigenvalue = torch.zeros_like(shear)
    for _ in range(4):
        uu, uv, vv = scatter[1, 1] + eigenvalue, scatter[1, 2], scatter[2, 2] + eigenvalue
        u = (uv * scatter[0, 2] - vv * scatter[0, 1]) / (uu * vv - uv * uv)
        v = (uv * scatter[0, 1] - uu * scatter[0, 2]) / (uu * vv - uv * uv)
        determinant = 1 - u * u - v * v
        eigenvalue = compute_mean((residuals[0] + u * residuals[1] + v * residuals[2]) ** 2) / determinant.abs()
    d, e, f = -(projections[0] + u * projections[1] + v * projections[2])

    centre_x, centre_y = (v * e - (1 - u) * d) / (2 * determinant), (v * d - (1 + u) * e) / (2 * determinant)
    radius = ((-f - (d * centre_x + e * centre_y) / 2) / (1 + u)).sqrt()
    angles = torch.arange(point_count, device=contours.device) * (2 * math.pi / point_count)
    offset_y = radius * (1 + u) / determinant.sqrt() * angles.sin()
    x, y = centre_x + radius * angles.cos() - v / (1 + u) * offset_y, centre_y + offset_y
    return torch.stack([scale_x * x, shear * x + scale_y * y], 2) + centroids


def compute_perimeters(contours: Tensor) -> Tensor:
    """The length (batch,) of each closed polygon."""
    return torch.hypot(*(contours.roll(-1, 1) - contours).unbind(2)).sum(1)


def compute_hausdorff_distances(first: Tensor, second: Tensor) -> Tensor:
    """The largest distance (batch,) from a vertex of either polygon to the sides of the other."""

    def compute_squared_distance(points: Tensor, polygons: Tensor) -> Tensor:
        side_x, side_y = (polygons.roll(-1, 1) - polygons)[:, None].unbind(3)
        dx, dy = (points[:, :, None, axis] - polygons[:, None, :, axis] for axis in (0, 1))
        fractions = (dx * side_x).addcmul_(dy, side_y).div_(side_x**2 + side_y**2 + 1e-12).clamp_(0, 1)
        dx, dy = dx.addcmul_(fractions, side_x, value=-1), dy.addcmul_(fractions, side_y, value=-1)
        return dx.square_().addcmul_(dy, dy).amin(2).amax(1)

    return torch.maximum(compute_squared_distance(first, second), compute_squared_distance(second, first)).sqrt()
