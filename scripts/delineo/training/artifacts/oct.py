"""Synthetic fluid in an OCT scan."""

from typing import NamedTuple

import cv2
import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from delineo.training.artifacts.noise import Plane, blur_image, create_coordinate_grid, generate_smooth_noise

MAX_ATTEMPTS = 4
MIN_THICKNESS = 14
"""Of a retina into which fluid is inserted, in pixels."""


class RetinaSection(NamedTuple):
    """A stretch of retina whose layers were found. Arrays have a value for each column of the patch."""

    offsets: NDArray[np.floating]
    """From the stretch's centre, in half widths."""
    half_width: float
    top: NDArray[np.floating]
    """The row of the inner surface."""
    bottom: NDArray[np.floating]
    """The row of the retinal pigment epithelium."""
    dark: float
    """The intensity of the vitreous."""
    bright: float
    noise: float
    """The standard deviation in the vitreous."""


def _fit_layers(
    tissue: Plane, centre: float, half_width: float
) -> tuple[NDArray[np.floating], NDArray[np.floating]] | None:
    """The rows of the inner surface and the pigment epithelium in smoothed `tissue` from 0 to 1, if both are clear."""
    x = np.arange(tissue.shape[1]) - centre
    is_inside = np.abs(x) < half_width
    section = tissue[:, is_inside]
    is_peak = (section[1:-1] >= np.maximum(section[2:], section[:-2])) & (section[1:-1] > 0.8 * section.max(0))
    peaks, surface = len(tissue) - 2 - is_peak[::-1].argmax(0), (section > 0.25).argmax(0)
    bottom = np.polyval(np.polyfit(x[is_inside], peaks, 2), np.clip(x, -half_width, half_width))
    thickness, y = peaks - surface, np.arange(len(tissue))[:, None]
    if thickness.min() < MIN_THICKNESS or np.ptp(thickness) > thickness.mean() or surface.min() == 0:
        return None
    # A membrane in the vitreous, or a bright sclera, would enclose dark space.
    is_solid = np.mean(section[(y > surface) & (y < peaks)] > 0.12) > 0.85
    is_smooth = np.abs(bottom[is_inside] - peaks).mean() < 2 and peaks.max() < len(tissue) - 5
    return (np.interp(x, x[is_inside], surface), bottom) if is_solid and is_smooth else None


def _find_section(pixels: Plane, rng: Generator) -> RetinaSection | None:
    """A random stretch of retina with clear layers, or None."""
    is_white = cv2.erode((pixels[..., 0] > 240).view(np.uint8), np.ones((3, 3), np.uint8))
    plane = pixels[..., 0] * (cv2.dilate(is_white, np.ones((9, 9), np.uint8)) == 0)  # Some exports pad with white.
    smooth, columns = np.asarray(cv2.GaussianBlur(plane, (0, 0), 4, None, 1.5), np.float32), plane.shape[1]
    samples, residuals = smooth[::3, ::3], (plane - smooth)[::3, ::3]
    if np.count_nonzero(samples > 1) < 50:
        return None
    dark, bright = np.percentile(samples[samples > 1], [20, 99]).tolist()
    tissue = (smooth - dark) / (bright - dark + 1)
    for _ in range(MAX_ATTEMPTS):
        centre, half_width = rng.uniform(0.1, 0.9) * columns, max(rng.uniform(0.05, 0.4) * columns, 4)
        if layers := _fit_layers(tissue, centre, half_width):
            noise = 1.5 * float(np.median(np.abs(residuals[(samples > 1) & (samples <= dark)])))
            return RetinaSection((np.arange(columns) - centre) / half_width, half_width, *layers, dark, bright, noise)
    return None


def _compute_dome(section: RetinaSection, rng: Generator) -> NDArray[np.floating]:
    return np.clip(1 - section.offsets**2, 0, 1) ** rng.uniform(0.7, 1.8)


def _shift_rows(pixels: Plane, shift: NDArray[np.floating]) -> None:
    """Move each pixel up by `shift` (rows, columns)."""
    y, x = create_coordinate_grid(pixels[..., 0])
    source_y = (y + shift).astype(np.float32)
    pixels[:] = np.atleast_3d(cv2.remap(pixels, x, source_y, cv2.INTER_LINEAR, None, cv2.BORDER_REPLICATE))


