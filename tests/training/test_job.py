import numpy as np
import pytest
import torch
from PIL import Image

from delineo.core.errors import InputError
from delineo.models.store import save_model
from delineo.models.torch_backend import get_weights
from delineo.networks import build_network
from delineo.tasks import get_task
from delineo.training.job import TrainingJob
from delineo.training.settings import resolve_training_config

Y, X = np.indices((96, 128))
DISTANCE = np.hypot(X - 70, Y - 45)
SMALL = {"recipe": {"network": {"widths": [4, 4]}}}


def write_dataset(directory, labels):
    for name in ("images", "labels"):
        (directory / name).mkdir(parents=True)
    for index, label in enumerate(labels):
        Image.fromarray((200 - DISTANCE).astype(np.uint8)).save(directory / f"images/{index}.png")
        Image.fromarray(label.astype(np.uint8)).save(directory / f"labels/{index}.png")
    return directory


def create_network(job):
    torch.manual_seed(job.settings.seed)
    return job.initialise_network(build_network(job.settings.recipe))


def draw_label(background, rim, cup):
    return np.select([DISTANCE < 10, DISTANCE < 20], [cup, rim], background)


@pytest.mark.parametrize(
    ("presets", "override", "message"),
    [
        (["papr"], {}, "Did you mean 'paper'"),
        ([], {"epohcs": 3}, "Did you mean 'epochs'"),
        ([], {"epochs": 0}, "epochs"),
        ([], {"recipe": {"snake": {"alhpa": 1}}}, "alhpa"),
        ([], {"recipe": {"network": {"outputs": "field"}}}, "another start"),
        ([], {"label_values": {"../up": 1}}, "label_values"),
    ],
)
def test_invalid_settings_are_named(presets, override, message):
    with pytest.raises(InputError, match=message):
        resolve_training_config(get_task("fetal-head"), presets, override)


@pytest.mark.parametrize(
    ("labels", "label_values", "message"),
    [
        ([draw_label(0, 1, 3)] * 2, None, "0, 1, 3"),
        ([draw_label(255, 0, 0)] * 2, None, "0, 255"),
        ([draw_label(0, 1, 1), draw_label(0, 2, 2)], None, "1 in 0.png, 2 in 1.png"),
        ([draw_label(0, 1, 2)] * 2, {"disc": [1, 2], "cup": 3}, "3 for 'cup'"),
        ([draw_label(0, 1, 2)] * 2, {"cup": 2, "disc": [1, 2]}, "main class 'disc'"),
        ([draw_label(0, 1, 2)] * 2, {"disc": [1, 2], "cpu": 2}, "cpu"),
    ],
)
def test_ambiguous_labels_are_refused(tmp_path, labels, label_values, message):
    with pytest.raises(InputError, match=message):
        _ = TrainingJob("optic-disc", write_dataset(tmp_path, labels), settings={"label_values": label_values}).data


def test_a_model_has_only_the_classes_that_its_data_labels(tmp_path):
    directory = write_dataset(tmp_path, [draw_label(255, 128, 0)] * 2)
    for label_values, expected in (({"disc": [0, 128]}, 3), ({"disc": [0, 128], "cup": 0}, 6)):
        job = TrainingJob("optic-disc", directory, settings={"label_values": label_values})
        assert job.settings.recipe.out_channels == expected
    disc, cup = (label.coverage.mean() for label in job.data.cached[0].roi_view.labels)
    assert cup / disc == pytest.approx(0.25, abs=0.02)


def test_fine_tuning_adds_a_class_as_a_copy_of_the_main_one(tmp_path):
    directory = write_dataset(tmp_path / "data", [draw_label(0, 1, 2)] * 2)
    settings = {"recipe": {"network": {"widths": [4, 4], "encoder": "resnet18"}}, "label_values": {"disc": [1, 2]}}
    first = TrainingJob("optic-disc", directory, settings=settings)
    save_model(tmp_path / "model", first.settings.recipe, get_weights(create_network(first)))
    settings = {"label_values": {"disc": [1, 2], "cup": 2}, "seed": 1}
    second = TrainingJob("optic-disc", directory, settings=settings, from_model=tmp_path / "model")
    image = torch.randn(1, 3, 16, 16)
    before, after = (create_network(job).eval()(image) for job in (first, second))
    torch.testing.assert_close(after, before[:, [0, 1, 0, 1, 2, 2]], atol=0.01, rtol=0)


def test_fine_tuning_labels_missing_classes_with_the_initial_model(tmp_path):
    settings = {**SMALL, "label_values": {"disc": [1, 2], "cup": 2}}
    first = TrainingJob("optic-disc", write_dataset(tmp_path / "a", [draw_label(0, 1, 2)] * 2), settings=settings)
    weights = get_weights(create_network(first))
    weights["head.bias"][first.settings.recipe.logit_channels["cup"]] = 50
    save_model(tmp_path / "model", first.settings.recipe, weights)
    directory = write_dataset(tmp_path / "b", [draw_label(0, 1, 1)] * 2)
    disc, cup = TrainingJob("optic-disc", directory, from_model=tmp_path / "model").data.cached[0].full_view.labels
    assert 0 < disc.coverage.mean() < 100
    assert (cup.coverage.min(), cup.unknown.max()) == (255, 0)


def test_frozen_submodules_are_not_trained(tmp_path):
    directory = write_dataset(tmp_path, [draw_label(0, 1, 1)] * 2)
    network = create_network(TrainingJob("optic-disc", directory, settings={**SMALL, "freeze": ["encoder", "decoder"]}))
    assert [name for name, parameter in network.named_parameters() if parameter.requires_grad] == [
        "head.weight",
        "head.bias",
    ]


@pytest.mark.parametrize(("radius", "expected_grid"), [(100, (96, 128)), (12, (384, 512))])
def test_the_grid_resolves_a_users_objects(tmp_path, radius, expected_grid):
    label = np.hypot(*(np.indices((600, 800)) - 300)) < radius * 1.5
    for name in ("images", "labels"):
        (tmp_path / name).mkdir()
        Image.fromarray(label).save(tmp_path / name / "a.png")
    recipe = TrainingJob("objects", tmp_path, settings={"label_values": {"cell": 1}}).settings.recipe
    assert recipe.classes == ("cell",)
    assert recipe.preprocessing.grid == pytest.approx(expected_grid, rel=0.2)
