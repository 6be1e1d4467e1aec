"""Chooses the input channels, grid and patch for a user's own structure, from a sample of the data."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import cv2
import numpy as np

from delineo.core.errors import InputError
from delineo.datasets.cases import Case
from delineo.datasets.label_parsers import load_case
from delineo.inference.task import Task

SAMPLE_COUNT = 24
OBJECT_WIDTH, VESSEL_WIDTH = 24, 4
"""The width in grid pixels at which the narrowest class's typical object, or vessel, is resolved well."""
MIN_GRID, MAX_GRID = 128, 1024
MIN_PATCH, MAX_PATCH = 96, 256


def _round_side(side: float) -> int:
    return max(16 * round(side / 16), 32)


def _measure_components(mask: np.ndarray) -> tuple[float, float, float]:
    """The mean width (4 × area / perimeter), the median area and the largest extent of the components, in pixels."""
    binary = mask.view(np.uint8)
    statistics = cv2.connectedComponentsWithStats(binary)[2][1:]
    boundary = cv2.morphologyEx(binary, cv2.MORPH_GRADIENT, np.ones((2, 2), np.uint8))
    perimeter = (np.count_nonzero(boundary) + 1) * np.pi / 4  # A pixel staircase is 4/π too long on average.
    extent = statistics[:, [cv2.CC_STAT_WIDTH, cv2.CC_STAT_HEIGHT]].max()
    return 4 * np.count_nonzero(mask) / perimeter, float(np.median(statistics[:, cv2.CC_STAT_AREA])), float(extent)


def plan_settings(task: Task[Any], cases: Sequence[Case]) -> dict[str, Any]:
    """Partial settings. Unreadable cases are skipped here, and reported when the data is checked."""
    shapes, is_colour, components = [], False, dict[str, list[Any]]()
    for case in cases[:: max(len(cases) // SAMPLE_COUNT, 1)]:
        with suppress(InputError):
            labelled = load_case(case, task.label_type).reference
            frame, side = labelled.frame, max(labelled.frame.shape)
            shapes.append((frame.shape[0] * frame.aspect, frame.shape[1]))
            is_colour |= frame.pixels.ndim == 3
            for name, mask in {"": labelled.mask, **labelled.class_masks}.items():
                if mask.any():
                    components.setdefault(name, []).append(np.divide(_measure_components(mask), (side, side**2, side)))
    if not components:
        return {}
    widths, areas, extents = np.array([np.median(values, 0) for values in components.values()]).T
    shape = np.median(shapes, 0)
    # A long structure's 4 × area / perimeter is twice its width.
    required_side = (OBJECT_WIDTH if task.has_contours else 2 * VESSEL_WIDTH) / widths.min()
    side = round(min(np.clip(required_side, MIN_GRID, MAX_GRID), shape.max()))
    grid = [_round_side(length * side / shape.max()) for length in shape]
    patch_side = _round_side(np.clip(2 * extents.max() * side, MIN_PATCH, MAX_PATCH) if task.has_contours else 128)
    recipe = {
        "network": {"in_channels": 3 if is_colour else 1},
        "preprocessing": {"grid": grid, "channel": "rgb" if is_colour else "grey"},
        "min_area": float(np.clip(round(areas.min() * side**2 / 20), 2, 50)),
    }
    return {"recipe": recipe, "patch": [min(length, patch_side) for length in grid]}
