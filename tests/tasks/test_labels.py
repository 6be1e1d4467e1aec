import cv2
import numpy as np
import pytest

from delineo.core.frame import Frame, PixelSize
from delineo.core.result import Result
from delineo.datasets.cases import LabelledImage
from delineo.datasets.label_parsers import LABEL_PARSERS
from delineo.evaluation.metrics import compute_main_metrics
from delineo.geometry.ellipse import Ellipse
from delineo.geometry.polygons import compute_dice, rasterise_polygons
from delineo.measures.biometry import compute_ellipse_circumference
from delineo.tasks import get_task
from delineo.tasks.fetal_head import HeadMeasurements

FRAME = Frame(np.zeros((540, 800), np.uint8), PixelSize(0.1, 0.1))
OUTLINE = Ellipse(410.3, 262.7, 200, 160, 0.5).sample_points()
FILLED = rasterise_polygons([OUTLINE], FRAME.shape)


def test_a_missed_head_gets_the_worst_scores():
    result = Result("review", "", HeadMeasurements(), np.zeros(FRAME.shape, bool), (), FRAME.pixel_size)
    scores = compute_main_metrics(result, LABEL_PARSERS["ellipse"](LabelledImage(FRAME, FILLED)), "ellipse")
    expected_error = pytest.approx(0.1 * compute_ellipse_circumference(200, 160), rel=0.001)
    assert (scores["dsc"], scores["adf_mm"], -scores["df_mm"]) == (0, expected_error, expected_error)
    assert scores["hd_mm"] == pytest.approx(0.1 * np.hypot(540, 800))


@pytest.mark.parametrize("task", ["fetal-head", "optic-disc"])
def test_a_drawn_line_and_a_filled_region_are_the_same_label(task):
    line = cv2.polylines(np.zeros(FRAME.shape, np.uint8), [np.round(OUTLINE * 16).astype(int)], True, 1, 3, shift=4)
    for label in (line > 0, FILLED):
        assert compute_dice(LABEL_PARSERS[get_task(task).label_type](LabelledImage(FRAME, label)).mask, FILLED) > 0.997
