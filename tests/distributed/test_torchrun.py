"""Two CPU processes on loopback, against one process."""

import csv
import json
import os
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from monai.bundle import run

from delineo.core.paths import CONFIGS
from delineo.models.store import load_model
from delineo.models.torch_backend import get_weights
from delineo.networks import build_network
from delineo.training.job import TrainingJob

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore:parsing config_file")]

# Without batch statistics or a loss over the whole batch, two half batches must give one whole batch's gradient.
BATCH_INDEPENDENT_SETTINGS = {
    "recipe": {"network": {"widths": [4, 8], "batch_norm": False}},
    "optimiser": "sgd",
    "region_loss": "bce",
    "learning_rate": 0.1,
    "samples": 8,
    "batch_size": 2,
    "patch": [64, 64],
    "epochs": 2,
}


def list_config_files(name):
    return [str(CONFIGS / f"{name}.json"), str(CONFIGS / f"multi_gpu_{name}.json")]


def launch_processes(directory, nodes, *program):
    """Run two processes, on one node or on two."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
    environment = os.environ | {"GLOO_SOCKET_IFNAME": socket.if_indextoname(1), "CUDA_VISIBLE_DEVICES": ""}
    launcher = [sys.executable, "-m", "torch.distributed.run", "--master-addr=127.0.0.1", f"--master-port={port}"]
    launcher += [f"--nnodes={nodes}", f"--nproc-per-node={2 // nodes}"]
    with (directory / "log").open("w") as log:
        processes = [
            subprocess.Popen([*launcher, f"--node-rank={node}", *program], cwd=directory, env=environment, stderr=log)
            for node in range(nodes)
        ]
    try:
        assert [process.wait(300) for process in processes] == [0] * nodes, (directory / "log").read_text()
    finally:
        for process in processes:
            process.terminate()


def run_single_process(name, output, **options):
    run(config_file=list_config_files(name)[0], logging_file=False, device="cpu", output_dir=str(output), **options)
    return output


def read_table(path, parse_number=float):
    def parse_cell(cell):
        try:
            return parse_number(cell)
        except ValueError:
            return cell

    return [[parse_cell(cell) for cell in row] for row in csv.reader(path.read_text("utf-8-sig").splitlines())]


def assert_same_table(path, expected_path, images):
    rows = read_table(path)
    assert [row[0] for row in rows[1:]] == sorted(image.name for image in images.iterdir())
    assert rows == read_table(expected_path, lambda cell: pytest.approx(float(cell), rel=1e-3, abs=2e-3))


@pytest.fixture(scope="module")
def data(own_data, tmp_path_factory):
    """Labelled directories by their number of images: an odd one, and one below the number of processes."""
    directories = {count: tmp_path_factory.mktemp("data") for count in (1, 3)}
    for count, directory in directories.items():
        for part in ("images", "labels"):
            (directory / part).mkdir()
            for path in sorted((own_data / part).iterdir())[:count]:
                shutil.copy(path, directory / part)
    return directories


@pytest.fixture(scope="module")
def two_nodes(data, tmp_path_factory):
    directory = tmp_path_factory.mktemp("nodes")
    batch_norm = BATCH_INDEPENDENT_SETTINGS | {"recipe": {"network": {"widths": [4, 8]}}, "optimiser": "muon"}
    runs = [("train", "batch_norm", {"dataset_dir": str(data[3]), "settings": batch_norm, "write_graph": False})]
    for count, dataset in data.items():
        runs.append(("evaluate", f"evaluate-{count}", {"dataset_dir": str(dataset), "batch_size": 1}))
        runs.append(("inference", f"inference-{count}", {"dataset_dir": str(dataset / "images"), "batch_size": 1}))
    workflows = [
        {"config_file": list_config_files(name), "output_dir": output, **options} for name, output, options in runs
    ]
    (directory / "runs.json").write_text(json.dumps(workflows))
    launch_processes(directory, 2, Path(__file__).with_name("worker.py"))
    return directory


@pytest.mark.parametrize("count", [1, 3])
def test_evaluation_scores_each_image_once(two_nodes, data, tmp_path, count):
    single, distributed = (
        run_single_process("evaluate", tmp_path, dataset_dir=str(data[count])),
        two_nodes / f"evaluate-{count}",
    )
    assert_same_table(distributed / "scores.csv", single / "scores.csv", data[count] / "images")
    assert json.loads((distributed / "summary.json").read_bytes())["images"] == count


@pytest.mark.parametrize("count", [1, 3])
def test_inference_measures_each_image_once(two_nodes, data, tmp_path, count):
    images = data[count] / "images"
    single, distributed = (
        run_single_process("inference", tmp_path, dataset_dir=str(images)),
        two_nodes / f"inference-{count}",
    )
    assert_same_table(distributed / "results.csv", single / "results.csv", images)
    assert {path.name for path in (distributed / "masks").iterdir()} == {path.name for path in images.iterdir()}


def test_handler_averages_over_the_images_of_all_processes(two_nodes):
    assert [float((two_nodes / f"dsc-{rank}").read_text()) for rank in (0, 1)] == [0.25, 0.25]


def test_every_process_validates_the_same_network(two_nodes):
    first, second = (torch.load(two_nodes / f"batch_norm-{rank}.pt") for rank in (0, 1))
    assert any("running_mean" in name for name in first)
    torch.testing.assert_close(first, second, rtol=0, atol=0)


def test_training_equals_one_process_with_the_whole_batch(data, tmp_path):
    (tmp_path / "settings.yaml").write_text(json.dumps(BATCH_INDEPENDENT_SETTINGS))
    options = ["--dataset_dir", data[3], "--settings", "settings.yaml", "--write_graph", "False"]
    launch_processes(
        tmp_path, 1, "-m", "monai.bundle", "run", "--config_file", str(list_config_files("train")), *options
    )
    (distributed,) = (tmp_path / "runs").iterdir()
    whole_batch_settings = BATCH_INDEPENDENT_SETTINGS | {"batch_size": 4}
    single = run_single_process(
        "train", tmp_path / "single", dataset_dir=str(data[3]), settings=whole_batch_settings, write_graph=False
    )

    settings = TrainingJob("fetal-head", data[3], settings=whole_batch_settings).settings
    torch.manual_seed(settings.seed)
    initial_weights = get_weights(build_network(settings.recipe))
    actual, expected = (
        np.concatenate([(array - initial_weights[name]).ravel() for name, array in sorted(model.weights.items())])
        for model in (load_model("fetal-head", distributed), load_model("fetal-head", single))
    )
    assert np.linalg.norm(actual - expected) < 0.03 * np.linalg.norm(expected)  # Some processors train in bfloat16.
    losses = [
        np.genfromtxt(directory / "history.csv", delimiter=",", skip_header=1)[:, 1]
        for directory in (distributed, single)
    ]
    np.testing.assert_allclose(*losses, rtol=0.005)
