import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis.extra.numpy import array_shapes, arrays

from delineo.core.annotation import Annotation
from delineo.geometry.ellipse import Ellipse
from delineo.review.messages import decode_annotation, decode_mask, encode_annotation, encode_mask


def test_run_lengths_start_with_background():
    assert encode_mask(np.array([[1, 1, 0], [0, 0, 1]], bool)) == [0, 2, 3, 1]


@settings(derandomize=True, max_examples=50, deadline=None)
@given(arrays(bool, array_shapes(min_dims=2, max_dims=2)))
def test_masks_round_trip(mask):
    np.testing.assert_array_equal(decode_mask(encode_mask(mask), mask.shape), mask)


def test_annotation_round_trip_distinguishes_empty_from_unlabelled():
    outline = Ellipse(40, 30, 20, 10, 0.5).sample_points()
    editors = {"head": "ellipse", "cup": "contours", "fovea": "point"}
    message = encode_annotation(Annotation(contours={"head": [outline], "cup": []}), editors)
    assert message.ellipses["head"][0].a == pytest.approx(20, abs=1e-3)
    contours = decode_annotation(message, editors, (60, 80)).contours
    assert (sorted(contours), len(contours["cup"])) == (["cup", "head"], 0)
    np.testing.assert_allclose(contours["head"][0], outline, atol=1e-3)
