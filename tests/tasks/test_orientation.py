import numpy as np
import pytest

from delineo.inference.orientation import predict_in_best_orientation


def predict_upright_only(images):
    """Certain of the positive pixels if they lie in the top row, and otherwise barely above chance everywhere."""
    is_upright = (images[:, :, 0] > 0).all(2)[..., None, None]
    return np.where(is_upright, 10 * images, 0.1).astype(np.float32)


@pytest.mark.parametrize("turns", range(4))
def test_the_result_rotates_with_the_image(turns):
    image = np.full((1, 6, 9), -1, np.float32)
    image[:, 0] = image[:, :3, 2] = 1
    rotated = np.rot90(image, turns, (1, 2))
    batch = np.stack([rotated, np.rot90(rotated, 2, (1, 2))])
    np.testing.assert_array_equal(predict_in_best_orientation(predict_upright_only, batch), 10 * batch)
