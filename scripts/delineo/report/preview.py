"""The two layers of an image in the report: a JPEG preview, and an SVG overlay of the segmentation."""

import base64
import math
from collections.abc import Mapping, Sequence
from types import MappingProxyType

import cv2
import msgspec
import numpy as np
from numpy.typing import NDArray

from delineo.geometry.grid import resize_image
from delineo.geometry.polygons import Curve
from delineo.report.colours import MAIN_COLOUR, assign_class_colours

MAX_PREVIEW_SIDE = 800

_SVG = (
    b'<svg xmlns="http://www.w3.org/2000/svg" width="%d" height="%d" viewBox="0 0 %d %d" preserveAspectRatio="none">'
    b"%b</svg>"
)
_POLYGON = b'<polygon points="%b" fill="none" stroke="%b" stroke-width="1.5" vector-effect="non-scaling-stroke"/>'
_BITMAP = (
    b'<mask id="m%d"><image width="100%%" height="100%%" preserveAspectRatio="none" href="data:image/png;base64,%b"/>'
    b'</mask><rect width="100%%" height="100%%" fill="%b" mask="url(#m%d)"/>'
)
_CROSS_KERNEL = cv2.getStructuringElement(cv2.MORPH_CROSS, (3, 3))


def encode_preview(pixels: NDArray[np.uint8]) -> bytes:
    """Encode a greyscale or RGB image as a JPEG of at most `MAX_PREVIEW_SIDE` pixels a side."""
    step, rows, columns = _compute_downsampling(pixels)
    preview = resize_image(pixels[:rows, :columns], (max(columns // step, 1), max(rows // step, 1)))
    bgr = cv2.cvtColor(preview, cv2.COLOR_RGB2BGR) if preview.ndim == 3 else preview
    return cv2.imencode(".jpg", bgr, [cv2.IMWRITE_JPEG_QUALITY, 75])[1].tobytes()


def encode_overlay(
    mask: NDArray[np.bool_],
    contours: Sequence[Curve],
    masks: Mapping[str, NDArray[np.bool_]] = MappingProxyType({}),
    class_contours: Mapping[str, Sequence[Curve]] = MappingProxyType({}),
) -> bytes:
    """Encode a transparent SVG, aligned with the preview, from the `Result` fields of the same names.

    A class is drawn as its contours. Without contours, it is drawn as the pixels just outside its mask, so that a
    vessel's lumen stays visible.
    """
    step, rows, columns = _compute_downsampling(mask)
    layers = [(mask, contours, MAIN_COLOUR)]
    layers += [(masks[name], class_contours.get(name, ()), css) for name, css in assign_class_colours(masks).items()]
    elements = []
    for index, (class_mask, curves, colour) in enumerate(layers):
        if len(curves):
            points = (msgspec.json.encode((curve + 0.5).round(1).ravel().tolist())[1:-1] for curve in curves)
            elements += [_POLYGON % (coordinates, colour.encode()) for coordinates in points]
        elif (sampled := class_mask[step // 2 : rows : step, step // 2 : columns : step].copy()).any():
            elements.append(_BITMAP % (index, base64.b64encode(_encode_boundary(sampled)), colour.encode(), index))
    return _SVG % (max(columns // step, 1), max(rows // step, 1), columns, rows, b"".join(elements))


def _encode_boundary(mask: NDArray[np.bool_]) -> bytes:
    """Encode the background pixels that are 4-adjacent to `mask` as a 1-bit PNG."""
    foreground = mask.view(np.uint8)
    boundary = cv2.dilate(foreground, _CROSS_KERNEL) - foreground
    options = [cv2.IMWRITE_PNG_BILEVEL, 1, cv2.IMWRITE_PNG_FILTER, cv2.IMWRITE_PNG_FILTER_NONE]
    return cv2.imencode(".png", boundary, options)[1].tobytes()


def _compute_downsampling(pixels: NDArray) -> tuple[int, int, int]:
    """Return an integer downsampling factor, which is the fastest kind, and the rows and columns that it divides."""
    rows, columns = pixels.shape[:2]
    step = math.ceil(max(rows, columns) / MAX_PREVIEW_SIDE)
    return step, rows - rows % step or rows, columns - columns % step or columns
