"""The contour of an object that the automatic result missed, from one point inside it."""

import cv2
import numpy as np
from numpy.typing import NDArray

from delineo.contours.snake import convert_to_numpy, evolve_snakes, resample_contours
from delineo.core.config import ModelConfig, SnakeConfig
from delineo.core.errors import InputError
from delineo.geometry.grid import GridTransform
from delineo.geometry.polygons import Curve, compute_area_and_centroid, find_contours
from delineo.inference.prediction import Prediction

MIN_PROBABILITY = 0.2
"""Below this probability at the point, the network's output is ignored and the image's intensities are used."""
MAX_GRID_SIDE = 768
MIN_AREA, MAX_AREA_FRACTION = 9, 0.15
"""The limits of a region grown from intensities: in grid pixels, and as a fraction of the grid."""


def trace_contour_from_point(
    prediction: Prediction, point: tuple[float, float], class_name: str, config: ModelConfig
) -> Curve:
    """Start a snake on the boundary of the region around `point` (x, y), and return it in image coordinates.

    The region and the force are the network's where it suspects an object, and otherwise the image's.
    """
    box = prediction.foreground_box
    if not (box.left - 0.5 <= point[0] < box.right - 0.5 and box.top - 0.5 <= point[1] < box.bottom - 0.5):
        raise InputError(f"The point must lie within the image's content {tuple(box)}, got {tuple(point)}.")
    transform, probability = prediction.transform, prediction.probabilities.get(class_name)
    x, y = _map_to_pixel(transform, point)
    is_on_grid = 0 <= x < transform.shape[1] and 0 <= y < transform.shape[0]
    if (
        is_on_grid
        and probability is not None
        and class_name in prediction.fields
        and probability[y, x] > MIN_PROBABILITY
    ):
        region = _select_component(probability > min(config.threshold, probability[y, x] / 2), x, y)
        return _run_snake(region, convert_to_numpy(prediction.fields[class_name]), config.snake, transform)
    side = min(max(box.size), MAX_GRID_SIDE)
    transform = GridTransform.from_box(box, (side, side), 1, tight=True)
    grey = np.atleast_3d(transform.resample_to_grid(prediction.frame.pixels)).mean(2, dtype=np.float32)
    region = _grow_region(np.asarray(cv2.GaussianBlur(grey, (0, 0), 1.5)), *_map_to_pixel(transform, point))
    # The gradient of the region's blurred edge magnitude points at its boundary from both sides.
    edges = np.hypot(*np.gradient(cv2.GaussianBlur(region.astype(np.float32), (0, 0), 1)))
    return _run_snake(region, 10 * np.stack(np.gradient(edges)[::-1]), SnakeConfig(alpha=0.1, max_steps=20), transform)


def _map_to_pixel(transform: GridTransform, point: tuple[float, float]) -> tuple[int, int]:
    x, y = np.floor(transform.map_to_grid(np.array(point, float)) + 0.5).astype(int).tolist()
    return x, y


def _select_component(mask: NDArray[np.bool_], x: int, y: int) -> NDArray[np.bool_]:
    labels = cv2.connectedComponents(mask.view(np.uint8), connectivity=4)[1]
    return labels == labels[y, x]


def _grow_region(image: NDArray[np.float32], x: int, y: int) -> NDArray[np.bool_]:
    """Of the regions within rising intensity tolerances of pixel (x, y), the one with the strongest mean edge."""
    difference, gradient = np.abs(image - image[y, x]), np.hypot(*np.gradient(np.pad(image, 1, "edge")))[1:-1, 1:-1]
    best_score, best_region = 0.0, None
    for tolerance in np.geomspace(0.02, 0.6, 20) * np.ptp(image):
        region = _select_component(difference <= tolerance, x, y)
        area = np.count_nonzero(region)
        if area > MAX_AREA_FRACTION * region.size:
            break
        boundary = cv2.morphologyEx(region.view(np.uint8), cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8))
        if area >= MIN_AREA and (score := cv2.mean(gradient, boundary)[0]) > best_score:
            best_score, best_region = score, region
    if best_region is None:
        raise InputError("No closed boundary surrounds the point: draw the contour.")
    return best_region


def _run_snake(
    region: NDArray[np.bool_], field: NDArray[np.floating], config: SnakeConfig, transform: GridTransform
) -> Curve:
    """A snake from the boundary of `region`, in image coordinates; that boundary itself if the snake collapses."""
    initial = resample_contours(find_contours(region)[0][None], config.points)
    final = evolve_snakes(field[None].astype(np.float32), initial, config).curves[0].astype(np.float64)
    has_collapsed = compute_area_and_centroid(final)[0] < np.count_nonzero(region) / 2
    return transform.map_to_image(initial[0] if has_collapsed else final)
