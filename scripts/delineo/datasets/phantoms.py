"""Generated ultrasound scans of a fetal head, for the demo, for tests, and for training without data."""

from functools import partial

import cv2
import numpy as np
from numpy.typing import NDArray

from delineo.core.frame import Frame, PixelSize
from delineo.datasets.cases import Case, LabelledImage
from delineo.geometry.ellipse import Ellipse
from delineo.geometry.polygons import rasterise_polygons
from delineo.measures.biometry import compute_ellipse_circumference

SHAPE = (540, 800)


def head_phantom(seed: int) -> LabelledImage:
    """A bright skull with gaps at its sutures, in speckled tissue under a sector probe."""
    rng = np.random.default_rng(seed)
    a = rng.uniform(130, 230)
    head = Ellipse(rng.uniform(370, 430), rng.uniform(275, 305), a, a * rng.uniform(0.74, 0.88), rng.normal(0, 0.35))
    y, x = np.indices(SHAPE, np.float32)

    def generate_texture(cell_width: float, cell_height: float) -> NDArray[np.float32]:
        coarse = rng.standard_normal((int(SHAPE[0] / cell_height) + 2, int(SHAPE[1] / cell_width) + 2), np.float32)
        return np.asarray(cv2.resize(coarse, SHAPE[::-1], interpolation=cv2.INTER_CUBIC), np.float32)

    distance = head.compute_signed_distance(np.column_stack([x.ravel(), y.ravel()])).reshape(SHAPE).astype(np.float32)
    rotated = (x - head.x + 1j * (y - head.y)) * complex(np.exp(-1j * head.angle))
    incidence = np.abs(y - head.y) / (np.abs(rotated) + 1)
    thickness = a / 28
    sutures = np.clip(np.abs(rotated.imag) / (0.12 * a), 0.15, 1)
    skull = np.exp(-(((distance + thickness) / thickness) ** 2)) * (0.3 + 0.7 * incidence**2) * sutures
    midline = np.exp(-((rotated.imag / 3) ** 2)) * (distance < -0.15 * a) * (generate_texture(50, 50) > -0.7)
    brain = 0.13 * np.exp(0.45 * generate_texture(35, 16)) + 0.3 * midline
    tissue = (
        0.27
        * np.exp(0.35 * generate_texture(110, 24))
        * np.clip((distance - 22 * generate_texture(150, 150) - 10) / 25, 0.12, 1)
    )
    echo = np.where(distance < 0, brain, tissue) + 0.85 * skull * np.exp(0.15 * generate_texture(30, 30))
    speckle = 0.55 + 0.36 * np.hypot(generate_texture(8, 3), generate_texture(8, 3))
    sector = (np.abs(np.arctan2(x - 400, y + 260)) < 0.58) & (np.hypot(x - 400, y + 260) > 290)
    pixels = np.clip(255 * echo * speckle * sector, 0, 255).astype(np.uint8)
    size = round(rng.uniform(0.11, 0.2), 3)
    outline, frame = head.sample_points(), Frame(pixels, PixelSize(size, size, "phantom"))
    mask, circumference_mm = rasterise_polygons([outline], SHAPE), compute_ellipse_circumference(head.a, head.b) * size
    return LabelledImage(frame, mask, (outline,), None, circumference_mm, {"standard_plane": mask})


def create_phantom_cases(count: int, *, first_seed: int = 0) -> list[Case]:
    """`count` phantoms, of which every tenth is for validation."""
    return [
        Case(f"phantom_{n:03}", str(n), partial(head_phantom, n), "phantoms", "training" if n % 10 else "validation")
        for n in range(first_seed, first_seed + count)
    ]
