import numpy as np
import pytest

from delineo.core.errors import InputError
from delineo.io.images import convert_array_to_frame


@pytest.mark.parametrize(
    ("array", "expected"),
    [
        ([[-1.0, 0.0, 4.0]], [[0, 51, 255]]),
        (np.array([[-32768, 32767]], np.int16), [[0, 255]]),
        (np.array([[-128, 127]], np.int8), [[0, 255]]),
        ([[True, False]], [[255, 0]]),
        (np.float32([[3, 100]]) / 255, [[3, 100]]),
        (np.uint8([[[200, 200, 200, 255], [200, 200, 200, 0]]]), [[200, 0]]),
    ],
)
def test_array_conversion(array, expected):
    assert convert_array_to_frame(array).pixels.tolist() == expected


@pytest.mark.parametrize("factor", [1, 13, 16, 0.37])
@pytest.mark.parametrize("outlier", [-5000, 4095, 65535])
def test_an_outlier_changes_no_other_pixel(scan, factor, outlier):
    samples = np.tile(scan, (4, 4)).astype(np.int32) * factor
    expected = convert_array_to_frame(samples).pixels
    samples[0, 0] = outlier
    np.testing.assert_array_equal(convert_array_to_frame(samples).pixels[1:], expected[1:])


def test_sparse_image_keeps_its_foreground():
    samples = np.zeros((100, 100), np.uint16)
    samples[5, 5] = 3001
    np.testing.assert_array_equal(convert_array_to_frame(samples).pixels, (samples > 0) * 255)


@pytest.mark.parametrize(
    ("array", "cause"),
    [(np.zeros((3, 9, 9)), r"\(3, 9, 9\)"), (np.zeros((0, 5)), "no pixels"), ([[np.nan, 1]], "NaN"), ([["a"]], "type")],
)
def test_invalid_arrays_are_rejected(array, cause):
    with pytest.raises(InputError, match=cause):
        convert_array_to_frame(array)
