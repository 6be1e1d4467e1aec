import csv
import json
import subprocess
import sys

import pytest

from delineo import Segmenter
from delineo.cli import main
from delineo.datasets.phantoms import head_phantom


def read_scores(directory):
    return {row["image"]: row for row in csv.DictReader((directory / "scores.csv").read_text().splitlines())}


@pytest.fixture(scope="module")
def evaluated(own_data, tmp_path_factory):
    directory = tmp_path_factory.mktemp("scores")
    assert (
        main(["evaluate", "fetal-head", str(own_data), "--output", str(directory), "--patient-pattern", r"^\w+_"]) == 0
    )
    return directory


def test_it_writes_each_images_scores_their_summary_and_the_plots(evaluated, own_data):
    rows, summary = read_scores(evaluated), json.loads((evaluated / "summary.json").read_text())
    phantom = head_phantom(0)
    measured = Segmenter("fetal-head")(own_data / "images/patient0_0.png", pixel_size=phantom.frame.pixel_size)
    error = measured.measurements.head_circumference_mm - phantom.circumference_mm
    # The label is the drawn ellipse in whole pixels, which leaves a tenth of a millimetre open.
    assert float(rows["patient0_0.png"]["df_mm"]) == pytest.approx(error, abs=0.12)
    assert len({row["patient"] for row in rows.values()}) == 10
    for name in ("adf_mm", "region_adf_mm", "hd_mm", "aol"):
        statistics = summary["scores"]["all"][name]
        assert statistics["mean"] == pytest.approx(sum(float(row[name]) for row in rows.values()) / 20, rel=1e-4)
        assert statistics["ci_low"] < statistics["mean"] < statistics["ci_high"]
    assert summary["share_above_aol"]["0.7"] == 1
    assert {path.name for path in evaluated.glob("*.png")} == {"area.png", "bland-altman.png", "worst.png"}


@pytest.mark.slow
def test_the_bundle_gives_the_commands_numbers(evaluated, own_data, root, tmp_path):
    options = ["--config_file", "configs/evaluate.json", "--dataset_dir", own_data, "--output_dir", tmp_path]
    subprocess.run([sys.executable, "-m", "monai.bundle", "run", *options], cwd=root, check=True)
    bundle, command = read_scores(tmp_path), read_scores(evaluated)
    assert list(bundle) == list(command)
    for image, row in command.items():
        for name in ("dsc", "df_mm", "hd_mm"):
            assert float(bundle[image][name]) == pytest.approx(float(row[name]), abs=2e-3)


def test_earlier_scores_are_kept(evaluated, own_data, capsys):
    assert main(["evaluate", "fetal-head", str(own_data), "--output", str(evaluated)]) == 2
    assert "not empty" in capsys.readouterr().err
