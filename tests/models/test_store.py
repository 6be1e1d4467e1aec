import json
import pickle
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
import safetensors.numpy

from delineo import ModelError
from delineo.core.config import MODEL_FORMAT
from delineo.models.auxiliary import load_auxiliary_predictor
from delineo.models.onnx_backend import create_predictor
from delineo.models.store import load_model, save_model

TASK = "fetal-head"
FORMAT_1_DIRECTORY = Path(__file__).with_name("format-1")
FORMAT_1_DIGEST = "01bf7cc7bbb636895b9daaad95dde04a79e90a7659961fba72d81bf47c314dbd"
FORMAT_1_OUTPUT = np.load(Path(__file__).with_name("format-1-output.npy"))
"""The output of version 0.1.0 for `IMAGES`."""
IMAGES = np.sin(np.arange(11 * 13, dtype=np.float32)).reshape(1, 1, 11, 13)
SHIPPED_DIRECTORIES = sorted(path.parent for path in Path(__file__).parents[2].glob("models/*/recipe.json"))


def read_directory(directory):
    return {path.name: path.read_bytes() for path in directory.iterdir()}


@pytest.fixture(scope="module")
def format_2_directory(tmp_path_factory):
    from delineo.models.graph import write_graph

    model, directory = load_model(TASK, FORMAT_1_DIRECTORY), tmp_path_factory.mktemp("format-2")
    save_model(directory, model.config, model.weights)
    write_graph(directory)
    return directory


@pytest.fixture(
    params=["format 1", *(pytest.param(name, marks=pytest.mark.slow) for name in ("format 2", "without a graph"))]
)
def directory(request, tmp_path):
    source = request.getfixturevalue("format_2_directory") if request.param == "format 2" else FORMAT_1_DIRECTORY
    directory = shutil.copytree(source, tmp_path / "model")
    if request.param == "without a graph":
        (directory / "graph.bin").unlink()
    return directory


def test_each_format_gives_the_numbers_of_the_first_release_and_is_not_changed(directory):
    files = read_directory(directory)
    model = load_model(TASK, directory)
    assert model.config.format == MODEL_FORMAT
    np.testing.assert_allclose(create_predictor(model)(IMAGES), FORMAT_1_OUTPUT, atol=1e-4)
    assert read_directory(directory) == files


def test_format_1_keeps_its_digest_and_runs_without_torch():
    script = """
import sys
sys.modules.update(torch=None, onnx=None)
from delineo.models.onnx_backend import create_predictor
from delineo.models.store import load_model
model = load_model("fetal-head", sys.argv[1])
create_predictor(model)
print(model.digest)
"""
    assert (
        subprocess.check_output([sys.executable, "-c", script, FORMAT_1_DIRECTORY]).strip().decode() == FORMAT_1_DIGEST
    )


@pytest.mark.slow
def test_other_tools_open_the_graph_which_holds_no_weights(format_2_directory):
    path = format_2_directory / "model.onnx"
    onnx.checker.check_model(path, full_check=True)
    for source in (path, onnx.load(path).SerializeToString()):
        (output,) = onnxruntime.InferenceSession(source).run(["pred"], {"image": IMAGES})
        np.testing.assert_allclose(output, FORMAT_1_OUTPUT, atol=1e-4)
    tensors = onnx.load(path, load_external_data=False).graph.initializer
    assert sum(len(tensor.raw_data) for tensor in tensors) < 200
    assert {tensor.data_type for tensor in tensors if len(tensor.dims) == 4} == {onnx.TensorProto.FLOAT16}


@pytest.mark.slow
def test_a_graph_cannot_read_another_file(format_2_directory, tmp_path, monkeypatch):
    directory = shutil.copytree(format_2_directory, tmp_path / "model")
    monkeypatch.chdir(directory)
    shutil.copy("weights.safetensors", "another.safetensors")
    graph = Path("model.onnx").read_bytes()
    Path("model.onnx").write_bytes(graph.replace(b"weights.safetensors", b"another.safetensors"))
    with pytest.raises(ModelError, match=r"model\.onnx"):
        create_predictor(load_model(TASK, directory))


