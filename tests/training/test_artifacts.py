import numpy as np
import pytest

from delineo.training.artifacts import ARTIFACTS, add_artifacts

CLASSES = ("fluid", "intraretinal", "subretinal")
RETINA_TOP, RETINA_BOTTOM = 30, 75


def create_scan(channel_count, rng):
    pixels = rng.uniform(20, 40, (96, 128, channel_count)).astype(np.float32)
    pixels[RETINA_TOP:RETINA_BOTTOM] += 70
    pixels[RETINA_BOTTOM - 3 : RETINA_BOTTOM] += 110
    pixels[40:60, 100:103] -= 50
    pixels[82:92, :6] += 60
    label = np.zeros((3, 96, 128), np.float32)
    label[:2, 82:92, :6] = 1
    return pixels, label


@pytest.mark.parametrize("channel_count", [1, 3])
@pytest.mark.parametrize("name", ARTIFACTS)
def test_an_artifact_changes_the_image_and_only_its_own_labels(name, channel_count):
    rng = np.random.default_rng(1)
    original_pixels, original_label = create_scan(channel_count, rng)
    pixels, label = original_pixels.copy(), original_label.copy()
    add_artifacts([name] * 4, pixels, label, CLASSES, rng, is_labelled=True)  # A draw may not fit the image.
    assert np.isfinite(pixels).all()
    assert np.abs(pixels - original_pixels).max() > 5
    change = np.sign((label - original_label).sum((1, 2))).tolist()
    expected = {"erase": [[-1, -1, 0]], "pockets": [[1, 0, 1]], "cysts": [[1, 1, 0]], "rim": [[-1, -1, 0], [0, 0, 0]]}
    assert change in expected.get(name, [[0, 0, 0]])


@pytest.mark.parametrize("name", ["pockets", "cysts"])
def test_synthetic_fluid_is_dark_and_lies_above_the_pigment_epithelium(name):
    rng, fluid_pixel_count = np.random.default_rng(0), 0
    for _ in range(10):
        pixels, label = create_scan(1, rng)
        label[:] = 0
        add_artifacts([name], pixels, label, CLASSES, rng, is_labelled=True)
        fluid = label[0] > 0.99
        fluid_pixel_count += fluid.sum()
        assert not fluid[RETINA_BOTTOM - 2 :].any()
        assert fluid.sum() < 100 or np.median(pixels[fluid]) < 80
    assert fluid_pixel_count > 500


def test_no_fluid_is_added_to_an_unlabelled_scan():
    rng = np.random.default_rng(0)
    pixels, label = create_scan(1, rng)
    expected = pixels.copy()
    add_artifacts(["pockets", "cysts", "erase"], pixels, label, CLASSES, rng, is_labelled=False)
    np.testing.assert_array_equal(pixels, expected)
