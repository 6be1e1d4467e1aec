"""Each component of `train.json` can be overridden as in any MONAI bundle."""

import csv
import json
import re

import numpy as np
import pytest
import torch
from ignite.engine import Events
from monai.networks.nets import BasicUNet
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from delineo import Segmenter
from delineo.cli import main
from delineo.contours.gvf import compute_gvf_target
from delineo.models.store import load_model
from delineo.models.torch_backend import load_network
from delineo.networks import BEFDUNet, GVFNet
from delineo.networks.befd import compute_edge_attention

pytestmark = pytest.mark.slow

BASIC_UNET = {"_target_": "BasicUNet", "spatial_dims": 2, "out_channels": 3, "features": [4, 4, 4, 4, 4, 4]}
VESSEL_RECIPE = {"network": {"widths": [4, 4], "enhance": True}, "preprocessing": {"grid": [32, 48]}}
VESSELS = {"task": "coronary-vessels", "settings": {"recipe": VESSEL_RECIPE}}
KEYS = ["image", "label"]


def read_record(directory):
    return json.loads((directory / "training.json").read_text())


def read_history(directory):
    return list(csv.DictReader((directory / "history.csv").read_text().splitlines()))


def prepare_first_batch(workflow):
    trainer = workflow.trainer
    return trainer.prepare_batch(next(iter(trainer.data_loader)), "cpu")


def test_default_networks_are_the_named_classes(create_training, tmp_path):
    assert type(create_training(tmp_path).network_def) is GVFNet
    assert type(create_training(tmp_path, **VESSELS).network_def) is BEFDUNet


def test_other_network_is_saved_and_runs_everywhere(create_training, create_config_workflow, small_data, tmp_path):
    model_directory, settings = tmp_path / "model", {"epochs": 1}
    workflow = create_training(model_directory, {"network_def": BASIC_UNET}, write_graph=True, settings=settings)
    workflow.run()
    model = load_model("fetal-head", model_directory)
    image = torch.randn(1, 1, 32, 48)
    expected = workflow.network_def.eval()(image).detach()
    assert type(load_network(model)) is BasicUNet
    np.testing.assert_allclose(
        Segmenter("fetal-head", model=model_directory).predictor(image.numpy()), expected, atol=0.1
    )
    assert read_record(model_directory)["components"]["network_def"] == "BasicUNet"
    arguments = ["fetal-head", str(small_data / "images"), "--model", str(model_directory)]
    assert main(["segment", *arguments, "--output", str(tmp_path / "results")]) == 0
    assert type(create_training(tmp_path / "tuned", from_model=str(model_directory)).network_def) is BasicUNet
    assert type(create_config_workflow("inference", model_dir=str(model_directory)).network_def) is BasicUNet


def test_network_with_wrong_channels_is_refused(create_training, tmp_path):
    with pytest.raises(RuntimeError) as raised:
        create_training(tmp_path, {"network_def": BASIC_UNET | {"out_channels": 2}})
    assert "must map (1, 1, 32, 32) to (1, 3, 32, 32)" in str(raised.value.__cause__)


@pytest.mark.parametrize("item_id", ["+train#random_transforms", "+train#preprocessing#transforms"])
def test_added_transform_precedes_the_targets(create_training, tmp_path, item_id):
    image, targets, *_ = prepare_first_batch(create_training(tmp_path))
    overlay = {item_id: [{"_target_": "Flipd", "keys": KEYS, "spatial_axis": 1}]}
    flipped_image, flipped_targets, *_ = prepare_first_batch(create_training(tmp_path, overlay))
    torch.testing.assert_close(flipped_image, image.flip(3))
    torch.testing.assert_close(flipped_targets[:, :1], targets[:, :1].flip(3))
    torch.testing.assert_close(flipped_targets[:, 1:], compute_gvf_target(flipped_targets[:, :1], steps=5))


def test_replaced_transforms_receive_standardised_patches(create_training, tmp_path):
    crop = {"_target_": "RandSpatialCropSamplesd", "keys": KEYS, "roi_size": [16, 24], "num_samples": 2}
    image, targets, *_ = prepare_first_batch(create_training(tmp_path, {"train#random_transforms": []}))
    assert (image.shape, targets.shape) == ((4, 1, 32, 32), (4, 3, 32, 32))
    assert 0.5 < image.std() < 2
    image, targets, *_ = prepare_first_batch(create_training(tmp_path, {"train#random_transforms": [crop]}))
    assert (image.shape, targets.shape) == ((8, 1, 16, 24), (8, 3, 16, 24))


def test_loss_uses_the_field_of_gvf_targetd(create_training, tmp_path):
    def compute_loss(steps):
        workflow = create_training(tmp_path, **{"train#gvf_target#steps": steps})
        return workflow.trainer.loss_function(torch.zeros(4, 3, 32, 32), prepare_first_batch(workflow)[1]).item()

    assert compute_loss(20) != pytest.approx(compute_loss(1), abs=0.05)


