"""Installed copies work outside the checkout. pip needs its index here, for the build backend."""

import csv
import json
import os
import shutil
import subprocess
import sysconfig
import venv
import zipfile
from pathlib import Path

import pytest

import delineo
from delineo.core.paths import MODELS, ROOT
from delineo.models.store import load_model

pytestmark = pytest.mark.slow

TINY_SETTINGS = {
    "recipe": {"network": {"widths": [4, 8]}},
    "epochs": 1,
    "samples": 2,
    "batch_size": 2,
    "patch": [64, 64],
}


def run_command(*command, cwd):
    # Git's variables would point it at the checkout when a hook runs the tests.
    variables = {name: value for name, value in os.environ.items() if not name.startswith(("GIT_", "PYTHONPATH"))}
    process = subprocess.run(command, cwd=cwd, env=variables, capture_output=True, text=True)
    assert process.returncode == 0, process.stdout + process.stderr
    return process.stdout


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """A git repository of what the build reads from the working tree."""
    directory = tmp_path_factory.mktemp("repository")
    for name in ("configs", "models", "scripts"):
        shutil.copytree(ROOT / name, directory / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in (".gitignore", "LICENSE", "README.md", "pyproject.toml"):
        shutil.copy(ROOT / name, directory)
    git = ["git", "-c", "user.name=test", "-c", "user.email=", "-c", "commit.gpgsign=false"]
    for arguments in (["init"], ["add", "."], ["commit", "--no-verify", "-m", "Snapshot"]):
        run_command(*git, *arguments, cwd=directory)
    return directory


@pytest.fixture(scope="module")
def run_pip(tmp_path_factory):
    directory = tmp_path_factory.mktemp("pip")
    venv.create(directory, symlinks=True, with_pip=True)
    return lambda *arguments: run_command(
        directory / "bin/pip", "--disable-pip-version-check", *arguments, cwd=directory
    )


@pytest.fixture(scope="module")
def wheel_path(run_pip, repository, tmp_path_factory):
    directory = tmp_path_factory.mktemp("wheel")
    run_pip("wheel", "--no-deps", "--wheel-dir", directory, repository)
    return next(directory.iterdir())


@pytest.fixture(scope="module", params=["wheel", "git"])
def environment(request, run_pip, repository, tmp_path_factory):
    """An environment with its own Delineo, which imports the other packages from the current one."""
    directory = tmp_path_factory.mktemp("environment")
    venv.create(directory, symlinks=True)
    source = request.getfixturevalue("wheel_path") if request.param == "wheel" else f"git+{repository.as_uri()}"
    run_pip("--python", directory / "bin/python", "install", "--no-deps", source)
    # Python reads no .pth file in a directory that one names, so the checkout is not on the path.
    site_packages = Path(sysconfig.get_path("purelib", "venv", {"base": directory}))
    (site_packages / "dependencies.pth").write_text(sysconfig.get_path("purelib"))
    return directory


def test_the_wheel_holds_one_package_with_every_model(wheel_path):
    with zipfile.ZipFile(wheel_path) as archive:
        paths = [Path(name) for name in archive.namelist()]
    assert {path.parts[0] for path in paths} == {"delineo", f"delineo-{delineo.__version__}.dist-info"}
    assert {Path("delineo/_data", path.relative_to(ROOT)) for path in MODELS.glob("*/*")} <= set(paths)


def test_segment_uses_the_installed_model(environment, own_data, tmp_path):
    script = "from delineo.core.paths import MODELS; print(MODELS)"
    assert Path(run_command(environment / "bin/python", "-c", script, cwd=tmp_path).strip()).is_relative_to(environment)
    image_path, options = min((own_data / "images").iterdir()), ["--pixel-size", "0.2", "--output", "results"]
    run_command(environment / "bin/delineo", "segment", "fetal-head", image_path, *options, cwd=tmp_path)
    (row,) = csv.DictReader((tmp_path / "results/results.csv").read_text("utf-8-sig").splitlines())
    expected = delineo.segment("fetal-head", image_path, pixel_size=0.2).measurements.head_circumference_mm
    assert float(row["head_circumference_mm"]) == pytest.approx(expected, abs=0.01)
    assert image_path.name in (tmp_path / "results/report.html").read_text("utf-8")


@pytest.mark.parametrize("environment", ["wheel"], indirect=True)
def test_train_writes_a_model(environment, own_data, tmp_path):
    (tmp_path / "tiny.yaml").write_text(json.dumps(TINY_SETTINGS))
    options = ["--settings", "tiny.yaml", "--output", "model"]
    run_command(environment / "bin/delineo", "train", "fetal-head", own_data, *options, cwd=tmp_path)
    assert load_model("fetal-head", tmp_path / "model").config.network.widths == (4, 8)


@pytest.mark.parametrize("environment", ["wheel"], indirect=True)
def test_package_omits_the_models_of_other_tasks(environment, tmp_path):
    run_command(environment / "bin/delineo", "package", "retinal-vessels", "--output", ".", cwd=tmp_path)
    bundle = tmp_path / "delineo_retinal_vessels"
    assert (bundle / "LICENSE").read_bytes() == (ROOT / "LICENSE").read_bytes()
    assert [path.parent.name for path in bundle.rglob("recipe.json")] == ["retinal-vessels"]
