import pytest
from monai.bundle import ConfigWorkflow, run

from delineo.core.paths import CONFIGS
from delineo.runs.folder import segment_folder

CONFIG = str(CONFIGS / "inference.json")
pytestmark = pytest.mark.filterwarnings("ignore:parsing config_file")


def test_the_config_has_its_properties_without_data():
    workflow = ConfigWorkflow(CONFIG, workflow_type="infer", logging_file=False)
    workflow.initialize()
    assert workflow.check_properties() == []
    assert list(workflow.network_def.parameters())
    assert workflow.inferer.pipeline.task.name == "fetal-head"


@pytest.mark.parametrize("config", ["inference.json", "evaluate.json"])
@pytest.mark.parametrize(("device", "size"), [("cpu", 1), ("meta", 8)])
def test_only_an_accelerator_gets_batches(config, device, size):
    workflow = ConfigWorkflow(str(CONFIGS / config), workflow_type=None, logging_file=False, device=device)
    assert workflow.parser.get_parsed_content("batch_size") == size


@pytest.mark.slow
def test_the_bundle_writes_what_the_command_does(
    input_directory, output_directory, read_table, save_phantom, read_contents, tmp_path, predicted_indices
):
    save_phantom(input_directory / "loop.tif", 0, 1)
    (input_directory / "empty.png").touch()
    options = {
        "dataset_dir": str(input_directory),
        "output_dir": str(output_directory),
        "pixel_size": 0.3,
        "batch_size": 3,
    }
    with pytest.raises(SystemExit, match="1"):
        run("inference", config_file=CONFIG, logging_file=False, **options)
    segment_folder("fetal-head", input_directory, tmp_path / "command", pixel_size=0.3)
    assert read_contents(output_directory).keys() == read_contents(tmp_path / "command").keys()
    for bundle_row, command_row in zip(read_table(), read_table(directory=tmp_path / "command"), strict=True):
        assert [bundle_row[key] for key in ("image", "frame", "status")] == [
            command_row[key] for key in ("image", "frame", "status")
        ]
        assert float(bundle_row["head_circumference_mm"] or 0) == pytest.approx(
            float(command_row["head_circumference_mm"] or 0), 1e-3
        )
    (input_directory / "empty.png").unlink()
    predicted_indices.clear()
    run(config_file=CONFIG, logging_file=False, **options)
    assert (predicted_indices, len(read_table())) == ([], 4)
