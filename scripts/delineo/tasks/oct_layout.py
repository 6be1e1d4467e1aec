"""The extent of an OCT B-scan, whose black vitreous and adjoining localiser have no clear edge."""

import cv2
import numpy as np
from numpy.typing import NDArray

from delineo.geometry.grid import Box
from delineo.preprocessing.sampling import convert_to_grey, subsample_image
from delineo.quality.modality import classify_thumbnail, create_thumbnail

MIN_HEIGHT_RATIO = 0.55
"""A foreground that is flatter than this may be the retina alone, between a black vitreous and a black sclera."""
MIN_LOCALISER_ASPECT = 1.6
"""A narrower foreground has no room for a square localiser beside the scan."""


def remove_localiser(pixels: NDArray[np.uint8], box: Box) -> Box:
    """`box` without a fundus image that fills a square at its left or right end."""
    width, height = box.size
    if width < MIN_LOCALISER_ASPECT * height or height < 48:
        return box
    for is_left in (True, False):
        square = box._replace(right=box.left + height) if is_left else box._replace(left=box.right - height)
        probabilities = classify_thumbnail(create_thumbnail(pixels, square))
        if probabilities["fundus"] + probabilities["wide-field"] + probabilities["angiogram"] > 0.6:
            lines = convert_to_grey(np.ascontiguousarray(pixels[box.slices][:, :: 1 if is_left else -1]))
            smoothed = cv2.blur(lines[:, : round(1.35 * height)].astype(np.float32), (1, 15))
            start = round(0.7 * height)
            offset = start + 1 + int(np.abs(np.diff(smoothed[:, start:])).mean(0).argmax())
            return box._replace(left=box.left + offset) if is_left else box._replace(right=box.right - offset)
    return box


def restore_black_rows(pixels: NDArray[np.uint8], box: Box, panel: Box) -> Box:
    """Extend a flat `box` over the rows of `panel` that belong to the scan.

    If the vitreous shows noise, those are the rows with any signal. Otherwise they are all rows.
    """
    if box.size[1] > MIN_HEIGHT_RATIO * box.size[0]:
        return box
    extended = box._replace(top=panel.top, bottom=panel.bottom)
    sample, stride = subsample_image(pixels[extended.slices], 256)
    grey = convert_to_grey(sample)
    signal, peaks = (grey > grey.min()).mean(1), grey.max(1)
    is_vitreous = ((signal > 0.5) & (peaks < 0.5 * peaks.max()))[: grey.mean(1).argmax()]
    rows = np.flatnonzero(signal > 0.05) * stride + panel.top
    if np.count_nonzero(is_vitreous) <= 0.05 * len(rows):
        return extended
    return box._replace(
        top=min(int(rows[0]), box.top), bottom=max(min(int(rows[-1]) + stride, panel.bottom), box.bottom)
    )
