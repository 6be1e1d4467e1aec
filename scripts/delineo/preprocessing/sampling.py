"""Small samples of an image, on which its layout is analysed in a time that hardly depends on its size."""

import cv2
import numpy as np
from numpy.typing import NDArray

MAX_BLACK_LEVEL = 20
"""Video's black is 16."""


def subsample_image(pixels: NDArray[np.uint8], side: int) -> tuple[NDArray[np.uint8], int]:
    """Every n-th pixel of every n-th row, with n such that the longer side keeps at least `side`, and n."""
    stride = max(max(pixels.shape[:2]) // side, 1)
    if min(pixels.shape[:2]) < stride:
        return np.ascontiguousarray(pixels[::stride, ::stride]), stride
    sample = cv2.resize(pixels, None, fx=1 / stride, fy=1 / stride, interpolation=cv2.INTER_NEAREST)
    return np.asarray(sample, np.uint8), stride


def convert_to_grey(pixels: NDArray[np.uint8]) -> NDArray[np.uint8]:
    return pixels if pixels.ndim == 2 else np.asarray(cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY), np.uint8)


def compute_brightness(pixels: NDArray[np.uint8]) -> NDArray[np.uint8]:
    """The maximum over the channels."""
    return pixels if pixels.ndim == 2 else np.asarray(np.maximum.reduce(cv2.split(pixels)), np.uint8)


def threshold_black(brightness: NDArray[np.uint8]) -> NDArray[np.bool_]:
    """The pixels that exceed black by more than 2% of the range."""
    black = min(int(brightness.min()), MAX_BLACK_LEVEL)
    return brightness > black + (int(brightness.max()) - black) // 50


def remove_thin_strokes(mask: NDArray[np.bool_], width: int = 3) -> NDArray[np.bool_]:
    """The morphological opening of `mask` by a square of `width`, which removes text and rulers."""
    return cv2.morphologyEx(mask.view(np.uint8), cv2.MORPH_OPEN, np.ones((width, width), np.uint8)).view(bool)
