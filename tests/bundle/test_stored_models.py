"""`evaluate.json` and `inference.json` give the numbers of the commands, unless the network is overridden."""

import csv
import json

import pytest
import torch

from delineo.cli import main
from delineo.models.store import load_model
from delineo.models.torch_backend import load_network

pytestmark = pytest.mark.slow


def read_column(directory, name="head_circumference_px"):
    return [row[name] for row in csv.DictReader((directory / "results.csv").read_text("utf-8-sig").splitlines())]


@pytest.fixture
def run_inference(create_config_workflow, small_data, tmp_path):
    def run(name, overlay=None, **options):
        options = {"dataset_dir": str(small_data / "images"), "output_dir": str(tmp_path / name)} | options
        create_config_workflow("inference", overlay, **options).run()
        return tmp_path / name

    return run


def test_evaluation_equals_the_commands(create_config_workflow, small_data, tmp_path):
    create_config_workflow("evaluate", dataset_dir=str(small_data), output_dir=str(tmp_path / "bundle")).run()
    assert main(["evaluate", "fetal-head", str(small_data), "--output", str(tmp_path / "command")]) == 0
    for name in ("scores.csv", "summary.json"):
        assert (tmp_path / "bundle" / name).read_text() == (tmp_path / "command" / name).read_text()


def test_composite_task_equals_the_commands(run_inference, small_data, tmp_path):
    image = str(small_data / "images/patient0_0.png")
    output_directory = run_inference("bundle", task="fundus", dataset_dir=image)
    main(["segment", "fundus", image, "--output", str(tmp_path / "command")])
    assert (output_directory / "results.csv").read_text() == (tmp_path / "command/results.csv").read_text()


@pytest.mark.parametrize("task", ["objects", "vessels"])
def test_generic_task_trains_and_segments(create_training, run_inference, tmp_path, task):
    recipe = {"network": {"widths": [4, 4]}, "preprocessing": {"grid": [32, 48]}}
    create_training(tmp_path / "model", task=task, settings={"recipe": recipe, "epochs": 1}).run()
    output_directory = run_inference("results", task=task, model_dir=str(tmp_path / "model"))
    assert set(read_column(output_directory, "status")) <= {"ok", "review"}
    assert len(list((output_directory / "masks").iterdir())) == 4


def test_loaded_checkpoint_is_used_and_changes_the_digest(run_inference, tmp_path):
    model = load_model("fetal-head")
    torch.save({name: value * 0 for name, value in load_network(model).state_dict().items()}, tmp_path / "zero.pt")
    loader = {"_target_": "CheckpointLoader", "load_path": str(tmp_path / "zero.pt"), "load_dict": {"net": "@network"}}
    output_directory = run_inference("results", {"+handlers": [loader]})
    assert read_column(output_directory) == [""] * 4
    assert json.loads((output_directory / "run.json").read_text())["model_sha256"] != model.digest


def test_grid_inferer_runs_the_network_on_torch(run_inference):
    inferer = {"_target_": "SlidingWindowInferer", "roi_size": [160, 192]}
    expected = read_column(run_inference("default", precision="float32"))
    actual = read_column(run_inference("windows", {"inferer#grid_inferer": inferer}))
    assert [*map(float, actual)] == pytest.approx([*map(float, expected)], rel=0.01)
