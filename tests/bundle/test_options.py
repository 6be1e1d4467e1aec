"""Which options and overrides the configs accept."""

import json

import pytest

from delineo.core.errors import InputError
from delineo.core.paths import CONFIGS

pytestmark = pytest.mark.slow
each_config = pytest.mark.parametrize("name", ["train", "evaluate", "inference"])


@pytest.fixture
def get_error_message(create_config_workflow):
    def get_message(name, overlay=None, **options):
        with pytest.raises(RuntimeError) as raised:
            create_config_workflow(name, overlay, **options)
        assert isinstance(raised.value.__cause__, InputError)
        return str(raised.value.__cause__)

    return get_message


@each_config
def test_mistyped_option_is_an_error(get_error_message, name):
    assert get_error_message(name, datset_dir="data") == "Unknown option 'datset_dir'. Did you mean 'dataset_dir'?"


def test_mistyped_option_is_an_error_when_nested_or_in_a_file(get_error_message, tmp_path):
    assert "Did you mean 'dataloader'?" in get_error_message("train", **{"train#dataloder": "x"})
    assert "Did you mean 'random_transforms'?" in get_error_message("train", {"train#random_transform": []})
    (tmp_path / "arguments.json").write_text('{"epohcs": 3}')
    assert "Did you mean 'epochs'?" in get_error_message("train", args_file=str(tmp_path / "arguments.json"))


@pytest.mark.parametrize(
    ("overlay", "item_id"),
    [
        ({"epochs": 3, "train#trainer#max_epochs": 5}, "epochs"),
        ({"train#random_transforms": [], "train#preprocessing": {"_target_": "Compose"}}, "train#random_transforms"),
        ({"task": "retinal-vessels", "train#gvf_target#steps": 5}, "train#gvf_target#steps"),
        ({"train#edge_attention#alpha": 3}, "train#edge_attention#alpha"),
        ({"tracking_uri": "runs"}, "tracking_uri"),
    ],
)
def test_override_without_effect_is_an_error(get_error_message, overlay, item_id):
    message = get_error_message("train", overlay)
    assert message.startswith(f"The override {item_id}=")
    assert "has no effect" in message


def test_own_items_are_accepted_if_referenced_or_copied(create_config_workflow):
    overlay = {
        "+imports": ["$import math"],
        "my_steps": "$math.floor(7.5)",
        "train#gvf_target#steps": "@my_steps",
        "my_transforms": [{"_target_": "RandFlipd", "keys": ["image", "label"]}],
        "train#random_transforms": "%my_transforms",
    }
    assert create_config_workflow("train", overlay).parser.get_parsed_content("train#gvf_target").steps == 7


def test_task_without_phantoms_requires_data(create_config_workflow):
    with pytest.raises(RuntimeError) as raised:
        create_config_workflow("train", task="optic-disc").run()
    assert "give --dataset_dir" in str(raised.value.__cause__)


@pytest.mark.parametrize(("name", "workflow_type"), [("train", "train"), ("inference", "infer")])
def test_config_has_monais_properties_without_data(create_config_workflow, name, workflow_type):
    assert create_config_workflow(name, task="optic-disc", workflow_type=workflow_type).check_properties() == []


@each_config
def test_monais_own_options_are_accepted_and_write_nothing(create_config_workflow, name, tmp_path):
    options = {"meta_file": str(CONFIGS / "metadata.json"), "run_id": "run", "bundle_root": str(tmp_path)}
    parser = create_config_workflow(name, tracking="mlflow", experiment_name="heads", **options).parser
    assert parser.get_parsed_content("experiment_name") == "heads"
    assert parser.get_parsed_content("tracking_uri").endswith(f"{tmp_path}/mlruns.db")
    assert not list(tmp_path.iterdir())


def test_tracking_handler_is_added_to_the_trainer(create_config_workflow, tmp_path):
    settings = {
        "handlers_id": {"trainer": {"id": "train#trainer", "handlers": "train#handlers"}},
        "configs": {"tag": "loss", "trainer": {"_target_": "StatsHandler", "tag_name": "@tag"}},
    }
    (tmp_path / "tracking.json").write_text(json.dumps(settings))
    workflow = create_config_workflow("train", tracking=str(tmp_path / "tracking.json"), tag="own", task="optic-disc")
    assert workflow.train_handlers[-1].tag_name == "own"
