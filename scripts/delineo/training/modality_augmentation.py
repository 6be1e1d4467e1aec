"""Random variants of thumbnails for the modality classifier, as other scanners and exports would show them."""

import cv2
import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from delineo.geometry.grid import resize_image
from delineo.preprocessing.sampling import convert_to_grey
from delineo.quality.modality import INPUT_SIZE

THUMBNAIL_SIZE = 160
MIN_CROP_FRACTIONS = {"other": 0.3, "wide-field": 0.7, "oct": 0.65}
"""Of each side; 0.55 for other modalities. The centre of a wide-field photograph resembles an ordinary one."""

type Image = NDArray[np.uint8]


def generate_abstract_image(rng: Generator) -> Image:
    """Noise at a random scale, with up to four ellipses on it."""
    shape = np.exp(rng.uniform(np.log(2), np.log(3 * INPUT_SIZE)) + rng.normal(0, 0.3, 2)).astype(int) + 2
    noise = rng.integers(0, rng.integers(2, 257), shape, np.uint8)
    image = resize_image(noise, (THUMBNAIL_SIZE, THUMBNAIL_SIZE)).copy()
    for _ in range(rng.integers(-4, 5)):
        centre, axes = rng.integers(0, THUMBNAIL_SIZE, 2).tolist(), rng.integers(3, THUMBNAIL_SIZE // 2, 2).tolist()
        cv2.ellipse(image, centre, axes, rng.uniform(0, 180), 0, 360, int(rng.integers(256)), int(rng.choice([-1, 4])))
    return image


def _transform_geometry(image: Image, modality: str, rng: Generator) -> Image:
    fractions = rng.uniform(MIN_CROP_FRACTIONS.get(modality, 0.55), 1.15, 2).clip(max=1)
    height, width = (THUMBNAIL_SIZE * fractions).astype(int).tolist()
    top, left = rng.integers(THUMBNAIL_SIZE - height + 1), rng.integers(THUMBNAIL_SIZE - width + 1)
    image = image[top : top + height, left : left + width]
    image = image[:, ::-1] if rng.random() < 0.5 else image
    is_upright = modality == "oct" or (modality == "ultrasound" and rng.random() < 0.85)
    image = np.asarray(cv2.resize(image if is_upright else np.rot90(image, rng.integers(4)), (128, 128)), np.uint8)
    if rng.random() < 0.25:
        matrix = cv2.getRotationMatrix2D((64, 64), rng.uniform(-1, 1) * (15 if is_upright else 45), 1)
        border = int(rng.choice([cv2.BORDER_CONSTANT, cv2.BORDER_REFLECT]))
        image = np.asarray(cv2.warpAffine(image, matrix, (128, 128), borderMode=border), np.uint8)
    if modality in ("other", "angiogram") and rng.random() < 0.25:  # A CT slice, or an image intensifier's field.
        image = image * cv2.circle(np.zeros_like(image), (64, 64), int(rng.integers(55, 80)), 1, -1)
    return np.asarray(image, np.uint8)


def _add_surroundings(image: Image, rng: Generator) -> Image:
    """Margins, menu bars and text."""
    if rng.random() < 0.3:
        level = int(rng.choice([0, 0, 0, 0, 30, 255]))
        image = np.pad(image, rng.integers(0, 28, (2, 2)), constant_values=level)
        for quarter_turns in np.flatnonzero(rng.random(4) < 0.2):
            np.rot90(image, quarter_turns)[: rng.integers(3, 20)] = rng.integers(30, 160)
    for _ in range(rng.integers(-8, 6)):
        text, origin = str(rng.integers(10**6)), rng.integers(0, len(image), 2).tolist()
        cv2.putText(image, text, origin, cv2.FONT_HERSHEY_SIMPLEX, rng.uniform(0.15, 0.3), int(rng.integers(120, 256)))
    return image


def augment_thumbnail(thumbnail: Image, modality: str, rng: Generator) -> Image:
    """A random greyscale variant, of side `INPUT_SIZE`, of a `thumbnail` of side `THUMBNAIL_SIZE`."""
    is_red_free = thumbnail.ndim == 3 and rng.random() < 0.3
    image = _transform_geometry(thumbnail[..., 1] if is_red_free else convert_to_grey(thumbnail), modality, rng)
    # Deep tissue is often dark, and some OCT scanners show the vitreous as black.
    if modality == "ultrasound" and rng.random() < 0.3:
        image = (image * np.linspace(1, rng.uniform(0, 0.5), len(image))[:, None] ** 2).astype(np.uint8)
    if rng.random() < (0.4 if modality == "oct" else 0.15):
        black = int(np.median(image[::4, ::4])) if modality == "oct" else int(image.min())
        image = np.maximum(image, black) - np.uint8(black)
    if rng.random() < 0.25:
        image = np.asarray(cv2.GaussianBlur(image, (0, 0), rng.uniform(0.4, 1.3)), np.uint8)
    pixels = resize_image(_add_surroundings(image, rng), (INPUT_SIZE, INPUT_SIZE)).astype(np.float32)
    if rng.random() < 0.3:
        pixels *= resize_image(rng.uniform(0.5, 1, (3, 3)).astype(np.float32), (INPUT_SIZE, INPUT_SIZE))
    pixels = 255 * (pixels / (pixels.max() + 1)) ** float(np.exp(rng.uniform(-0.6, 0.6)))
    return (pixels + rng.uniform(0, 3) * rng.standard_normal(pixels.shape, np.float32)).clip(0, 255).astype(np.uint8)
