"""The saved model is the network that was trained, whatever its class."""

import json
import logging
import shutil
import sys

import numpy as np
import onnxruntime
import pytest
import torch
from monai.networks.nets import BasicUNet
from msgspec.structs import replace
from torch import nn

from delineo import ModelError
from delineo.core.config import ModelConfig, NetworkConfig, PreprocessingConfig
from delineo.models.architecture import instantiate_network, pad_to_stride, record_architecture
from delineo.models.export import export_model
from delineo.models.onnx_backend import create_predictor
from delineo.models.store import load_model
from delineo.models.torch_backend import load_network
from delineo.networks import GVFNet, build_network

pytestmark = pytest.mark.slow

CONFIG = ModelConfig(
    task="fetal-head",
    network=NetworkConfig(outputs="field+region", widths=(4, 4)),
    preprocessing=PreprocessingConfig(grid=(64, 64)),
)
BASIC_UNET_ARGUMENTS = {"spatial_dims": 2, "out_channels": 3, "features": [4, 4, 4, 4, 4, 4]}


class PrivateNetwork(nn.Sequential):
    def __init__(self):
        super().__init__(nn.Conv2d(1, 4, 4, 4), nn.Tanh(), nn.ConvTranspose2d(4, 3, 4, 4))


def create_images(*shape):
    return np.random.default_rng(0).standard_normal(shape, np.float32)


def test_a_monai_network_runs_at_any_size_on_both_backends(save_random_model):
    network = BasicUNet(**BASIC_UNET_ARGUMENTS)
    config = record_architecture(CONFIG, network, {"_target_": "BasicUNet", **BASIC_UNET_ARGUMENTS})
    model = save_random_model(config, network)
    assert type(load_network(model)) is BasicUNet
    onnx_predictor, torch_predictor = create_predictor(model), create_predictor(model, "cpu:0")
    images = create_images(2, 1, 64, 96)
    np.testing.assert_allclose(onnx_predictor(images), network(torch.tensor(images)).detach(), atol=1e-3)
    for shape in ((1, 1, 37, 101), (3, 1, 15, 16)):
        images = create_images(*shape)
        assert onnx_predictor(images).shape == (shape[0], 3, *shape[2:])
        np.testing.assert_allclose(onnx_predictor(images), torch_predictor(images), atol=1e-2)


def test_a_private_class_runs_and_exports_from_onnx_alone(save_random_model, tmp_path, caplog):
    network = PrivateNetwork()
    config = record_architecture(CONFIG, network, {"_target_": f"{__name__}.PrivateNetwork"})
    assert config.network_def == {"class": f"{__name__}.PrivateNetwork"}
    model, images = save_random_model(config, network), create_images(1, 1, 30, 41)
    expected = pad_to_stride(network, 1)(torch.tensor(images)).detach()
    np.testing.assert_allclose(create_predictor(model)(images), expected, atol=1e-5)
    with caplog.at_level(logging.WARNING):
        np.testing.assert_allclose(create_predictor(model, "cpu:0")(images), expected, atol=1e-5)
    assert "runs on the CPU" in caplog.text
    (path,) = export_model(model, tmp_path / "export")
    np.testing.assert_allclose(onnxruntime.InferenceSession(path).run(None, {"image": images})[0], expected, atol=1e-5)
    with pytest.raises(ModelError, match="give the bundle its network_def"):
        load_network(model)


def test_the_definition_is_recorded_only_if_it_rebuilds_the_network():
    default_network, wide_network = build_network(CONFIG), GVFNet(widths=(4, 8))
    definition = {"_target_": "delineo.networks.GVFNet", "widths": [4, 8]}
    random_state = torch.get_rng_state()
    assert record_architecture(CONFIG, default_network, definition).network_def is None
    assert record_architecture(CONFIG, wide_network, definition).network_def == definition
    assert "class" in record_architecture(CONFIG, wide_network, definition | {"widths": [4, 6]}).network_def
    assert torch.equal(torch.get_rng_state(), random_state)
    assert default_network.training


@pytest.mark.parametrize("target", ["marker.Network", "torch.load", "torch.nn.functional", "monai.networks.nets.torch"])
def test_a_recipe_cannot_import_or_call_outside_the_allow_list(target, root, tmp_path, monkeypatch):
    (tmp_path / "marker.py").write_text("from torch.nn import Identity as Network")
    monkeypatch.syspath_prepend(tmp_path)
    directory = shutil.copytree(root / "models/retinal-vessels", tmp_path / "model")
    recipe = json.loads((directory / "recipe.json").read_text())
    nested = {"_target_": "delineo.networks.befd.WithBEFD", "network": {"_target_": target}}
    for definition in ({"_target_": target}, nested):
        (directory / "recipe.json").write_text(json.dumps(recipe | {"network_def": definition}))
        with pytest.raises(ModelError, match="not a network class"):
            load_network(load_model("retinal-vessels", directory))
    assert "marker" not in sys.modules


def test_arguments_that_load_weights_are_not_passed(monkeypatch):
    class RecordingNetwork(nn.Module):
        def __init__(self, pretrained=True, **arguments):
            super().__init__()
            self.arguments = arguments | {"pretrained": pretrained}

    monkeypatch.setattr("delineo.networks.RecordingNetwork", RecordingNetwork, raising=False)
    definition = {"_target_": "delineo.networks.RecordingNetwork", "depth": 2, "weights_path": "weights.pt"}
    assert instantiate_network(replace(CONFIG, network_def=definition)).arguments == {"depth": 2, "pretrained": False}


@pytest.mark.parametrize(
    ("network", "message"), [(nn.Conv2d(1, 3, 3), r"got \(1, 3, 382, 382\)"), (nn.Linear(64, 64), "fails on the shape")]
)
def test_a_network_that_does_not_keep_any_size_is_an_error(network, message):
    with pytest.raises(ModelError, match=message):
        pad_to_stride(network, 1)


def test_a_graph_that_differs_from_its_network_is_not_written(save_random_model):
    class ExportDependentNetwork(nn.Conv2d):
        def forward(self, image):
            return super().forward(image) + float(torch.compiler.is_exporting())

    network = ExportDependentNetwork(1, 3, 1)
    with pytest.raises(ModelError, match="differs from the network's"):
        save_random_model(record_architecture(CONFIG, network), network)
