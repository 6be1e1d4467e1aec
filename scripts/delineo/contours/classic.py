"""Hand-designed forces from an image's own edges, the baselines that GVF-Net is compared with."""

import cv2
import numpy as np
import torch
from numpy.typing import NDArray

from delineo.contours.gvf import compute_gvf


def compute_image_edges(image: NDArray[np.floating], sigma: float) -> NDArray[np.float32]:
    """The gradient magnitude of a Gaussian-smoothed (rows, columns) image, scaled to [0, 1]."""
    magnitude = np.hypot(*np.gradient(cv2.GaussianBlur(image.astype(np.float32), (0, 0), sigma)))
    return magnitude / max(magnitude.max(), 1e-12)


def compute_classic_gvf(edges: NDArray[np.float32], steps: int) -> NDArray[np.float32]:
    """Xu and Prince's flow of an edge map, as (2, rows, columns)."""
    return compute_gvf(torch.from_numpy(edges)[None, None], steps=steps)[0].numpy()


def compute_vfc(edges: NDArray[np.float32], radius: int, gamma: float = 2.0) -> NDArray[np.float32]:
    """VFC (Li and Acton 2007): each edge pixel within `radius` attracts with a strength of distance^−γ."""
    y, x = np.mgrid[-radius : radius + 1, -radius : radius + 1].astype(np.float32)
    distance = np.hypot(x, y)
    weight = np.where((distance > 0) & (distance <= radius), np.maximum(distance, 1) ** -(gamma + 1), 0)
    return np.stack([cv2.filter2D(edges, -1, offset * weight) for offset in (x, y)])
