"""Camera artifacts and lesions of fundus photographs."""

import cv2
import numpy as np
from numpy.random import Generator

from delineo.training.artifacts.noise import Plane, blur_image, create_coordinate_grid, generate_smooth_noise


def add_fov_rim(pixels: Plane, label: Plane, rng: Generator) -> None:
    """The edge of a field of view, sharp or fading as cameras differ. Nothing beyond it is labelled."""
    y, x = create_coordinate_grid(label)
    radius, angle, (middle_y, middle_x) = rng.uniform(300, 450), rng.uniform(0, 2 * np.pi), np.divide(label.shape, 2)
    offset = radius - rng.uniform(0, middle_x)
    inside = radius - np.hypot(x - middle_x - offset * np.cos(angle), y - middle_y - offset * np.sin(angle))
    band = 1 + rng.uniform(-0.4, 0.4) * np.exp(-(((inside - rng.uniform(2, 8)) / rng.uniform(1, 5)) ** 2))
    pixels *= (band * np.clip(inside / rng.uniform(1, 8), 0, 1))[..., None]
    label *= inside > 1


def add_lesions(pixels: Plane, label: Plane, rng: Generator) -> None:
    """Bright exudates and dark haemorrhages, beside the labelled structure."""
    for gain in (rng.uniform(0.2, 0.9), -rng.uniform(0.15, 0.5)):
        spots = np.zeros(label.shape, np.uint8)
        cluster = rng.uniform(0, label.shape[::-1])
        for _ in range(rng.integers(0, 10)):
            radius = rng.choice([1.5, 3, 6, 12], p=[0.4, 0.35, 0.2, 0.05]) * rng.uniform(0.7, 1.3, 2)
            position = cluster + rng.normal(0, 22, 2)
            cv2.ellipse(
                spots, position.astype(int).tolist(), radius.astype(int).tolist(), rng.uniform(0, 180), 0, 360, 1, -1
            )
        irregular = blur_image(spots, 1.5) * (1 + 0.4 * generate_smooth_noise(rng, label.shape, 28)) > 0.45
        opacity = blur_image(irregular, rng.uniform(0.6, 1.6)) * (1 - label)
        pixels *= 1 + gain * opacity[..., None] * np.float32([0.5, 1, 0.7] if pixels.shape[2] == 3 else [1])


def _locate_disc(label: Plane, rng: Generator) -> tuple[float, float, float]:
    """The labelled disc's x, y and radius; a random position if the patch has none."""
    moments = cv2.moments(label)
    if moments["m00"] < 20:
        return rng.uniform(0, label.shape[1]), rng.uniform(0, label.shape[0]), rng.uniform(10, 35)
    return moments["m10"] / moments["m00"], moments["m01"] / moments["m00"], (moments["m00"] / np.pi) ** 0.5


def _select_gains(pixels: Plane, *gains: float) -> Plane:
    """Red, green and blue gains, or the green one for a grey image."""
    return np.array(gains if pixels.shape[2] == 3 else gains[1:2], np.float32)


def _count_cells(label: Plane, size: float) -> int:
    return int(np.clip(len(label) / size, 3, len(label) / 2))


def change_disc_contrast(pixels: Plane, label: Plane, rng: Generator) -> None:
    """A disc that is hardly brighter than its surroundings, or much brighter."""
    if label.sum() < 20:
        return
    radius = _locate_disc(label, rng)[2]
    surround = (blur_image(label, radius / 3) > 0.02) & (label < 0.01) & (pixels[..., 0] > 10)
    inside, outside = (
        np.array(cv2.mean(pixels, part.view(np.uint8))[: pixels.shape[2]]) for part in (label > 0.5, surround)
    )
    gain = ((outside + 5) / (inside + 5)) ** (rng.uniform(-0.7, 1) * _select_gains(pixels, rng.uniform(0.3, 1), 1, 1))
    pixels *= 1 + (gain.astype(np.float32) - 1) * blur_image(label, radius * rng.uniform(0.03, 0.15))[..., None]


def add_choroidal_vessels(pixels: Plane, label: Plane, rng: Generator) -> None:
    """A tessellated fundus: the choroid's vessels show as orange streaks on a darker background."""
    cells = _count_cells(label, _locate_disc(label, rng)[2] * rng.uniform(0.3, 0.8))
    streaks = np.exp(-((generate_smooth_noise(rng, label.shape, cells) / rng.uniform(0.25, 0.6)) ** 2))
    strength = (rng.uniform(0.15, 0.6) + 0.15 * generate_smooth_noise(rng, label.shape, 4)).clip(0) * (
        1 - blur_image(label, 1)
    )
    pixels *= 1 + (strength * (streaks - rng.uniform(0.4, 0.9)))[..., None] * _select_gains(pixels, 1, 0.8, 0.5)


def add_atrophy(pixels: Plane, label: Plane, rng: Generator) -> None:
    """Bare sclera, mottled and edged with pigment, as a crescent or ring around the disc and in patches elsewhere."""
    (centre_x, centre_y, radius), (y, x), shape = _locate_disc(label, rng), create_coordinate_grid(label), label.shape
    growth, angle = np.exp(rng.uniform(np.log(0.12), np.log(2.5))), rng.uniform(0, 2 * np.pi)
    offset = radius * growth * rng.uniform(0.2, 1.4)
    distance = np.hypot(x - centre_x - offset * np.cos(angle), y - centre_y - offset * np.sin(angle)) / radius
    depth = (
        1 + growth - distance + (0.04 + 0.15 * growth) * generate_smooth_noise(rng, shape, _count_cells(label, radius))
    )
    if rng.random() < 0.4:
        depth = np.maximum(
            depth, generate_smooth_noise(rng, shape, _count_cells(label, 2.5 * radius)) - rng.uniform(0.8, 1.6)
        )
    mottle = generate_smooth_noise(rng, shape, _count_cells(label, radius / 2)) + generate_smooth_noise(
        rng, shape, _count_cells(label, radius / 6)
    )
    depth = (depth + 0.03 * mottle).astype(np.float32)
    outside_disc = (1 - blur_image(label, radius * rng.uniform(0.02, 0.06))) * np.clip(pixels[..., 0] / 12 - 1, 0, 1)
    opacity = (np.clip(depth / rng.uniform(0.04, 0.3), 0, 1) * outside_disc * rng.uniform(0.5, 1))[..., None]
    # The retina's vessels run over the atrophy, so fine dark detail is kept.
    detail = ((pixels + 4) / (np.atleast_3d(blur_image(pixels, radius / 8)) + 4)).clip(0, 1.05)
    bright, pale = np.percentile(pixels[::4, ::4], 90, (0, 1)).astype(np.float32), rng.uniform(0.1, 0.9)
    sclera = bright + pale * (
        bright.max() * _select_gains(pixels, 1, rng.uniform(0.7, 0.95), rng.uniform(0.3, 0.7)) - bright
    )
    texture = np.exp(
        rng.uniform(-0.35, 0.35) + rng.uniform(0.02, 0.16) * mottle[..., None] * _select_gains(pixels, 0.8, 1.2, 1.2)
    )
    pixels += (sclera * texture * detail**1.5 - pixels) * opacity
    pigment = np.exp(-((depth / rng.uniform(0.05, 0.15)) ** 2)) * (0.5 + 0.4 * mottle).clip(0, 1) * outside_disc
    pixels *= (1 - rng.uniform(0, 0.7) * pigment)[..., None]