def _fill_fluid(
    pixels: Plane, label: Plane, coverage: Plane, section: RetinaSection, turbidity: float, rng: Generator
) -> None:
    """`turbidity` is the fluid's intensity, from 0 for the vitreous to 1 for the brightest layer."""
    grain = blur_image(rng.standard_normal(label.shape, np.float32), 0.45) * (1.4 + 4 * turbidity) * section.noise
    variation = 1 + 0.25 * generate_smooth_noise(rng, label.shape, 10)
    fluid = section.dark + turbidity * variation * (section.bright - section.dark) + grain
    pixels += (fluid[..., None] - pixels) * blur_image(coverage, rng.uniform(0.5, 1))[..., None]
    np.maximum(label, coverage, out=label)


def add_subretinal_pocket(pixels: Plane, label: Plane, rng: Generator) -> None:
    """Lift the retina off the pigment epithelium, and add the gap to the label."""
    section, (rows, columns) = _find_section(pixels, rng), label.shape
    if section is None or label[:, np.abs(section.offsets) < 1].any():
        return
    y = np.arange(rows)[:, None]
    floor = section.bottom - rng.uniform(1.5, 3) - rng.uniform(0, 2) * abs(generate_smooth_noise(rng, (1, columns), 8))
    roughness = rng.uniform(0, 1) * generate_smooth_noise(rng, (1, columns), 30)
    height = _compute_dome(section, rng) * (rng.uniform(3, 4 + section.half_width / 2) + roughness).clip(0)
    _shift_rows(pixels, height * (y < floor))
    gap = np.clip(floor - y + 0.5, 0, 1) - np.clip(floor - height - y + 0.5, 0, 1)
    _fill_fluid(pixels, label, gap.astype(np.float32), section, rng.uniform(0, 0.12), rng)


def add_cysts(pixels: Plane, label: Plane, rng: Generator) -> None:
    """Thicken the retina, fill its middle layers with cysts between thin septa, and add those to the label."""
    section, (rows, columns) = _find_section(pixels, rng), label.shape
    if section is None:
        return
    y, thickness = np.arange(rows)[:, None], section.bottom - section.top
    pivot = section.bottom - 0.2 * thickness
    if (label * (y < pivot))[:, np.abs(section.offsets) < 1].any():
        return
    swelling = _compute_dome(section, rng) * rng.uniform(0.05, 1.2) * min(np.median(thickness), section.half_width)
    middle_thickness = 0.5 * thickness + swelling
    _shift_rows(pixels, swelling * np.clip((pivot - y) / middle_thickness, 0, 1))
    cysts, scale = np.zeros((2 * rows, 2 * columns), np.uint8), rng.uniform(0.4, 1)
    candidates = np.flatnonzero(np.abs(section.offsets) < 0.9)
    sizes = np.sort(scale * rng.uniform(0.12, 0.55, rng.integers(1, 6 + int(section.half_width / 2))))
    for size, column in zip(sizes, rng.choice(candidates, len(sizes)), strict=True):
        half_height = max(size * middle_thickness[column], 1.5)
        room = max(middle_thickness[column] / 2 - half_height, 0)
        centre = 2 * np.array([column, pivot[column] - middle_thickness[column] / 2 + rng.uniform(-room, room)])
        axes, angle = 2 * half_height * np.array([rng.uniform(0.35, 1.2), 1]), rng.normal(0, 10)
        for margin, value in ((rng.uniform(1.5, 4), 0), (0, 255)):  # A septum, and then the cyst inside it.
            cv2.ellipse(
                cysts, centre.astype(int).tolist(), (axes + margin).astype(int).tolist(), angle, 0, 360, value, -1
            )
    coverage = cv2.resize(cysts, (columns, rows), interpolation=cv2.INTER_AREA) / np.float32(255)
    irregular = blur_image(coverage, 0.8) * (1 + 0.15 * generate_smooth_noise(rng, label.shape, max(rows // 5, 2)))
    is_in_retina = (y > section.top - swelling + 3) & (y < pivot + 1)
    coverage = (np.clip((irregular - 0.55) * 4 + 0.5, 0, 1) * is_in_retina).astype(np.float32)
    _fill_fluid(pixels, label, coverage, section, rng.uniform(0, 0.42) ** 2, rng)
