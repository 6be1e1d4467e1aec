"""The Ignite handler that stores the best epoch of a training run as a model."""

import logging
from functools import partial
from pathlib import Path
from typing import Any

from ignite.engine import Engine, Events
from torch import nn

from delineo.bundle.distributed import unwrap_network
from delineo.bundle.history import TrainingHistory
from delineo.bundle.overrides import Overrides
from delineo.evaluation.scoring import score_cases
from delineo.models.architecture import is_rebuildable, record_architecture
from delineo.models.store import load_model, save_model
from delineo.models.torch_backend import get_weights
from delineo.training.job import TrainingJob

log = logging.getLogger("delineo")

CALIBRATION_IMAGE_COUNT = 32
MIN_INT8_VALIDATION_IMAGES = 20
"""With fewer, the standard error of a score is too large to reveal a loss from int8."""


class ModelSaver:
    """Saves `network`, whatever its class, after each epoch that is the best of `history`. List it after that.

    Args:
        write_graph: at the end, also write the ONNX file, with which the model runs without torch.
        quantise: then add the int8 graph, if no validation score moves by more than its standard error.
    """

    def __init__(
        self,
        job: TrainingJob,
        network: nn.Module,
        history: TrainingHistory,
        overrides: Overrides,
        output_dir: Path | str,
        *,
        write_graph: bool = True,
        quantise: bool = True,
    ) -> None:
        self.job, self.network, self.history = job, unwrap_network(network), history
        self.directory, self.quantise = Path(str(output_dir)), quantise
        definition: Any = overrides.get_definition("network_def")
        if isinstance(definition, dict) and hasattr(self.network, "edge_attention"):
            definition["edge_attention"] = self.network.edge_attention
        self.config = record_architecture(job.settings.recipe, self.network, definition)
        # Only its ONNX file defines a network that the recipe cannot rebuild.
        self.write_graph = write_graph or not is_rebuildable(self.config)

    def attach(self, engine: Engine) -> None:
        engine.add_event_handler(Events.EPOCH_COMPLETED, self._save_if_best)
        if self.write_graph:
            engine.add_event_handler(Events.COMPLETED, self._write_graphs)

    def _save_if_best(self, engine: Engine) -> None:
        if self.history.find_best_row()["epoch"] == engine.state.epoch:
            save_model(self.directory, self.config, get_weights(self.network))

    def _write_graphs(self) -> None:
        # These import ONNX and its exporter, which takes seconds.
        from delineo.models.graph import write_graph
        from delineo.models.quantisation import adopt_int8_if_accurate

        job, data = self.job, self.job.data
        write_graph(self.directory, self.network, parent=job.parent)
        if self.quantise and len(data.validation) >= MIN_INT8_VALIDATION_IMAGES:
            calibration_cases = data.training[:: max(len(data.training) // CALIBRATION_IMAGE_COUNT, 1)]
            score = partial(score_cases, job.pipeline, region_too=False)
            is_adopted, _ = adopt_int8_if_accurate(
                load_model(job.task.name, self.directory),
                run_calibration=partial(score, cases=calibration_cases),
                score_validation=partial(score, cases=data.validation),
            )
            log.info("On the CPU, the model runs in %s.", "int8" if is_adopted else "float32: int8 moved its scores")
