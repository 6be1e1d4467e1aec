"""Whether a region of an OCT B-scan lies within the retina, from the reflectivity above and below it."""

import cv2
import numpy as np
from numpy.typing import NDArray

from delineo.preprocessing.sampling import convert_to_grey
from delineo.quality.checks import QualityCheck

PROFILE_SHAPE = (224, 320)
"""The grid for which the smoothing's width in pixels is stated."""
MIN_REFLECTIVITY_ABOVE, MIN_REFLECTIVITY_BELOW = 0.25, 0.36
"""On a scale from the background (0) to the brightest layers (1). Over 99% of labelled training pockets pass."""
MAX_GAP_FRACTION, MAX_STEP_RATIO = 0.17, 3.5
"""Each is exceeded by under 1% of single training scans."""


def _remove_white_padding(grey: NDArray[np.uint8]) -> NDArray[np.uint8]:
    """Blacken the white wedges at the top and the bottom with which scanners pad a registered scan."""
    is_white = grey > 235
    padding = np.logical_and.accumulate(is_white) | np.logical_and.accumulate(is_white[::-1])[::-1]
    return grey * (cv2.dilate(padding.view(np.uint8), np.ones((5, 5), np.uint8)) == 0)


class RetinaProfile:
    """For each pixel, the brightest tissue above it and below it in its A-scan.

    Retinal fluid has the inner retina above it and the pigment epithelium below. The vitreous has no tissue above,
    and the choroid no bright layer below.
    """

    def __init__(self, pixels: NDArray[np.uint8]) -> None:
        """`pixels` is (rows, columns, channels), with the vitreous at the top."""
        grey = _remove_white_padding(convert_to_grey(pixels if pixels.shape[2] == 3 else pixels[..., 0]))
        sigma_y, sigma_x = np.divide(grey.shape, PROFILE_SHAPE) * (1, 2)
        smoothed = cv2.GaussianBlur(grey.astype(np.float32), (0, 0), sigma_x, sigmaY=sigma_y)
        background, peak = np.percentile(smoothed[::4, ::4], [15, 99]).tolist()
        self.reflectivity = (smoothed - background) / (peak - background + 1)
        self.above = np.maximum.accumulate(self.reflectivity)
        self.below = np.maximum.accumulate(self.reflectivity[::-1])[::-1]

    def check_single_scan(self) -> QualityCheck:
        """Two scans without a margin: one above the other enclose a dark band, and side by side the retina jumps."""
        gap_fraction = np.mean((self.reflectivity < 0.15) & (self.above > 0.5) & (self.below > 0.5))
        steps = np.abs(self.reflectivity[:, 3:] - self.reflectivity[:, :-3]).mean(0)
        central_step = steps[round(0.4 * len(steps)) : round(0.6 * len(steps))].max()
        ratio = max(gap_fraction / MAX_GAP_FRACTION, central_step / (np.median(steps) + 0.005) / MAX_STEP_RATIO)
        reason = "The retina is discontinuous, as if the image held two scans: check it."
        return QualityCheck("retina_continuity", float(ratio), reason)

    def measure_region(self, region: NDArray[np.bool_]) -> tuple[float, float]:
        """The 75th percentiles, over a non-empty `region`, of the reflectivity above and of that below."""
        return float(np.percentile(self.above[region], 75)), float(np.percentile(self.below[region], 75))

    def encloses_region(self, region: NDArray[np.bool_]) -> bool:
        if not region.any():
            return False
        above, below = self.measure_region(region)
        return above >= MIN_REFLECTIVITY_ABOVE and below >= MIN_REFLECTIVITY_BELOW
