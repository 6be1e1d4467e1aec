import base64
import re

import cv2
import numpy as np

from delineo.report.colours import MAIN_COLOUR, assign_class_colours
from delineo.report.preview import encode_overlay


def test_mask_overlay_leaves_the_lumen_transparent():
    mask = np.zeros((20, 30), bool)
    mask[8:11] = True
    png = base64.b64decode(re.search(rb'base64,([^"]+)', encode_overlay(mask, []))[1])
    opacity = cv2.imdecode(np.frombuffer(png, np.uint8), cv2.IMREAD_GRAYSCALE)
    assert np.flatnonzero(opacity.any(axis=1)).tolist() == [7, 11]
    assert (opacity[[7, 11]] == 255).all()


def test_each_non_empty_class_has_its_legend_colour():
    mask, triangle = np.eye(20, dtype=bool), np.array([[1.0, 1], [9, 1], [5, 9]])
    masks = {"cup": mask, "fovea": ~mask & mask, "vessel": mask, "artery": mask, "vein": mask}
    colours = assign_class_colours(masks)
    svg = encode_overlay(mask, [triangle], masks, {"cup": [triangle]}).decode()
    assert re.findall(r'stroke="(#\w+)"', svg) == [MAIN_COLOUR, colours["cup"]]
    assert re.findall(r'fill="(#\w+)"', svg) == [colours[name] for name in ("vessel", "artery", "vein")]
    assert len({MAIN_COLOUR, *colours.values()}) == 6
