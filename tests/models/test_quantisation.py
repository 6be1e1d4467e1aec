import shutil

import numpy as np
import onnx
import pytest
import torch
from monai.networks.nets import UNet
from torch import nn

from delineo import InputError, ModelError
from delineo.core.config import ModelConfig, NetworkConfig, PreprocessingConfig
from delineo.models.architecture import record_architecture
from delineo.models.onnx_backend import create_predictor, resolve_precision
from delineo.models.quantisation import adopt_int8_if_accurate, compare_scores, quantise_model, save_int8_graph
from delineo.models.store import load_model, save_model
from delineo.models.weights import encode_weights
from delineo.networks import build_network

pytestmark = pytest.mark.slow

TASK = "retinal-vessels"
NETWORK_CONFIGS = {
    "resnet-befd": NetworkConfig(widths=(8, 8, 8), encoder="resnet18", enhance=True, denoise=True),
    "classic-befd": NetworkConfig(widths=(8, 8), decoder="classic", batch_norm=False, enhance=True, denoise=True),
}


def create_config(network_config=NETWORK_CONFIGS["resnet-befd"]):
    return ModelConfig(task=TASK, network=network_config, preprocessing=PreprocessingConfig(grid=(64, 64)))


def create_images(seed, shape=(2, 1, 61, 70)):
    return np.random.default_rng(seed).standard_normal(shape, np.float32)


def compute_relative_error(model, images):
    expected = create_predictor(model, precision="float32")(images)
    return np.sqrt(np.mean((create_predictor(model, precision="int8")(images) - expected) ** 2)) / expected.std()


def count_operators(model, op_type):
    return sum(node.op_type == op_type for node in onnx.load_from_string(model.files["model.int8.onnx"]).graph.node)


@pytest.fixture(scope="module", params=NETWORK_CONFIGS.values(), ids=NETWORK_CONFIGS)
def model(request, save_random_model):
    torch.manual_seed(0)
    config = create_config(request.param)
    network = build_network(config)
    for name, parameter in network.named_parameters():
        if name.endswith("mix.weight"):
            nn.init.normal_(parameter, std=0.1)
        if name.endswith("bn2.weight"):
            parameter.data[::3] *= -1
    return save_random_model(config, network)


@pytest.fixture
def model_copy(model, tmp_path):
    return load_model(TASK, shutil.copytree(model.directory, tmp_path / "model"))


def test_int8_approximates_float32_at_any_size(model):
    quantised = quantise_model(model, [create_images(0, (8, 1, 64, 64))])
    for shape in ((2, 1, 61, 70), (1, 1, 400, 48)):
        assert 0 < compute_relative_error(quantised, create_images(1, shape)) < 0.12
    assert count_operators(quantised, "Conv") == count_operators(quantised, "BatchNormalization") == 0
    assert count_operators(quantised, "FusedMatMul") == len(model.config.network.widths) - 1
    assert len(quantised.files["model.int8.onnx"]) < 100_000


def test_a_monai_network_is_quantised(save_random_model):
    torch.manual_seed(0)
    network = UNet(2, 1, 1, (4, 8), (2,), num_res_units=1)
    model = save_random_model(record_architecture(create_config(), network), network)
    quantised = quantise_model(model, [create_images(0)])
    assert count_operators(quantised, "QLinearConv") > 0
    assert compute_relative_error(quantised, create_images(1)) < 0.12


def test_the_largest_inputs_and_kernels_do_not_saturate(save_random_model):
    """Every product has the largest magnitude and the same sign: the worst case for AVX2's 16-bit pair sums."""
    network = nn.Sequential(nn.Conv2d(1, 32, 1), nn.Conv2d(32, 32, 3, padding=1), nn.Conv2d(32, 1, 1))
    for parameter in network.parameters():
        nn.init.ones_(parameter)
    model = save_random_model(record_architecture(create_config(), network), network)
    images = np.ones((1, 1, 16, 16), np.float32)
    output = create_predictor(quantise_model(model, [images]))(images)
    np.testing.assert_allclose(output, create_predictor(model)(images), rtol=0.01)


def test_saved_int8_is_the_default_on_the_cpu_and_changes_the_digest(model_copy):
    assert resolve_precision(model_copy) == "float32"
    with pytest.raises(InputError, match=r"model\.int8\.onnx"):
        create_predictor(model_copy, precision="int8")
    save_int8_graph(quantise_model(model_copy, [create_images(0)]))
    reloaded, images = load_model(TASK, model_copy.directory), create_images(1)
    assert (resolve_precision(reloaded), resolve_precision(reloaded, "cuda")) == ("int8", "float32")
    assert reloaded.digest != model_copy.digest
    expected = create_predictor(model_copy)(images)
    assert np.array_equal(create_predictor(reloaded, precision="float32")(images), expected)
    assert not np.array_equal(create_predictor(reloaded)(images), expected)


def test_a_calibration_is_not_used_with_other_weights(model_copy):
    save_int8_graph(quantise_model(model_copy, [create_images(0)]))
    weights = model_copy.weights | {"head.bias": model_copy.weights["head.bias"] + 1}
    (model_copy.directory / "weights.safetensors").write_bytes(encode_weights(weights))
    with pytest.raises(ModelError, match="calibrated for other values"):
        create_predictor(load_model(TASK, model_copy.directory))
    save_model(model_copy.directory, model_copy.config, weights)
    assert not (model_copy.directory / "model.int8.onnx").exists()


@pytest.mark.parametrize(("spread", "expected"), [(10.0, True), (0.0, False)])
def test_int8_is_adopted_only_within_the_noise_of_the_scores(model_copy, spread, expected):
    is_adopted, _ = adopt_int8_if_accurate(
        model_copy,
        run_calibration=lambda predictor: predictor(create_images(0)),
        score_validation=lambda predictor: [
            {"score": float(predictor(create_images(1)).mean()) + spread * index} for index in range(2)
        ],
    )
    assert is_adopted == (model_copy.directory / "model.int8.onnx").exists() == expected


def test_score_shifts_have_known_values():
    before = [{"image": "a", "dice": 0.8, "error": None}, {"image": "b", "dice": 0.9, "error": 2.0}]
    dice, error = compare_scores(before, [{"dice": 0.84, "error": None}, {"dice": 0.94, "error": None}])
    assert dice[1:] == pytest.approx((0.85, 0.89, 0.05))
    assert dice.is_within_noise
    assert not error.is_within_noise
