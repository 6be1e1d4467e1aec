"""The regions of interest of the passes that follow the one over the whole image."""

from dataclasses import replace

import numpy as np

from delineo.core.config import ModelConfig, PreprocessingConfig
from delineo.core.frame import Frame
from delineo.geometry.ellipse import fit_moment_ellipse
from delineo.geometry.grid import Box, GridTransform
from delineo.geometry.polygons import Curve, select_highest_weight_component
from delineo.inference.prediction import Prediction

MAX_ROI_PASSES = 3
ROI_TOLERANCE = 0.08
"""A pass is repeated when the object's position or size is this far from the expected, as a fraction of the grid."""
MIN_PEAK_PROBABILITY = 0.01
"""If the pass over the whole image nowhere exceeds this, it has no object to enlarge."""
MIN_OVERVIEW_FILL, MIN_SIZE_RATIO = 0.08, 0.75
"""Zoom limits: the object counts as at least this fraction of the first grid, and of its size in the previous pass."""


def compute_roi_transform(contour: Curve, frame: Frame, limit: Box, config: PreprocessingConfig) -> GridTransform:
    """The square grid, showing only `limit`, in which the long axis of `contour` spans `close_fill` of the side."""
    assert config.close_grid
    isotropic = contour * (1, frame.aspect)
    directions = np.exp(1j * np.linspace(0, np.pi, 24, endpoint=False))
    long_axis = np.ptp(isotropic @ np.array([directions.real, directions.imag]), axis=0).max()
    step = max(long_axis, 8) / (config.close_fill * config.close_grid)
    x, y = (contour.min(0) + contour.max(0)) / 2
    return GridTransform.from_centre((x, y), (step, step / frame.aspect), (config.close_grid,) * 2, limit)


def refine_roi(prediction: Prediction, config: ModelConfig) -> GridTransform | None:
    """The grid of the next pass, centred on the user's polygon or the most probable object; None if none is needed."""
    preprocessing, is_overview = config.preprocessing, prediction.overview is None
    if not prediction.input.polygons:
        contour = _locate_object(prediction, config)
    else:
        contour = prediction.input.polygons[0] if is_overview else None
    if contour is None:
        return None
    return compute_roi_transform(contour, prediction.frame, prediction.foreground_box, preprocessing)


def _locate_object(prediction: Prediction, config: ModelConfig) -> Curve | None:
    """An ellipse around the most probable object, in image coordinates; None if no further pass is needed."""
    assert prediction.probability is not None
    fill, side = config.preprocessing.close_fill, max(prediction.transform.shape)
    is_overview, peak = prediction.overview is None, float(prediction.probability.max())
    # The threshold is low, because a grid that is too narrow hides the boundary and one that is too wide does not.
    region = prediction.probability >= (peak / 4 if is_overview else min(0.25, peak))
    ellipse = fit_moment_ellipse(select_highest_weight_component(prediction.probability**2, region))
    if is_overview:
        close_below = config.preprocessing.close_below
        if peak < MIN_PEAK_PROBABILITY or (close_below is not None and 2 * ellipse.a >= close_below):
            return None
    else:
        offset = max(abs(ellipse.x / side - 0.5), abs(ellipse.y / side - 0.5), abs(2 * ellipse.a / side - fill))
        if offset < ROI_TOLERANCE or peak < config.threshold:
            return None
    min_semi_axis = side * (MIN_OVERVIEW_FILL if is_overview else fill * MIN_SIZE_RATIO) / 2
    return prediction.transform.map_to_image(replace(ellipse, a=max(ellipse.a, min_semi_axis)).sample_points(48))