def test_edge_attention_is_used_in_training_and_saved(create_training, tmp_path):
    workflow = create_training(tmp_path, **VESSELS, **{"train#edge_attention#alpha": 4})
    arguments = []
    with workflow.network_def.register_forward_pre_hook(lambda _, inputs: arguments.append(inputs)):
        workflow.run()
    image, attention = next(inputs for inputs in arguments if len(inputs) == 2)
    torch.testing.assert_close(attention, compute_edge_attention(image, alpha=4))
    assert load_network(load_model("coronary-vessels", tmp_path)).edge_attention == [0.8, 5, 4, 1]


def test_learning_rate_batch_size_and_epochs_are_used_and_recorded(create_training, tmp_path):
    options = {
        "optimizer#lr": 0.002,
        "train#dataloader#batch_size": 2,
        "train#trainer#max_epochs": 5,
        "val_interval": 3,
    }
    workflow, rates = create_training(tmp_path, **options), []
    trainer = workflow.trainer
    trainer.add_event_handler(Events.ITERATION_STARTED, lambda: rates.append(trainer.optimizer.param_groups[0]["lr"]))
    workflow.run()
    assert (len(rates), len(trainer.state.output)) == (5 * 4, 2)
    assert (max(rates), rates[-1]) == pytest.approx((0.002 * 19 / 20, 0.002 / 20))
    assert [row["epoch"] for row in read_history(tmp_path) if row["dsc"]] == ["3", "5"]
    settings = read_record(tmp_path)["settings"]
    assert [settings[key] for key in ("learning_rate", "batch_size", "epochs", "validation_interval")] == [
        0.002,
        2,
        5,
        3,
    ]


@pytest.mark.parametrize("options", [{}, VESSELS])
def test_monai_loss_and_torch_optimizer_are_used_and_recorded(create_training, tmp_path, options):
    overlay = {
        "loss": {"_target_": "DiceLoss", "sigmoid": True},
        "optimizer#_target_": "torch.optim.RMSprop",
        "lr_scheduler": {"_target_": "torch.optim.lr_scheduler.StepLR", "optimizer": "@optimizer", "step_size": 2},
    }
    workflow, losses = create_training(tmp_path, overlay, **options), []
    workflow.parser.get_parsed_content("loss").register_forward_hook(lambda *arguments: losses.append(arguments[2]))
    workflow.run()
    record = read_record(tmp_path)
    assert len(losses) == 4
    assert [record["settings"][key] for key in ("region_loss", "optimiser", "schedule")] == [
        "DiceLoss",
        "RMSprop",
        "StepLR",
    ]
    assert record["overrides"]["loss"] == overlay["loss"]


def test_monai_metric_selects_the_epoch(create_training, tmp_path):
    metric = {"_target_": "MeanDice", "output_transform": "$monai.handlers.from_engine(['pred', 'label'])"}
    create_training(tmp_path, {"validate#key_metric": {"val_mean_dice": metric}}, settings={"samples": 80}).run()
    history = read_history(tmp_path)
    scores = [float(row["val_mean_dice"]) for row in history]
    assert scores == pytest.approx([float(row["dsc"]) for row in history], abs=1e-4)
    assert read_record(tmp_path)["kept"]["val_mean_dice"] == pytest.approx(max(scores), abs=1e-4) != 0


def test_tensorboard_handler_logs_with_from_engine(create_training, tmp_path):
    handler = {"_target_": "TensorBoardStatsHandler", "log_dir": "@output_dir", "tag_name": "train_loss"}
    handler["output_transform"] = "$monai.handlers.from_engine(['loss'], first=True)"
    create_training(tmp_path, {"+train#handlers": [handler]}).run()
    events = EventAccumulator(str(tmp_path)).Reload()
    losses = np.reshape([event.value for event in events.Scalars("train_loss")], (2, 2)).mean(1)
    assert losses == pytest.approx([float(row["loss"]) for row in read_history(tmp_path)], rel=1e-4)
    assert len(events.Scalars("dsc")) == 2


def test_overlays_and_handler_example_of_the_manual_run(create_training, root, tmp_path):
    page, overlay, names = (root / "docs/bundle.md").read_text("utf-8"), {}, {}
    for block in re.findall(r"```json\n(.*?)```", page, re.S):
        overlay |= json.loads(block)
    create_training(tmp_path, overlay, settings={"epochs": 1}).run()
    assert {"network_def", "loss", "train#gvf_target#mu", "validate#key_metric"} <= read_record(tmp_path)[
        "overrides"
    ].keys()
    exec(re.search(r"```python\n(import torch.*?)```", page, re.S)[1], names)
    assert names["metrics"]["dsc"] > 0.99
