"""Runs the training config from Python."""

import logging
import warnings
from pathlib import Path
from typing import Any

from monai.bundle import ConfigWorkflow

from delineo.core.errors import DelineoError
from delineo.core.paths import CONFIGS
from delineo.models.torch_backend import resolve_device
from delineo.training.job import TrainingJob


def run_training(job: TrainingJob, output: Path, *, device: str | None = None, graph: bool = True) -> None:
    """Run `configs/train.json` for a job.

    The job and the path are passed as objects, because MONAI would run text that starts with `$` as code.
    """
    values: dict[str, Any] = {"job": job, "output_dir": output, "write_graph": graph}
    if device:
        values["device"] = resolve_device(device)
    logging.getLogger(ConfigWorkflow.__module__).setLevel(logging.ERROR)  # It warns of `logging_file=False`.
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "parsing config_file")  # It warns against untrusted configs.
        workflow = ConfigWorkflow(str(CONFIGS / "train.json"), logging_file=False, workflow_type="train", **values)
    try:
        workflow.initialize()
        workflow.run()
    except RuntimeError as error:
        # MONAI wraps every exception of a config's item.
        cause: BaseException | None = error
        while cause and not isinstance(cause, DelineoError | OSError):
            cause = cause.__cause__
        raise cause or error from None
