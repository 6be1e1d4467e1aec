"""The time of a training step. It uses only the bundle's documented options, so it also runs on another version."""

import csv
import json
from collections.abc import Mapping
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import Any

from PIL import Image

from delineo.core.paths import ROOT
from delineo.datasets.phantoms import head_phantom
from delineo.evaluation.scoring import Row
from delineo.io.atomic import create_atomic_path
from delineo.studies.common import Study
from delineo.studies.speed.inputs import DATASETS
from delineo.studies.speed.interfaces import list_bundle_arguments
from delineo.studies.speed.timing import measure_python

BATCH_SIZE, EPOCH_COUNT = 8, 4
TASK_SETTINGS = {
    "fetal-head": {"patch": [160, 192], "samples": 6 * BATCH_SIZE},
    "retinal-vessels": {"patch": [112, 112], "samples": 16 * BATCH_SIZE},
}


def _write_phantoms(study: Study, count: int = 20) -> Path:
    """A small labelled data set, since reading all of HC18 would take longer than the steps."""
    directory = study.output / "inputs" / "phantoms"
    for seed in range(count):
        phantom = head_phantom(seed)
        for name, pixels in (("images", phantom.frame.pixels), ("labels", phantom.mask)):
            with create_atomic_path(directory / name / f"{seed}.png") as temporary_path:
                Image.fromarray(pixels).save(temporary_path, compress_level=1)
    return directory


def _measure_step(task: str, data: Path, parent: Path, settings: Mapping[str, Any], checkout: Path | None) -> float:
    """Milliseconds a step. The first epoch warms up and the last one validates, so neither counts."""
    settings = {"batch_size": BATCH_SIZE, "epochs": EPOCH_COUNT, "validation_interval": EPOCH_COUNT, **settings}
    with TemporaryDirectory() as directory:
        settings_path, model_directory = Path(directory, "settings.yaml"), Path(directory, "model")
        settings_path.write_text(json.dumps(settings))
        measure_python(
            *list_bundle_arguments((checkout or ROOT) / "configs/train.json", task, data, model_directory),
            *("--settings", settings_path, "--from_model", parent, "--write_graph", False),
            checkout=checkout,
        )
        history = list(csv.DictReader((model_directory / "history.csv").read_text("utf-8-sig").splitlines()))
    return 1000 * median(float(row["seconds"]) for row in history[1:-1]) * BATCH_SIZE / settings["samples"]


def measure_training(
    study: Study, baseline: Path | None = None, task_settings: Mapping[str, Mapping[str, Any]] = TASK_SETTINGS
) -> list[Row]:
    """A step of fine-tuning a shipped model. With the checkout `baseline`, both versions fine-tune its models."""
    rows = []
    for task, settings in task_settings.items():
        data = _write_phantoms(study) if task == "fetal-head" else study.data / DATASETS[task]
        parent = (baseline or ROOT) / "models" / task
        row: Row = {"task": task, "a step, ms": _measure_step(task, data, parent, settings, None)}
        if baseline:
            milliseconds = _measure_step(task, data, parent, settings, baseline)
            row |= {"baseline, ms": milliseconds, "times faster": milliseconds / row["a step, ms"]}
        rows.append(row)
    return rows
