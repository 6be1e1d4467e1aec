"""Noise, blur and coordinate grids for the synthetic artifacts."""

import cv2
import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

type Plane = NDArray[np.float32]


def generate_smooth_noise(rng: Generator, shape: tuple[int, ...], cells: int) -> Plane:
    coarse = rng.standard_normal((cells, cells), np.float32)
    return np.asarray(cv2.resize(coarse, shape[1::-1], interpolation=cv2.INTER_CUBIC), np.float32)


def create_coordinate_grid(plane: Plane) -> list[Plane]:
    return list(np.indices(plane.shape, np.float32))


def blur_image(plane: NDArray[np.generic], sigma: float) -> Plane:
    return np.asarray(cv2.GaussianBlur(plane.astype(np.float32), (0, 0), sigma), np.float32)
