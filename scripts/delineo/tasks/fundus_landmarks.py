"""The fovea's position and the eye's laterality, given the optic disc. Points are (x, y) in image pixels."""

from __future__ import annotations

import math
from typing import Literal, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from delineo.core.frame import Frame
from delineo.geometry.grid import GridTransform
from delineo.geometry.polygons import (
    Curve,
    compute_area_and_centroid,
    select_highest_weight_component,
)
from delineo.inference.prediction import Prediction
from delineo.measures.laterality import PATCH_DISC_RADIUS, PATCH_SIZE, compute_right_eye_log_odds
from delineo.measures.optic_nerve import compute_equivalent_diameter
from delineo.preprocessing.green_channel import resample_green_channel

type Laterality = Literal["left", "right"]

FOVEA_DISTANCE_RANGE = (1.4, 5.0)
"""From the disc's centre, in disc diameters. It is about 2.5 for a disc of average size."""
MIN_FOVEA_PROBABILITY = 0.3
MIN_FOVEA_MARGIN = 0.4
"""In disc diameters. Nearer to the edge of the field of view, the fovea's region is cut and its centroid biased."""
FOVEA_LOG_ODDS = 3.0
"""The evidence of a predicted fovea for the side that it is on."""
MIN_LATERALITY_LOG_ODDS = 1.5
MAX_UPRIGHT_ANGLE = 45
"""A steeper line from the disc to the fovea, in degrees, means that the photograph is rotated."""


class Disc(NamedTuple):
    centre: NDArray[np.float64]
    diameter: float
    """Of the circle with the disc's area, in pixel widths."""

    @classmethod
    def from_contour(cls, contour: Curve, frame: Frame) -> Disc:
        return cls(compute_area_and_centroid(contour)[1], compute_equivalent_diameter(contour * (1, frame.aspect)))

    def measure_offset(self, point: NDArray[np.float64], frame: Frame) -> tuple[float, float]:
        """The distance to `point` in pixel widths, and its angle below the horizontal in degrees, from −90 to 90."""
        x, y = (point - self.centre) * (1, frame.aspect)
        return math.hypot(x, y), math.degrees(math.atan2(y, abs(x)))


def locate_fovea(overview: Prediction, disc: Disc) -> NDArray[np.float64] | None:
    """The centroid of the most probable fovea at a plausible distance from `disc`, or None."""
    probability, transform = overview.probabilities["fovea"], overview.transform
    diameter, (x, y) = disc.diameter / transform.step[0], transform.map_to_grid(disc.centre)
    rows, columns = np.indices(probability.shape)
    distance = np.hypot(columns - x, rows - y) / diameter
    probability = probability * ((distance > FOVEA_DISTANCE_RANGE[0]) & (distance < FOVEA_DISTANCE_RANGE[1]))
    peak = probability.max()
    if peak < MIN_FOVEA_PROBABILITY:
        return None
    weights = probability * select_highest_weight_component(probability**2, probability > peak / 2)
    centroid = np.array([np.average(columns, weights=weights), np.average(rows, weights=weights)])
    assert overview.input.foreground.fov_contour is not None
    fov_contour = transform.map_to_grid(overview.input.foreground.fov_contour).astype(np.float32)
    margin = cv2.pointPolygonTest(fov_contour, centroid.tolist(), measureDist=True)
    return transform.map_to_image(centroid) if margin >= MIN_FOVEA_MARGIN * diameter else None


def determine_laterality(prediction: Prediction, disc: Disc, fovea: NDArray[np.float64] | None) -> Laterality | None:
    """The eye of an upright photograph, or None if the evidence is weak. A fovea that a person placed decides alone."""
    frame, foreground = prediction.frame, prediction.input.foreground
    log_odds = 0.0
    if fovea is not None:
        if abs(disc.measure_offset(fovea, frame)[1]) > MAX_UPRIGHT_ANGLE:
            return None
        log_odds = math.copysign(FOVEA_LOG_ODDS, disc.centre[0] - fovea[0])
    if fovea is None or not prediction.is_annotation:
        step = disc.diameter / 2 / PATCH_DISC_RADIUS
        transform = GridTransform.from_centre(
            tuple(disc.centre), (step, step / frame.aspect), (PATCH_SIZE, PATCH_SIZE), foreground.box
        )
        log_odds += compute_right_eye_log_odds(*resample_green_channel(frame, foreground, transform))
    if abs(log_odds) < MIN_LATERALITY_LOG_ODDS:
        return None
    return "right" if log_odds > 0 else "left"
