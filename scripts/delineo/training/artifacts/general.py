"""Artifacts that apply to any modality."""

import string

import cv2
import numpy as np
from numpy.random import Generator

from delineo.training.artifacts.noise import Plane, blur_image, generate_smooth_noise


def add_text(pixels: Plane, label: Plane, rng: Generator) -> None:
    """Screen text, a ruler and callipers."""
    rows, columns = label.shape
    overlay = np.zeros((3 * rows, 3 * columns), np.uint8)
    height, width = overlay.shape
    for _ in range(rng.integers(1, 6)):
        words = "".join(rng.choice(list(string.ascii_uppercase + string.digits + "  .:"), rng.integers(3, 16)))
        position = int(rng.integers(-60, width)), int(rng.integers(height))
        cv2.putText(
            overlay, words, position, cv2.FONT_HERSHEY_SIMPLEX, rng.uniform(0.35, 1.1), 255, int(rng.integers(1, 3))
        )
    x = rng.integers(width)
    overlay[:: rng.integers(12, 50), x : x + rng.integers(5, 20)] = 255
    cv2.drawMarker(overlay, (int(rng.integers(width)), int(rng.integers(height))), 255, cv2.MARKER_CROSS, 14, 2)
    opacity = cv2.resize(overlay, (columns, rows), interpolation=cv2.INTER_AREA)[..., None] / np.float32(255)
    pixels += (rng.uniform(180, 255) - pixels) * opacity


def add_shadow(pixels: Plane, label: Plane, rng: Generator) -> None:
    """A dark band along the beam, as behind a bone or a vessel."""
    rows, columns = label.shape
    y, x = np.ogrid[:rows, :columns]
    across = (x - rng.uniform(0, columns) - rng.normal(0, 0.2) * y) / (rng.uniform(0.02, 0.14) * columns)
    pixels *= (1 - rng.uniform(0.3, 0.9) * np.exp(-(across**2)))[..., None]


def add_uneven_illumination(pixels: Plane, label: Plane, rng: Generator) -> None:
    """Uneven illumination."""
    pixels *= np.exp(rng.uniform(0.05, 0.25) * generate_smooth_noise(rng, label.shape, 3))[..., None]


def erase_object(pixels: Plane, label: Plane, rng: Generator) -> None:
    """Replace the object by the texture of its surroundings, and empty the label."""
    radius = max(int(np.sqrt(label.sum()) / 8), 2)
    opacity = blur_image(cv2.dilate(label, np.ones((4 * radius + 1,) * 2, np.uint8)), radius / 1.5)[..., None]
    corner = pixels[:: rng.choice([-1, 1]), :: rng.choice([-1, 1])]
    background_weight = (1 - opacity) * (pixels.max(2, keepdims=True) > 10)
    background = (pixels * background_weight).sum((0, 1)) / (background_weight.sum() + 1)
    rows, columns = label.shape
    tile = corner[: rows // 4, : columns // 4]
    texture = np.pad(tile, ((0, rows - len(tile)), (0, columns - tile.shape[1]), (0, 0)), mode="reflect")
    texture -= np.atleast_3d(blur_image(texture, 6))
    pixels += (background + texture - pixels) * opacity
    label[:] = 0


def add_haze(pixels: Plane, label: Plane, rng: Generator) -> None:
    """Scattered light, as through a cataract: a blur and an uneven veiling glare."""
    scattered = np.atleast_3d(blur_image(pixels, rng.uniform(1.5, 5)))
    pixels += (scattered - pixels) * np.float32(rng.uniform(0.3, 0.9))
    foreground = np.clip(pixels[..., :1] / 12 - 1, 0, 1)
    colour = (pixels * foreground).sum((0, 1)) / (foreground.sum() + 1) * np.exp(rng.normal(0, 0.15, pixels.shape[2]))
    veil = colour * np.exp(0.2 * generate_smooth_noise(rng, label.shape, 3))[..., None]
    pixels += (veil - pixels) * foreground * rng.uniform(0, 0.7)


def reduce_vessel_contrast(pixels: Plane, label: Plane, rng: Generator) -> None:
    """Blend thin dark structures with their surroundings, as with little contrast agent. The noise is kept."""
    smooth = blur_image(pixels, 1.2)
    background = cv2.morphologyEx(smooth, cv2.MORPH_CLOSE, np.ones((19, 19), np.uint8))
    strength = (rng.uniform(0.2, 0.55) + 0.1 * generate_smooth_noise(rng, label.shape, 4)).clip(0, 0.7)
    pixels += np.atleast_3d(background - smooth) * strength[..., None]


def add_speckle(pixels: Plane, label: Plane, rng: Generator) -> None:
    """Multiplicative noise, as in a scan that was averaged over fewer frames."""
    speckle = blur_image(rng.standard_normal(label.shape, np.float32), rng.uniform(0.3, 0.9))
    pixels += (pixels + rng.uniform(0, 40)) * (speckle * (rng.uniform(0.03, 0.2) / speckle.std()))[..., None]


def reduce_resolution(pixels: Plane, label: Plane, rng: Generator) -> None:
    """A sensor with down to 45% of the grid's pixels along each side."""
    factor = rng.uniform(0.45, 0.9)
    coarse = cv2.resize(pixels, None, fx=factor, fy=factor, interpolation=cv2.INTER_AREA)
    pixels[:] = np.atleast_3d(cv2.resize(coarse, label.shape[::-1]))


def add_jpeg_artifacts(pixels: Plane, label: Plane, rng: Generator) -> None:
    """Lossy compression, at a resolution from that of the grid down to 65% of it."""
    factor = min(rng.uniform(0.65, 1.3), 1)
    scaled = cv2.resize(pixels[..., ::-1].clip(0, 255).astype(np.uint8), None, fx=factor, fy=factor)
    encoded = cv2.imencode(".jpg", scaled, [cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(25, 90))])[1]
    decoded = np.asarray(cv2.imdecode(encoded, cv2.IMREAD_UNCHANGED))
    pixels[:] = np.atleast_3d(cv2.resize(decoded, label.shape[::-1]))[..., ::-1]
