"""The packed bundles, used from their zips without an installed Delineo."""

import csv
import json
import shutil
import sys

import numpy as np
import pytest
import torch
from monai.bundle import create_workflow

import delineo
from delineo.models.store import load_model
from delineo.models.torch_backend import load_network

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore:parsing config_file", "ignore:.*torch.jit")]


def test_the_code_is_the_first_bundles(user_results, working_directory):
    assert not user_results["installed"]
    assert user_results["code"] == str(working_directory / "zoo/delineo_coronary_vessels/scripts/delineo/__init__.py")


def test_monai_does_not_start_onnx_runtime_before_its_telemetry_is_turned_off(user_results):
    assert not user_results["runtime_started"]


@pytest.mark.parametrize("use", ["loaded", "inference", "training"])
def test_bundles_in_one_process_keep_their_own_weights(user_results, packed_bundle, use):
    directory, model = packed_bundle
    expected = {name: torch.tensor(array) for name, array in model.weights.items()}
    torch.testing.assert_close(dict(user_results[directory.name][use]), expected, rtol=0, atol=0)


def test_no_property_is_missing(user_results, packed_bundle):
    assert user_results[packed_bundle[0].name]["missing"] == [[], []]


@pytest.mark.usefixtures("user_results")
def test_the_scripted_checkpoint_equals_the_network(packed_bundle, working_directory):
    directory, model = packed_bundle
    images = torch.randn(1, model.config.network.in_channels, 45, 70)
    scripted = torch.jit.load(working_directory / f"{directory.name}.ts")
    torch.testing.assert_close(scripted(images), load_network(model)(images), rtol=1e-4, atol=1e-4)


@pytest.mark.usefixtures("user_results")
def test_a_later_bundle_evaluates_and_fine_tunes_its_own_model(working_directory):
    digest = load_model("fetal-head").digest
    assert json.loads((working_directory / "evaluation/summary.json").read_bytes())["model_sha256"] == digest
    record = json.loads((working_directory / "trained/training.json").read_bytes())
    assert (record["parent"], record["finished"]) == (digest, True)


def test_inference_from_another_directory_measures_as_the_api_does(
    run_isolated_python, bundles, working_directory, own_data
):
    config, images = bundles["fetal-head"] / "configs/inference.json", own_data / "images"
    options = ["--dataset_dir", images, "--output_dir", "measured", "--pixel_size", "0.2"]
    run_isolated_python("-m", "monai.bundle", "run", "inference", "--config_file", config, *options)
    rows = list(csv.DictReader((working_directory / "measured/results.csv").read_text("utf-8-sig").splitlines()))
    segmenter = delineo.Segmenter("fetal-head")
    expected = [segmenter(path, pixel_size=0.2).measurements.head_circumference_mm for path in sorted(images.iterdir())]
    np.testing.assert_allclose([float(row["head_circumference_mm"]) for row in rows], expected, atol=0.05, strict=True)


def test_export_command_finds_the_bundle_from_its_arguments(run_isolated_python, bundles, working_directory):
    root = bundles["own"]
    options = ["--ckpt_file", root / "models/model.pt", "--config_file", root / "configs/inference.json"]
    options += ["--meta_file", root / "configs/metadata.json", "--filepath", "command.ts"]
    run_isolated_python("-m", "monai.bundle", "ckpt_export", "network_def", *options)
    assert torch.jit.load(working_directory / "command.ts")(torch.zeros(1, 1, 8, 8)).shape == (1, 1, 8, 8)


def test_options_choose_other_weights(bundles, own_model):
    def create_parser(name, **options):
        config = bundles["retinal-vessels"] / "configs" / name
        return create_workflow(config_file=str(config), logging_file=False, **options).parser

    parser = create_parser("inference.json", model_dir=str(own_model.directory))
    assert parser.get_parsed_content("job").pipeline.digest == own_model.digest
    assert len(parser.get_parsed_content("network").encoder) == 2
    assert create_parser("train.json", preset="compact").get_parsed_content("job").parent is None


def get_error_message(directory, **options):
    with pytest.raises(RuntimeError) as raised:
        create_workflow(config_file=str(directory / "configs/inference.json"), logging_file=False, **options)
    return str(raised.value.__cause__)


@pytest.mark.parametrize("name", ["model.pt", "retinal-vessels/weights.safetensors", "retinal-vessels/recipe.json"])
def test_a_bundle_with_swapped_weights_refuses_to_run(bundles, tmp_path, name):
    copy = shutil.copytree(bundles["own"], tmp_path / "copy")
    shutil.copy(bundles["retinal-vessels"] / "models" / name, copy / "models" / name)
    assert f"{name} is not the file that this bundle was packed with" in get_error_message(copy)


def test_another_version_of_the_code_is_not_used(bundles, monkeypatch):
    monkeypatch.setattr(sys.modules["delineo"], "__version__", "0.0.0")
    assert "this process has imported 0.0.0" in get_error_message(bundles["own"])


def test_a_bundle_refuses_a_mistyped_option(bundles):
    assert "Did you mean 'model_dir'?" in get_error_message(bundles["own"], modeldir="other")


@pytest.mark.parametrize("name", ["train", "evaluate", "inference"])
def test_an_overlay_reaches_the_bundles_code(bundles, monkeypatch, name):
    devices = []
    monkeypatch.setattr("delineo.bundle.distributed.init_process_group", lambda device: devices.append(device))
    monkeypatch.setattr("delineo.bundle.distributed.destroy_process_group", devices.clear)
    files = [str(bundles["own"] / "configs" / f"{prefix}{name}.json") for prefix in ("", "multi_gpu_")]
    workflow = create_workflow(config_file=files, logging_file=False, device="cpu")
    assert devices == ["cpu"]
    workflow.finalize()
    assert devices == []
