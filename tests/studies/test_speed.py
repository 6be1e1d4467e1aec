"""Each table of the speed study runs, on phantoms and at tiny sizes. No timing is compared with a limit."""

import math

import pytest
import torch

from delineo import DelineoError
from delineo.cli import main
from delineo.datasets.phantoms import head_phantom
from delineo.studies.common import Study
from delineo.studies.speed import inputs, interfaces, peers, review, stages, training
from delineo.studies.speed.timing import measure_python

pytestmark = pytest.mark.slow


@pytest.fixture
def study(tmp_path, monkeypatch):
    images = [head_phantom(seed).frame.pixels for seed in range(2)]
    monkeypatch.setattr(inputs, "load_test_images", lambda study, task, count: images[:count])
    return Study(tmp_path, tmp_path / "output")


def test_a_process_reports_its_own_peak_memory_and_its_failure():
    assert 200 <= measure_python("-c", "data = b'x' * 200 * 2**20").peak_mebibytes < 250
    with pytest.raises(DelineoError, match="ZeroDivisionError"):
        measure_python("-c", "1 / 0")


def test_inputs_are_repeated_and_enlarged(study):
    contents = [path.read_bytes() for path in sorted(inputs.write_images(study, "fetal-head", 5).iterdir())]
    assert [contents.index(content) for content in contents] == [0, 1, 0, 1, 0]
    (row,) = interfaces.measure_fundus(study, 2, [0.1])
    assert row["images"] == "2 of 0.1 MP"
    assert row["peak MiB"] > 50


def test_a_ratio_is_the_peers_time_over_ours(study):
    network_row = peers.compare_with_network(study, "fetal-head", 2, "identity", torch.nn.Identity(), (8, 8))
    for row in (network_row, peers.compare_snakes(2), peers.compare_gvf(2)):
        assert row["times faster"] == pytest.approx(row["peer, ms"] / row["ours, ms"])


def test_every_stage_is_timed(study):
    (row,) = stages.measure_stages(study, ["fetal-head"], 2)
    assert all(row[stage] > 0 for stage in stages.STAGES)


def test_the_review_server_lists_the_repeated_rows(study):
    (row,) = review.measure_review(study, 30, 2)
    assert row["rows"] == 30
    assert 0 < row["next image, median ms"] <= row["next image, longest ms"]


def test_the_bundle_is_compared_with_the_command(study):
    command, bundle = interfaces.measure_bundle(study, [("fetal-head", 2)])
    column = "an image with start-up, ms"
    assert bundle["ratio with start-up"] == pytest.approx(bundle[column] / command[column])


def test_a_training_step_is_timed(study):
    (row,) = training.measure_training(study, None, {"fetal-head": {"patch": [64, 64], "samples": 8, "epochs": 3}})
    assert 0 < row["a step, ms"] < math.inf


def test_a_baseline_is_only_for_the_speed_study(tmp_path, capsys):
    assert main(["study", "kinds", str(tmp_path), "--output", str(tmp_path), "--baseline", str(tmp_path)]) == 2
    assert "--baseline" in capsys.readouterr().err
