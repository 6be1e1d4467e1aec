"""Which eye a fundus photograph shows, from the asymmetry around its optic disc.

The fovea need not be visible. Three cues point to the nasal side: the disc's vessels lie there, its temporal side is
brighter, and the arcades bend away from it. In an upright photograph of a right eye, nasal is to the right.
"""

import cv2
import numpy as np
from numpy.typing import NDArray

PATCH_SIZE, PATCH_DISC_RADIUS = 136, 16
"""The side of the patch that is centred on the disc, and the disc's radius in it, in pixels."""
_CUE_WEIGHTS = (4.0, -3.5, 14.0)
"""Log odds per unit of each cue, calibrated on the training splits of PAPILA, DeepDRiD and IDRiD."""


def compute_right_eye_log_odds(green: NDArray[np.uint8], fov_mask: NDArray[np.bool_]) -> float:
    """The log odds of a right eye, from a square patch's green channel. Mirroring the patch negates them."""
    y, x = (np.mgrid[:PATCH_SIZE, :PATCH_SIZE] - (PATCH_SIZE - 1) / 2) / PATCH_DISC_RADIUS
    radius, side, elevation = np.hypot(x, y), np.sign(x), np.degrees(np.arctan2(np.abs(y), np.abs(x)))
    kernel = np.ones((7, 7), np.uint8)
    is_valid = cv2.erode(fov_mask.view(np.uint8), kernel).view(bool)
    is_valid = is_valid & is_valid[:, ::-1]  # A field that is cut off on one side must not be a cue.
    in_disc = is_valid & (radius < 0.9)
    if not in_disc.any():
        return 0.0
    in_sectors = is_valid & (radius < 1) & (elevation < 50)
    in_arcades = is_valid & (radius > 2) & (radius < 4) & (elevation > 35)

    brightness = np.log(green.astype(np.float32) + 8)
    vessels = cv2.morphologyEx(brightness, cv2.MORPH_BLACKHAT, kernel)
    slope_x, slope_y = (cv2.Sobel(vessels, cv2.CV_32F, *order)[in_arcades] for order in ((1, 0), (0, 1)))
    cues = (
        (vessels * side)[in_sectors].sum() / (vessels[in_sectors].sum() + 1e-6),
        (brightness * side)[in_disc].mean() / (brightness[in_disc].std() + 1e-3),
        (slope_x * slope_y * np.sign(y[in_arcades])).sum() / ((slope_x**2 + slope_y**2).sum() + 1e-6),
    )
    return float(np.dot(_CUE_WEIGHTS, cues))
