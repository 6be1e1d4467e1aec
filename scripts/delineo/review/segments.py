"""Switches a vessel segment between artery and vein."""

from collections.abc import Mapping

import cv2
import numpy as np
from numpy.typing import NDArray

from delineo.core.errors import InputError
from delineo.measures.centre_line import trace_centre_line

VESSEL_CLASSES = VESSEL, ARTERY, VEIN = "vessel", "artery", "vein"


def switch_segment(
    masks: Mapping[str, NDArray[np.bool_]], point: tuple[float, float], radius: float
) -> dict[str, NDArray[np.bool_]]:
    """Return the artery and vein masks with the label of the segment nearest to `point` (x, y) switched.

    `masks` has each of `VESSEL_CLASSES` as (rows, columns). A segment runs between two ends or branch points of its
    own class, so it continues through crossings with the other class. An unclassified segment becomes an artery.
    """
    vessel, artery, vein = (masks[name] for name in VESSEL_CLASSES)
    rows, columns = np.nonzero(vessel | artery | vein)
    distances = np.hypot(columns - point[0], rows - point[1])
    if distances.min(initial=np.inf) > radius + 1:
        raise InputError(f"There is no vessel within {radius:.0f} px of ({point[0]:.0f}, {point[1]:.0f}).")
    pixel = int(rows[distances.argmin()]), int(columns[distances.argmin()])
    if artery[pixel]:
        segment = _select_segment(artery, pixel)
        return {ARTERY: artery & ~segment, VEIN: vein | segment}
    segment = _select_segment(vein if vein[pixel] else vessel & ~artery & ~vein, pixel)
    return {ARTERY: artery | segment, VEIN: vein & ~segment}


def _select_segment(mask: NDArray[np.bool_], pixel: tuple[int, int]) -> NDArray[np.bool_]:
    """The pixels of the centre-line chain nearest to `pixel` (row, column), or its component if that has no branch."""
    labels = cv2.connectedComponents(np.ascontiguousarray(mask).view(np.uint8))[1]
    component = labels == labels[pixel]
    line, pixels = trace_centre_line(component, np.zeros_like(component))
    if line.degree.max(initial=0) <= 2:
        return component
    chain = line.chain[np.abs(line.link_midpoint - complex(pixel[1], pixel[0])).argmin()]
    points = line.links[:, line.chain == chain]
    # A junction's pixels keep their label, so that the other branches stay connected.
    is_selected = np.isin(pixels.points, points[line.degree[points] <= 2])
    segment = np.zeros_like(component)
    segment[pixels.rows[is_selected], pixels.columns[is_selected]] = True
    return segment & component