@pytest.mark.slow
def test_a_parents_graph_is_reused_with_new_weights(format_2_directory, tmp_path, monkeypatch):
    from delineo.models import graph

    parent = load_model(TASK, format_2_directory)
    save_model(tmp_path, parent.config, parent.weights | {"head.bias": parent.weights["head.bias"] + 1})
    monkeypatch.delattr(graph, "export_graph")
    graph.write_graph(tmp_path, parent=parent)
    np.testing.assert_allclose(create_predictor(load_model(TASK, tmp_path))(IMAGES), FORMAT_1_OUTPUT + 1, atol=1e-4)


@pytest.mark.slow
def test_an_auxiliary_network_is_saved_with_its_labels(tmp_path):
    import torch

    from delineo.models.graph import save_auxiliary_network

    layers = torch.nn.Conv2d(1, 2, 3), torch.nn.AdaptiveAvgPool2d(1), torch.nn.Flatten(), torch.nn.Linear(2, 2)
    network = torch.nn.Sequential(*layers)
    save_auxiliary_network(tmp_path, network, in_channels=1, labels=["good", "poor"])
    output = load_auxiliary_predictor(tmp_path, labels=("good", "poor"))(IMAGES)
    np.testing.assert_allclose(output, network(torch.tensor(IMAGES)).detach(), atol=2e-3)
    with pytest.raises(ModelError, match="poor"):
        load_auxiliary_predictor(tmp_path, labels=("poor", "good"))


@pytest.mark.parametrize("shipped_directory", SHIPPED_DIRECTORIES, ids=lambda path: path.name)
def test_a_shipped_model_is_under_8_megabytes(shipped_directory):
    assert sum(path.stat().st_size for path in shipped_directory.iterdir()) < 8_000_000


@pytest.mark.slow
@pytest.mark.parametrize("shipped_directory", SHIPPED_DIRECTORIES, ids=lambda path: path.name)
def test_a_shipped_model_gives_the_same_output_on_both_backends(shipped_directory):
    model = load_model(shipped_directory.name)
    images = np.random.default_rng(0).standard_normal((2, model.config.network.in_channels, 70, 45), np.float32)
    output = create_predictor(model, precision="float32")(images)
    np.testing.assert_allclose(output, create_predictor(model, "cpu:0")(images), atol=2e-3)


@pytest.mark.parametrize(
    "damage_weights",
    [
        lambda weights: weights.pop("head.bias"),
        lambda weights: weights.update(extra=np.zeros(1)),
        lambda weights: weights.update({"head.bias": np.zeros(7, np.float32)}),
        lambda weights: weights.update({"head.bias": np.full(3, np.nan, np.float32)}),
    ],
)
def test_weights_that_do_not_fit_are_an_error(directory, damage_weights):
    weights = safetensors.numpy.load((directory / "weights.safetensors").read_bytes())
    damage_weights(weights)
    safetensors.numpy.save_file(weights, directory / "weights.safetensors")
    with pytest.raises(ModelError, match=r"head\.bias|extra|does not fit"):
        create_predictor(load_model(TASK, directory))


def test_a_pickle_is_not_read_as_weights(directory):
    (directory / "weights.safetensors").write_bytes(pickle.dumps({"head.bias": [0.0]}))
    with pytest.raises(ModelError, match="not a usable model"):
        load_model(TASK, directory)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"format": 99}, "format 99"),
        ({"task": "oct-fluid"}, "is for oct-fluid"),
        ({"network": {"widths": [8, 8], "outputs": "field+region"}}, "recipe's"),
        ({"classes": ["head", "brain"]}, "recipe's"),
    ],
)
def test_a_recipe_that_does_not_match_is_an_error(directory, change, message):
    recipe = json.loads((directory / "recipe.json").read_text())
    (directory / "recipe.json").write_text(json.dumps(recipe | change))
    with pytest.raises(ModelError, match=message):
        create_predictor(load_model(TASK, directory))
