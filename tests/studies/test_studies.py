"""The studies, on a few drawn images in the published layouts, with one step of training each."""

import csv

import numpy as np
import pytest
from PIL import Image

from delineo.cli import main
from delineo.studies import ablation, comparison


@pytest.fixture(scope="module")
def data_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("published")
    y, x = np.indices((64, 80))
    scan = np.select([y < 4, y < 8, y < 46, y < 52, y < 58], [20, 30, 160, 250, 90], 20)  # A retina over a choroid.
    for name, pattern in (("OCT-fluid", "visit0{}_00"), ("ICA", "nj_1{}_1")):
        for number in (1, 2, 3):
            label = np.hypot(x - 30 - 5 * number, y - 30) < 12
            for subdirectory, pixels in (("images", np.where(label, 40, scan).astype(np.uint8)), ("labels", label)):
                (directory / name / subdirectory).mkdir(parents=True, exist_ok=True)
                Image.fromarray(pixels).save(directory / name / subdirectory / f"{pattern.format(number)}.png")
    return directory


def run_study(data_directory, output, study, part):
    assert main(["study", study, str(data_directory), "--output", str(output), "--only", part, "--epochs", "1"]) == 0
    return list(csv.DictReader((output / f"{study}-{part}.csv").read_text().splitlines()))


@pytest.mark.slow
def test_the_comparison_scores_every_method(data_directory, tmp_path, monkeypatch):
    recipe = {"network": {"widths": [16, 16]}, "preprocessing": {"grid": [32, 48]}}
    monkeypatch.setattr(comparison, "SETTINGS", {"samples": 320, "batch_size": 4, "patch": [32, 48], "recipe": recipe})
    rows = run_study(data_directory, tmp_path, "comparison", "oct-fluid")
    scores = {row["method"].split(" (")[0]: float(row["dsc"]) for row in rows}
    assert len(scores) == 10
    assert min(scores[name] for name in ("GVF-Net, from its region", "classic GVF", "VFC", "unet-dice")) > 0.8


@pytest.mark.slow
def test_the_ablation_reports_each_variant_and_resumes(data_directory, tmp_path, monkeypatch):
    recipe = {"network": {"widths": [4, 4]}, "preprocessing": {"grid": [32, 32]}}
    monkeypatch.setitem(ablation.SETS, "ICA", ("coronary-vessels", {"samples": 8, "recipe": recipe}))
    rows = run_study(data_directory, tmp_path, "ablation", "ICA")
    assert [row["network"] for row in rows] == ["unet", "be-unet", "fd-unet", "befd-unet"]
    assert len(list(tmp_path.glob("models/*"))) == 12
    assert run_study(tmp_path / "not read again", tmp_path, "ablation", "ICA") == rows
