"""`delineo study gpu` on phantoms. Without a GPU, it compares ONNX Runtime with torch on the CPU."""

import pytest

from delineo.datasets.phantoms import create_phantom_cases
from delineo.studies import gpu
from delineo.studies.common import Study

pytestmark = pytest.mark.slow


class PhantomStudy(Study):
    def find_cases(self, task, split, sets=None):
        return create_phantom_cases(3)

    def load_or_train(self, name, task, settings, **options):
        return super().load_or_train(name, task, settings, cases=create_phantom_cases(4), **options)


@pytest.fixture
def study(tmp_path):
    (tmp_path / "HC18").mkdir()
    return PhantomStudy(tmp_path, tmp_path / "output", epochs=1)


def test_both_devices_and_the_handler_give_the_commands_scores(study):
    rows = {(row["work"], row["metric"]): row for row in gpu.compare_devices(study)}
    # The handler measures on the network's grid, whose pixels are 0.4 to 0.8 mm wide.
    for metric, tolerance in {"aol": 0.01, "dsc": 0.005, "hd_mm": 0.2, "df_mm": 0.3, "adf_mm": 0.3}.items():
        command, handler = rows["fetal-head", metric], rows["handler, torch.float32", metric]
        assert handler["CPU"] == pytest.approx(command["CPU"], abs=tolerance)
        assert max(command["largest difference"], handler["largest difference"]) < tolerance / 5


def test_rates_are_reported_with_the_device(study, capsys):
    gpu.run(study, ["rates"])
    assert "| Network in torch.float32, snakes and metrics |" in capsys.readouterr().out
    assert ("CPU (no GPU)" in (study.output / "gpu-rates.csv").read_text()) == (gpu.DEVICE != "cuda")


def test_longer_training_and_paper_presets_are_scored(study):
    shipped, longer = gpu.train_longer(study, {"samples": 2, "batch_size": 2})
    assert shipped["dsc"] != longer["dsc"] > 0.8
    recipe = {"network": {"widths": [4, 4]}, "preprocessing": {"grid": [32, 48]}}
    (row,) = gpu.train_paper_presets(study, {"recipe": recipe, "patch": [32, 48]})
    assert (row["model"], row["images"]) == ("paper", 3)
