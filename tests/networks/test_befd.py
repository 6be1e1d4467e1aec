import pytest
import torch
from monai.networks.nets import BasicUNet

from delineo.networks.befd import FeatureDenoising, WithBEFD, compute_edge_attention


@pytest.mark.parametrize(
    ("magnitude", "weight"), [(0.0, 1), (0.79, 1), (0.81, 2.9952), (2.9, 2), (4.99, 1.0048), (6, 1)]
)
def test_attention_follows_the_equation_on_a_ramp(magnitude, weight):
    y, x = torch.meshgrid(torch.arange(9.0), torch.arange(9.0), indexing="ij")
    ramp = (0.6 * x + 0.8 * y) * magnitude / 8  # An unnormalised Sobel kernel gives eight times the slope.
    assert compute_edge_attention(ramp[None, None])[0, 0, 4, 4].item() == pytest.approx(weight, abs=1e-3)


@pytest.mark.parametrize("seed", range(3))
def test_denoising_equals_the_quadratic_definition(seed):
    features = torch.randn(2, 5, 7, 9, generator=torch.Generator().manual_seed(seed))
    x = features.flatten(2)
    expected = x @ (x.transpose(1, 2) @ x) / 63
    torch.testing.assert_close(FeatureDenoising(5).compute_non_local_mean(features).flatten(2), expected)


def test_denoising_runs_where_the_quadratic_form_would_need_terabytes():
    assert FeatureDenoising(2).compute_non_local_mean(torch.ones(1, 2, 1000, 1000))[0, 0, 0, 0].item() == pytest.approx(
        2
    )


def test_both_modules_fit_one_of_monais_networks():
    torch.manual_seed(0)
    plain = BasicUNet(2, features=(4, 4, 8, 8, 8, 4))
    image = torch.randn(1, 1, 48, 64) / 3
    before = plain(image)
    network = WithBEFD(plain, enhance=["down_2", "down_3", "down_4"], denoise={"upcat_1": 4, "upcat_2": 4})
    output = network(image)
    output.square().sum().backward()
    assert output.shape == before.shape
    assert not torch.allclose(output, before, atol=1e-3)
    assert all(denoiser.mix.weight.grad.abs().sum() > 0 for denoiser in network.denoisers)
    torch.testing.assert_close(plain(image), before)
