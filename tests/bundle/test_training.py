import csv
import json
import shutil
import subprocess
import sys

import numpy as np
import pytest
from ignite.engine import Events
from PIL import Image

from delineo import InputError, Segmenter
from delineo.bundle.launch import run_training
from delineo.core.paths import MODELS
from delineo.models.store import load_model
from delineo.training.job import TrainingJob

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def trained_model(own_data, tiny, tmp_path_factory):
    directory = tmp_path_factory.mktemp("run") / "$model @1"
    run_training(TrainingJob("fetal-head", own_data, settings=tiny), directory, graph=False)
    return directory


def run_training_command(root, *options):
    command = [sys.executable, "-m", "monai.bundle", "run", "training", "--config_file", "configs/train.json"]
    return subprocess.run([*command, *map(str, options)], cwd=root, capture_output=True, text=True)


def test_without_data_it_trains_on_phantoms_with_a_warning(root, tiny, tmp_path):
    (tmp_path / "tiny.yaml").write_text(json.dumps(tiny))
    process = run_training_command(
        root,
        "--epochs",
        2,
        "--optimizer#lr",
        0.01,
        "--train#dataloader#batch_size",
        4,
        "--output_dir",
        tmp_path / "run",
        "--settings",
        tmp_path / "tiny.yaml",
    )
    assert process.returncode == 0, process.stderr
    assert "PHANTOMS" in process.stderr
    first, second = csv.DictReader((tmp_path / "run/history.csv").read_text().splitlines())
    assert float(second["loss"]) < float(first["loss"])
    assert float(second["dsc"]) > 0.5
    assert float(second["snake_dsc"]) == pytest.approx(float(second["dsc"]), abs=0.1)
    assert {"curves.png", "model.onnx", "recipe.json", "weights.safetensors"} <= {
        p.name for p in (tmp_path / "run").iterdir()
    }


def test_best_epoch_is_saved(trained_model):
    history = list(csv.DictReader((trained_model / "history.csv").read_text().splitlines()))
    best_row = json.loads((trained_model / "training.json").read_text())["kept"]
    assert best_row["hd_px"] == pytest.approx(min(float(row["hd_px"]) for row in history), rel=1e-4)
    assert Segmenter("fetal-head", model=trained_model).model.config.network.widths == (16, 16)


def test_resumed_run_equals_uninterrupted_run(create_training, tmp_path):
    noise = {"_target_": "RandGaussianNoised", "keys": "image", "prob": 0.5}
    network = {"_target_": "BasicUNet", "spatial_dims": 2, "out_channels": 3, "features": [4] * 6, "dropout": 0.2}
    overlay = {"+train#random_transforms": [noise], "network_def": network, "epochs": 3}

    def interrupt_training():
        raise KeyboardInterrupt

    create_training(tmp_path / "expected", overlay).run()
    workflow = create_training(tmp_path / "resumed", overlay)
    workflow.trainer.add_event_handler(Events.ITERATION_COMPLETED(once=3), interrupt_training)
    with pytest.raises(KeyboardInterrupt):
        workflow.run()
    with pytest.raises(RuntimeError) as raised:
        create_training(tmp_path / "resumed", overlay | {"epochs": 4}).run()
    assert "other settings or data: epochs was 3 and is 4" in str(raised.value.__cause__)
    resumed = create_training(tmp_path / "resumed", overlay)
    iterations = []
    resumed.trainer.add_event_handler(Events.ITERATION_STARTED, lambda e: iterations.append(e.state.iteration))
    resumed.run()
    assert iterations == [3, 4, 5, 6]
    assert (
        load_model("fetal-head", tmp_path / "resumed").digest == load_model("fetal-head", tmp_path / "expected").digest
    )
    expected, actual = (
        np.genfromtxt(tmp_path / name / "history.csv", delimiter=",") for name in ("expected", "resumed")
    )
    np.testing.assert_array_equal(actual[:, :-1], expected[:, :-1])
    assert not list(tmp_path.rglob("*.pt"))


def test_worker_processes_do_not_change_the_model(create_training, tmp_path):
    for worker_count in (0, 1):
        create_training(tmp_path / str(worker_count), workers=worker_count).run()
    assert load_model("fetal-head", tmp_path / "0").digest == load_model("fetal-head", tmp_path / "1").digest


def test_no_run_overwrites_anything(own_data, tiny, trained_model, tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    job = TrainingJob("fetal-head", own_data, settings=tiny)
    for directory, message in (
        (trained_model, "finished run"),
        (tmp_path, "not empty"),
        (MODELS / "fetal-head", "shipped"),
    ):
        before = {path: path.read_bytes() for path in directory.iterdir()}
        with pytest.raises(InputError, match=message):
            run_training(job, directory)
        assert {path: path.read_bytes() for path in directory.iterdir()} == before


def test_every_bad_file_is_named_before_training(own_data, tiny, tmp_path):
    data = shutil.copytree(own_data, tmp_path / "data")
    (data / "labels/patient0_0.png").unlink()
    Image.new("L", (30, 20)).save(data / "labels/patient1_0.png")
    (data / "images/patient2_0.png").write_bytes(b"")
    with pytest.raises(InputError) as raised:
        run_training(TrainingJob("fetal-head", data, settings=tiny), tmp_path / "run")
    for line in (
        "patient0_0.png: no label",
        "patient1_0.png: the image is 800×540 but its label is 30×20",
        "patient2_0.png",
    ):
        assert line in str(raised.value)
    assert not (tmp_path / "run").exists()


def test_a_cascade_keeps_its_first_network(own_data, tiny, trained_model, tmp_path):
    settings = {**tiny, "epochs": 1, "samples": 8, "recipe": {"network": {"cascade": True}}}
    run_training(
        TrainingJob("fetal-head", own_data, settings=settings, from_model=trained_model), tmp_path, graph=False
    )
    cascade = load_model("fetal-head", tmp_path).weights
    for name, array in load_model("fetal-head", trained_model).weights.items():
        np.testing.assert_array_equal(cascade[f"first.{name}"], array)


@pytest.mark.parametrize(
    ("task", "preset"), [("fetal-head", "paper"), ("retinal-vessels", "paper"), ("oct-fluid", None)]
)
def test_other_recipes_train(own_data, tmp_path, task, preset):
    recipe = {"network": {"widths": [4, 4]}, "preprocessing": {"grid": [32, 48]}}
    settings = {"recipe": recipe, "patch": [32, 48], "samples": 16, "epochs": 1}
    run_training(TrainingJob(task, own_data, preset=preset, settings=settings), tmp_path, graph=False)
    assert Segmenter(task, model=tmp_path)(own_data / "images/patient0_0.png").mask.shape == (540, 800)


def test_format_1_run_loads_and_resumes(root, own_data, tiny, tmp_path):
    stored = root / "tests/bundle/format-1"
    assert Segmenter("fetal-head", model=stored).model.config.network.widths == (16, 16)
    job, directory = TrainingJob("fetal-head", own_data, settings=tiny), shutil.copytree(stored, tmp_path / "run")
    run_training(job, directory, graph=False)
    assert (directory / "history.csv").read_text().startswith((stored / "history.csv").read_text())
    assert json.loads((directory / "training.json").read_text())["finished"]
