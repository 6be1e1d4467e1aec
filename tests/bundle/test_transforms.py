import numpy as np
import pytest
import skimage.data
import torch
from monai.data import MetaTensor
from monai.transforms import Compose, Flipd

from delineo.bundle.transforms import EdgeAttentiond, GVFTargetd, NormalisedCLAHEd
from delineo.contours.gvf import compute_gvf_target
from delineo.core.config import PreprocessingConfig
from delineo.geometry.ellipse import Ellipse
from delineo.geometry.grid import Box, GridTransform
from delineo.networks.befd import compute_edge_attention
from delineo.preprocessing.intensity import preprocess_image


@pytest.mark.parametrize("convert", [np.asarray, torch.as_tensor, MetaTensor])
def test_target_follows_augmentation_and_input_is_unchanged(convert):
    label = np.zeros((1, 20, 30), np.float32)
    label[:, 5:12, 4:14] = 1
    data = {"label": convert(label)}
    field = Compose([Flipd("label", 1), GVFTargetd("label", steps=10)])(data)["label_field"]
    np.testing.assert_allclose(field, compute_gvf_target(torch.tensor(label).flip(2)[None], steps=10)[0], atol=1e-6)
    assert list(data) == ["label"]


def test_batch_has_one_field_for_each_selected_class():
    labels = (torch.rand(2, 3, 12, 14, generator=torch.Generator().manual_seed(0)) > 0.5).float()
    fields = GVFTargetd("label", steps=5, channels=[0, 2])({"label": labels})["label_field"]
    expected = torch.cat([compute_gvf_target(labels[:, [index]], steps=5) for index in (0, 2)], 1)
    torch.testing.assert_close(fields, expected)


def test_clahe_standardises_and_attention_follows():
    image = torch.rand(1, 64, 80, generator=torch.Generator().manual_seed(0)) * 4000
    output = Compose([NormalisedCLAHEd("image"), EdgeAttentiond("image", high=4)])({"image": image})
    assert (output["image"].mean().item(), output["image"].std().item()) == pytest.approx((0, 1), abs=1e-3)
    np.testing.assert_allclose(output["image_attention"], compute_edge_attention(output["image"][None], high=4)[0])


@pytest.mark.parametrize("scale", [1, 1 / 255])
@pytest.mark.parametrize("fov_contour", [None, Ellipse(70, 70, 60, 60, 0).sample_points()])
def test_clahe_equals_the_input_of_the_pipeline(scale, fov_contour):
    pixels = skimage.data.retina()[::10, ::10] // 2
    transform = GridTransform.from_box(Box(0, 0, 142, 142), (142, 142), 1)
    config = PreprocessingConfig(grid=(142, 142), channel="rgb", clahe=True)
    expected = preprocess_image(pixels, transform, fov_contour, config)
    data = {"image": pixels.transpose(2, 0, 1) * scale, "fov": expected.fov_mask}
    output = NormalisedCLAHEd("image", mask_key=None if fov_contour is None else "fov")(data)
    np.testing.assert_array_equal(output["image"], expected.standardise())


def test_missing_channel_axis_raises_with_shape():
    with pytest.raises(ValueError, match=r"got \(9, 9\)"):
        GVFTargetd("label")({"label": np.zeros((9, 9))})
