import cv2
import numpy as np
import pytest
from skimage import morphology

from delineo.measures.thinning import assign_pixels_to_skeleton, thin_mask


@pytest.mark.parametrize("blur", [0.1, 1, 4])
def test_thinning_equals_scikit_image_and_assigns_the_whole_mask(blur):
    noise = cv2.GaussianBlur(np.random.default_rng(0).normal(size=(90, 70)), (0, 0), blur)
    mask = np.pad(noise > 0, 1)
    pixels = thin_mask(mask)
    assert np.array_equal(pixels, np.flatnonzero(morphology.thin(mask)))
    assert np.array_equal(np.sort(assign_pixels_to_skeleton(pixels, mask)[0]), np.flatnonzero(mask))
