import hashlib
import json
import os
import shutil
import tomllib
import zipfile
from pathlib import Path

import pytest
import yaml
from monai.bundle import verify_metadata
from packaging.requirements import Requirement

from delineo import __version__
from delineo.cli import main
from delineo.core.config import ModelConfig, NetworkConfig, PreprocessingConfig
from delineo.core.paths import ROOT
from delineo.models.store import load_model
from delineo.zoo.card import create_documents
from delineo.zoo.metadata import create_metadata, list_requirements

SCHEMA = Path(os.environ.get("MONAI_META_SCHEMA") or ROOT.parent / "shared/data/meta_schema_20240725.json")
pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore:No hash value")]

METADATA = json.loads((ROOT / "metadata.json").read_bytes())
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]


def assert_valid_metadata(path):
    metadata = json.loads(path.read_bytes())
    versions = {"version", "monai_version", "pytorch_version", "numpy_version", "required_packages_version"}
    assert {"schema", "task", "description", "authors", "copyright", *versions} <= metadata.keys()
    assert metadata["version"] in metadata["changelog"]
    for tensor in (
        metadata["network_data_format"]["inputs"]["image"],
        metadata["network_data_format"]["outputs"]["pred"],
    ):
        assert {"type", "format", "num_channels", "spatial_shape", "dtype", "value_range"} <= tensor.keys()
    if SCHEMA.exists():
        verify_metadata(str(path), SCHEMA)


def test_the_projects_metadata_is_valid_and_describes_the_default_task():
    assert_valid_metadata(ROOT / "metadata.json")
    assert create_metadata(load_model("fetal-head").config) == METADATA
    assert METADATA["version"] == __version__ == PROJECT["version"]


def test_metadata_names_each_output_channel():
    network, preprocessing = NetworkConfig(outputs="field+region"), PreprocessingConfig(grid=(32, 32))
    options = {"classes": ("cell", "nucleus", "dot"), "region_classes": ("dot",)}
    metadata = create_metadata(ModelConfig(task="objects", network=network, preprocessing=preprocessing, **options))
    fields = [f"{name}, force along {axis}" for name in ("cell", "nucleus") for axis in "xy"]
    channels = metadata["network_data_format"]["outputs"]["pred"]["channel_def"]
    assert list(channels.values()) == [*fields, "dot, logit", "nucleus, logit", "cell, logit"]
    assert metadata["label_classes"] == "cell, nucleus, dot"


def test_the_metadata_pins_every_dependency_at_its_locked_version():
    locked = tomllib.loads((ROOT / "uv.lock").read_text("utf-8"))["package"]
    assert set(list_requirements(METADATA)) <= {f"{package['name']}=={package['version']}" for package in locked}
    entries = {Requirement(line).name for line in list_requirements(METADATA)}
    assert {
        Requirement(line).name for line in PROJECT["dependencies"] + PROJECT["optional-dependencies"]["train"]
    } <= entries


def test_a_bundles_metadata_is_valid_and_names_its_model(packed_bundle):
    directory, model = packed_bundle
    assert_valid_metadata(directory / "configs/metadata.json")
    metadata = json.loads((directory / "configs/metadata.json").read_bytes())
    assert metadata["model_sha256"] == model.digest
    assert model.config.task in metadata["name"]


def test_the_zip_has_the_zoos_files_and_no_other_tasks_model(packed_bundle):
    directory, model = packed_bundle
    with zipfile.ZipFile(directory.with_name(f"{directory.name}_v{__version__}.zip")) as archive:
        names = {name.removeprefix(f"{directory.name}/") for name in archive.namelist()}
        weights = archive.read(f"{directory.name}/models/model.pt")
    configs = {
        f"configs/{prefix}{name}.json" for prefix in ("", "multi_gpu_") for name in ("train", "evaluate", "inference")
    }
    assert {*configs, "configs/metadata.json", "docs/README.md", "docs/data_license.txt", "LICENSE"} <= names
    assert {name.split("/")[1] for name in names if name.endswith(".safetensors")} == {
        model.config.task,
        "image-kind",
        "image-quality",
    }
    (entry,) = yaml.safe_load((directory / "large_files.yml").read_bytes())["large_files"]
    assert (entry["path"], entry["hash_val"]) == ("models/model.pt", hashlib.sha256(weights).hexdigest())


def test_an_own_models_card_has_its_own_figures(bundles, own_model):
    card = (bundles["own"] / "docs/README.md").read_text("utf-8")
    assert "| f1_fov | 0.4321 |" in card
    assert own_model.digest in card


def test_a_shipped_card_goes_only_with_the_shipped_model(own_model, tmp_path, monkeypatch):
    monkeypatch.setattr("delineo.zoo.card.MODELS", tmp_path)
    shipped_directory = shutil.copytree(own_model.directory, tmp_path / "retinal-vessels")
    (shipped_directory / "README.md").write_text("Our figures")
    (shipped_directory / "data_license.txt").write_text("Our terms")
    copied_directory = shutil.copytree(shipped_directory, tmp_path / "copied_directory")
    (copied_directory / "data_license.txt").write_text("Their terms")
    shipped = create_documents(load_model("retinal-vessels", shipped_directory), METADATA, is_shipped=True)
    assert shipped == {"README.md": b"Our figures", "data_license.txt": b"Our terms"}
    copied = create_documents(load_model("retinal-vessels", copied_directory), METADATA, is_shipped=False)
    assert b"Our figures" not in copied["README.md"]
    assert copied["data_license.txt"] == b"Their terms"


def test_an_existing_bundle_is_unchanged_and_nothing_is_written(tmp_path, capsys):
    (tmp_path / "delineo_retinal_vessels").mkdir()
    assert main(["package", "fetal-head", "retinal-vessels", "--output", str(tmp_path)]) == 2
    assert "delineo_retinal_vessels exists" in capsys.readouterr().err
    assert [path.name for path in tmp_path.rglob("*")] == ["delineo_retinal_vessels"]


@pytest.mark.parametrize(
    ("tasks", "part", "message"),
    [(["fetal-head"], "", "is for retinal-vessels, not fetal-head"), ([], "absent", "is not a usable model")],
)
def test_a_wrong_model_directory_is_refused(own_model, tmp_path, capsys, tasks, part, message):
    assert main(["package", *tasks, "--model", str(own_model.directory / part), "--output", str(tmp_path)]) == 2
    assert message in capsys.readouterr().err
