import json
import os
import subprocess
import sysconfig
import venv
from importlib.metadata import distribution
from pathlib import Path

import pytest
import torch
from packaging.requirements import Requirement

from delineo.cli import main
from delineo.core.config import ModelConfig, NetworkConfig, PreprocessingConfig
from delineo.models.store import load_model, save_model
from delineo.models.torch_backend import get_weights
from delineo.networks import build_network
from delineo.tasks import SHIPPED_TASKS


@pytest.fixture(scope="session")
def own_model(tmp_path_factory):
    """A user's own model of a task that also ships one."""
    directory, network_config = tmp_path_factory.mktemp("own"), NetworkConfig(widths=(4, 8), enhance=True, denoise=True)
    recipe = ModelConfig(
        task="retinal-vessels", network=network_config, preprocessing=PreprocessingConfig(grid=(64, 64))
    )
    save_model(directory, recipe, get_weights(build_network(recipe)))
    (directory / "training.json").write_text(json.dumps({"parent": None, "kept": {"epoch": 3, "f1_fov": 0.4321}}))
    return load_model("retinal-vessels", directory)


@pytest.fixture(scope="session")
def bundles(own_model, tmp_path_factory):
    """The directory of each shipped task's bundle, and of the own model's."""
    output = tmp_path_factory.mktemp("bundles")
    assert main(["package", "--output", str(output)]) == 0
    assert main(["package", "--output", str(output), "--model", str(own_model.directory)]) == 0
    directories = {task: output / f"delineo_{task.replace('-', '_')}" for task in SHIPPED_TASKS}
    return directories | {"own": output / f"delineo_retinal_vessels_{own_model.digest[:8]}"}


@pytest.fixture(params=[*SHIPPED_TASKS, "own"])
def packed_bundle(request, bundles, own_model):
    """Each bundle's directory, with the model that it was made from."""
    return bundles[request.param], own_model if request.param == "own" else load_model(request.param)


def link_packages(requirements, site):
    """Link these installed packages, and those that they require, into `site`."""
    pending, visited = [Requirement(line) for line in requirements], set()
    while pending:
        requirement = pending.pop()
        package = distribution(requirement.name)
        if (key := (package.name, frozenset(requirement.extras))) in visited:
            continue
        visited.add(key)
        for name in {file.parts[0] for file in package.files} - {"..", "__pycache__"}:
            if not (site / name).exists():
                (site / name).symlink_to(package.locate_file(name))
        for dependency in map(Requirement, package.requires or ()):
            if not dependency.marker or any(
                dependency.marker.evaluate({"extra": extra}) for extra in ("", *requirement.extras)
            ):
                pending.append(dependency)


@pytest.fixture(scope="session")
def working_directory(tmp_path_factory):
    return tmp_path_factory.mktemp("working_directory")


@pytest.fixture(scope="session")
def run_isolated_python(bundles, working_directory, tmp_path_factory):
    """Runs a Python, in another directory, that has only the packages which a bundle lists and cannot download."""
    environment_directory = tmp_path_factory.mktemp("environment")
    venv.create(environment_directory, symlinks=True)
    site = Path(sysconfig.get_path("purelib", "venv", {"base": environment_directory}))
    link_packages((bundles["own"] / "requirements.txt").read_text().split(), site)
    environment = os.environ | {
        "PYTHONPATH": "",
        "HF_HUB_OFFLINE": "1",
        "HF_HUB_CACHE": str(environment_directory / "empty"),
    }

    def run_python(*arguments):
        command = [environment_directory / "bin" / "python", *arguments]
        process = subprocess.run(command, cwd=working_directory, env=environment, capture_output=True, text=True)
        assert process.returncode == 0, process.stderr

    return run_python


@pytest.fixture(scope="session")
def user_results(run_isolated_python, bundles, working_directory, own_data):
    run_isolated_python(Path(__file__).with_name("use_bundles.py"), bundles["own"].parent, own_data)
    return torch.load(working_directory / "results.pt")
