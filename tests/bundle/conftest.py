import json
import shutil
import warnings

import pytest
from monai.bundle import create_workflow

from delineo.core.paths import CONFIGS


@pytest.fixture(scope="session")
def small_data(own_data, tmp_path_factory):
    """Four labelled phantoms of four patients, with pixel sizes."""
    directory = tmp_path_factory.mktemp("small")
    for name in ("images", "labels"):
        (directory / name).mkdir()
        for patient in range(4):
            shutil.copy(own_data / name / f"patient{patient}_0.png", directory / name)
    shutil.copy(own_data / "pixel_sizes.csv", directory)
    return directory


@pytest.fixture(scope="session")
def create_config_workflow(tmp_path_factory):
    """Initialises the workflow of a config, with an `overlay` file and options, as `monai.bundle run` does."""

    def create(name, overlay=None, **options):
        files = [str(CONFIGS / f"{name}.json")]
        if overlay:
            files.append(str(path := tmp_path_factory.mktemp("overlay") / "overlay.json"))
            path.write_text(json.dumps(overlay))
        options = {"bundle_root": str(tmp_path_factory.mktemp("root")), "device": "cpu"} | options
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "parsing config_file")
            return create_workflow(config_file=files, logging_file=False, **options)

    return create


@pytest.fixture(scope="session")
def create_training(create_config_workflow, small_data, tiny):
    """The workflow that trains a tiny network for two epochs of two steps."""

    def create(output_directory, overlay=None, **options):
        settings = tiny | {"epochs": 2, "samples": 8} | options.pop("settings", {})
        defaults = {"dataset_dir": str(small_data), "output_dir": str(output_directory), "write_graph": False}
        return create_config_workflow("train", overlay, settings=settings, **defaults | options)

    return create
