"""Ellipses: the direct least-squares fit (Fitzgibbon et al. 1999), and the one with a region's moments."""

from __future__ import annotations

import math
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True)
class Ellipse:
    """Centre, semi-axes with a ≥ b, and the angle of `a` from +x toward +y (down) in [0, π)."""

    x: float
    y: float
    a: float
    b: float
    angle: float

    def sample_points(self, count: int = 360) -> NDArray[np.float64]:
        """(count, 2) as (x, y)."""
        t = np.linspace(0, 2 * np.pi, count, endpoint=False)
        z = (self.a * np.cos(t) + 1j * self.b * np.sin(t)) * np.exp(1j * self.angle)
        return np.column_stack([z.real + self.x, z.imag + self.y])

    def compute_signed_distance(self, points: NDArray[np.float64]) -> NDArray[np.float64]:
        """How far each point lies outside (+) or inside (−), along the ray from the centre."""
        z = (points[:, 0] - self.x + 1j * (points[:, 1] - self.y)) * np.exp(-1j * self.angle)
        return np.abs(z) * (1 - 1 / np.maximum(np.hypot(z.real / self.a, z.imag / self.b), 1e-9))


def fit_ellipse(points: NDArray[np.floating]) -> Ellipse | None:
    """The ellipse through (n, 2) points as (x, y), or None if they are too few or lie on a line."""
    if len(points) < 5:
        return None
    centre = points.mean(0, dtype=np.float64)
    variances = np.linalg.eigvalsh(np.cov(points.T))
    if not variances[0] > 1e-8 * variances[1]:
        return None
    scale = 100 / math.sqrt(variances[1])  # OpenCV works in float32, with tolerances meant for pixels.
    (x, y), (width, height), degrees = cv2.fitEllipseDirect(((points - centre) * scale).astype(np.float32))
    if not min(width, height) > 0:
        return None
    angle = math.radians(degrees + 90 * (height > width)) % math.pi
    b, a = sorted([width / 2 / scale, height / 2 / scale])
    return Ellipse(float(x / scale + centre[0]), float(y / scale + centre[1]), a, b, angle)


def fit_moment_ellipse(region: NDArray[np.bool_]) -> Ellipse:
    """The ellipse with the same centroid and second moments as a non-empty `region`."""
    moments = cv2.moments(region.view(np.uint8), binaryImage=True)
    xx, yy, xy = (
        moments["mu20"] / moments["m00"] + 1 / 12,
        moments["mu02"] / moments["m00"] + 1 / 12,
        moments["mu11"] / moments["m00"],
    )
    mean, half_range = (xx + yy) / 2, math.hypot((xx - yy) / 2, xy)
    a, b = 2 * math.sqrt(mean + half_range), 2 * math.sqrt(mean - half_range)
    return Ellipse(
        moments["m10"] / moments["m00"],
        moments["m01"] / moments["m00"],
        a,
        b,
        math.atan2(2 * xy, xx - yy) / 2 % math.pi,
    )
