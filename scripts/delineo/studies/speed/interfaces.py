"""Whole processes, from their start to their exit: the API, the command and the bundle."""

from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

from delineo.core.paths import CONFIGS
from delineo.evaluation.scoring import Row
from delineo.studies.common import Study
from delineo.studies.speed.inputs import write_cine_loop, write_images
from delineo.studies.speed.timing import ProcessCost, measure_python
from delineo.tasks import SHIPPED_TASKS

INTERFACES = ("API", "command", "bundle")
BUNDLE_IMAGE_COUNTS = (("fetal-head", 1000), ("retinal-vessels", 60))
"""Enough images that the variation of the bundle's start-up is small beside their time."""

_API_SCRIPT = """
import pathlib, sys, delineo
segmenter = delineo.Segmenter(sys.argv[1])
for path in pathlib.Path(sys.argv[2]).iterdir():
    for result in segmenter.frames(path):
        pass
"""


def list_bundle_arguments(
    config_path: Path, task: str, dataset_directory: Path, output_directory: object
) -> list[object]:
    options = "--task", task, "--dataset_dir", dataset_directory, "--output_dir", output_directory, "--device", "cpu"
    return ["-m", "monai.bundle", "run", "--config_file", config_path, *options]


def measure_segmentation(interface: str, task: str, directory: Path) -> ProcessCost:
    with TemporaryDirectory() as output_directory:
        if interface == "bundle":
            return measure_python(*list_bundle_arguments(CONFIGS / "inference.json", task, directory, output_directory))
        if interface == "API":
            return measure_python("-c", _API_SCRIPT, task, directory)
        return measure_python("-m", "delineo", "segment", task, directory, "--output", output_directory)


def _measure_scaling(study: Study, interface: str, task: str, count: int, megapixels: float | None = None) -> Row:
    """The cost of one image from a cold start, and of `count` images."""
    single, many = (
        measure_segmentation(interface, task, write_images(study, task, image_count, megapixels))
        for image_count in (1, count)
    )
    return {
        "task": task,
        "interface": interface,
        "images": f"{count} of {megapixels} MP" if megapixels else count,
        "one image, s": single.seconds,
        "each further image, ms": 1000 * (many.seconds - single.seconds) / (count - 1),
        "an image with start-up, ms": 1000 * many.seconds / count,
        "peak MiB": many.peak_mebibytes,
    }


def measure_bundle(study: Study, image_counts: Sequence[tuple[str, int]] = BUNDLE_IMAGE_COUNTS) -> list[Row]:
    """The bundle's time for an image against the command's, without and with the start-up."""
    rows = []
    for task, count in image_counts:
        command, bundle = (_measure_scaling(study, interface, task, count) for interface in ("command", "bundle"))
        columns = {"ratio": "each further image, ms", "ratio with start-up": "an image with start-up, ms"}
        rows += [command, bundle | {name: bundle[column] / command[column] for name, column in columns.items()}]
    return rows


def measure_fundus(study: Study, count: int = 8, sizes: Sequence[float] = (1.2, 12)) -> list[Row]:
    return [_measure_scaling(study, "command", "fundus", count, megapixels) for megapixels in sizes]


def measure_directories(study: Study) -> list[Row]:
    return [_measure_scaling(study, interface, task, 100) for task in SHIPPED_TASKS for interface in INTERFACES]


def measure_large_images(study: Study) -> list[Row]:
    return [_measure_scaling(study, "command", task, 10, 12) for task in SHIPPED_TASKS]


def measure_cine_loop(study: Study, frame_count: int = 200) -> list[Row]:
    directory = write_cine_loop(study, frame_count)
    costs = {interface: measure_segmentation(interface, "fetal-head", directory) for interface in INTERFACES}
    return [
        {"interface": interface, "a frame with start-up, ms": 1000 * seconds / frame_count, "peak MiB": mebibytes}
        for interface, (seconds, mebibytes) in costs.items()
    ]


def measure_evaluation(study: Study) -> list[Row]:
    rows = []
    for task in SHIPPED_TASKS:
        with TemporaryDirectory() as command_output, TemporaryDirectory() as bundle_output:
            command = measure_python("-m", "delineo", "evaluate", task, study.data, "--output", command_output)
            bundle = measure_python(*list_bundle_arguments(CONFIGS / "evaluate.json", task, study.data, bundle_output))
        image_count = len(study.find_cases(task, "test"))
        rows.append({"task": task, "images": image_count, "command, s": command.seconds, "bundle, s": bundle.seconds})
    return rows
