import json

import msgspec
import numpy as np
import pytest
import torch

from delineo.cli import main
from delineo.core.config import ModelConfig, NetworkConfig, PreprocessingConfig
from delineo.core.paths import ROOT
from delineo.models.onnx_backend import create_predictor
from delineo.models.torch_backend import load_network
from delineo.networks import build_network

pytestmark = pytest.mark.slow

# Together, these use every option of the network.
NETWORK_CONFIGS = {
    "resnet-cascade": NetworkConfig(
        in_channels=3, outputs="field+region", widths=(4, 4), encoder="resnet18", cascade=True
    ),
    "befd": NetworkConfig(widths=(4, 6, 8), decoder="classic", batch_norm=False, enhance=True, denoise=True),
}
SIZES = [(1, 64, 64), (3, 37, 101), (1, 130, 45), (1, 5, 6)]


@pytest.fixture(scope="module", params=NETWORK_CONFIGS.values(), ids=NETWORK_CONFIGS)
def model(request, save_random_model):
    torch.manual_seed(0)
    preprocessing = PreprocessingConfig(grid=(64, 64), channel="rgb" if request.param.in_channels == 3 else "grey")
    config = ModelConfig(task="optic-disc", network=request.param, preprocessing=preprocessing)
    return save_random_model(config, build_network(config))


@pytest.fixture(scope="module")
def export_directory(model):
    directory = model.directory / "new" / "directory"
    assert main(["export", "optic-disc", "--model", str(model.directory), "--output", str(directory)]) == 0
    return directory


def assert_matches_torch(predict, model):
    network = load_network(model)
    for batch_size, rows, columns in SIZES:
        images = torch.randn(batch_size, model.config.network.in_channels, rows, columns)
        with torch.no_grad():
            np.testing.assert_allclose(np.asarray(predict(images)), network(images).numpy(), atol=2e-5, strict=True)


def test_the_stored_graph_takes_any_size(model):
    assert_matches_torch(lambda images: create_predictor(model)(images.numpy()), model)


def test_onnx_takes_any_size_and_holds_the_recipe(model, export_directory):
    import onnxruntime  # After delineo, which turns its telemetry off.

    session = onnxruntime.InferenceSession(export_directory / "optic-disc.onnx", providers=["CPUExecutionProvider"])
    assert_matches_torch(lambda images: session.run(["pred"], {"image": images.numpy()})[0], model)
    assert msgspec.json.decode(session.get_modelmeta().custom_metadata_map["recipe"], type=ModelConfig) == model.config


def test_torch_export_takes_any_size_and_holds_the_recipe(model, export_directory):
    extra_files = {"recipe.json": ""}
    assert_matches_torch(
        torch.export.load(export_directory / "optic-disc.pt2", extra_files=extra_files).module(), model
    )
    assert msgspec.convert(json.loads(extra_files["recipe.json"]), ModelConfig) == model.config


@pytest.mark.filterwarnings("ignore:.*torch.jit")
def test_torchscript_takes_any_size(model):
    assert_matches_torch(torch.jit.script(load_network(model)), model)


def test_exports_do_not_name_the_source_directory(export_directory):
    leaks = {path.name: str(ROOT / "scripts").encode() in path.read_bytes() for path in export_directory.iterdir()}
    assert leaks == {"optic-disc.onnx": False, "optic-disc.pt2": False}


def test_another_tasks_model_is_refused(model, tmp_path, capsys):
    assert main(["export", "oct-fluid", "--model", str(model.directory), "--output", str(tmp_path)]) == 2
    assert "is for optic-disc, not oct-fluid" in capsys.readouterr().err
    assert not list(tmp_path.iterdir())
