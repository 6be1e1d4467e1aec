"""Validation and evaluation through the pipeline that `delineo evaluate` runs."""

import math
import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import ignite.distributed as idist
import numpy as np
import torch
from ignite.engine import Engine, Events
from monai.engines import IterationEvents
from torch import Tensor
from torch.utils.data import Dataset

from delineo.bundle.distributed import all_gather_objects, select_shard
from delineo.bundle.stored_networks import replace_pipeline_weights
from delineo.core.errors import InputError
from delineo.core.frame import Frame
from delineo.datasets.cases import Case, LoadedCase
from delineo.datasets.label_parsers import load_case
from delineo.evaluation.metrics import get_scored_mask, is_error_metric
from delineo.evaluation.report import Evaluation
from delineo.evaluation.scoring import Row, compute_means, score_batch, sort_rows
from delineo.inference.pipeline import Pipeline
from delineo.inference.prediction import Prediction

REPORTED_METRICS = ("aol", "dsc", "hd_mm", "df_mm", "adf_mm", "called_dry", "f1", "f1_fov", "auc_fov")
"""These are set in `engine.state.metrics`, with the key metric and each further class's Dice coefficient."""


class LabelledFrames(Dataset[LoadedCase]):
    """This process's shard of `cases`.

    MONAI skips an engine without data, and the other processes would then wait for it indefinitely. So a process with
    an empty shard repeats the first case, which `PipelineScores` counts once.
    """

    def __init__(self, cases: Sequence[Case], label_type: str) -> None:
        self.cases, self.label_type = select_shard(cases) or cases[:1], label_type

    def __len__(self) -> int:
        return len(self.cases)

    def __getitem__(self, index: int) -> LoadedCase:
        return load_case(self.cases[index], self.label_type)


def prepare_validation_batch(
    batch: Sequence[LoadedCase], device: torch.device, *_: Any
) -> tuple[list[Frame], None, tuple[()], dict[str, Any]]:
    """An evaluator's `prepare_batch`. The network receives no label."""
    return [loaded.reference.frame for loaded in batch], None, (), {"device": device}


class ValidationItem(dict[str, Any]):
    """One image of an evaluator's output, with its `prediction`, its `reference` and its `scores`.

    For MONAI's metrics, `pred` and `label` are the final masks (1, rows, columns), which are made on first use.
    """

    def __init__(self, pipeline: Pipeline[Any], **values: Any) -> None:
        super().__init__(values)
        self.pipeline = pipeline

    def __missing__(self, key: str) -> Tensor:
        if key not in ("pred", "label"):
            raise KeyError(key)
        (result,), reference = self.pipeline.postprocess_predictions([self["prediction"]]), self["reference"]
        self["pred"], self["label"] = (
            torch.from_numpy(mask[None].astype(np.float32))
            for mask in (get_scored_mask(result, reference), reference.mask)
        )
        return self[key]


def create_grid_batch(items: Sequence[Mapping[str, Any]]) -> dict[str, Tensor]:
    """The `output_transform` that gives `SnakeEvaluationHandler` the main class on the network's grid.

    Grids of different shapes are padded. An unknown pixel size is NaN, and an unlabelled image is left empty.
    """
    predictions: list[Prediction] = [item["prediction"] for item in items]
    shape = np.max([prediction.transform.shape for prediction in predictions], 0).tolist()
    fields = torch.as_tensor(predictions[0].field).new_zeros(len(items), 2, *shape)
    probabilities, labels = torch.zeros(2, len(items), 1, *shape)
    pixel_sizes = torch.full((len(items), 2), math.nan)
    for index, (prediction, reference) in enumerate((item["prediction"], item["reference"]) for item in items):
        if reference.has_background_label:
            transform = prediction.transform
            window: Any = index, slice(None), *map(slice, transform.shape)
            fields[window], probabilities[window] = map(torch.as_tensor, (prediction.field, prediction.probability))
            labels[window] = torch.from_numpy(transform.resample_to_grid(reference.mask * np.uint8(255))) / 255
            if size := reference.frame.pixel_size:
                pixel_sizes[index] = torch.from_numpy(transform.step * (size.x, size.y))
    pred = torch.cat([fields, probabilities.to(fields.device).logit()], 1)
    return {"pred": pred, "label": labels, "pixel_size": pixel_sizes}


class PipelineScores:
    """Segments and scores each batch of predictions as `delineo evaluate` does, for any task.

    It replaces the evaluator's output by a list of `ValidationItem`. After an epoch, `rows` holds each image's scores
    from all processes, and `engine.state.metrics` their means. It attaches as a handler, or as the metric `name`.
    """

    def __init__(self, pipeline: Pipeline[Any], *, region_too: bool = False) -> None:
        self.pipeline, self.region_too = pipeline, region_too
        self.rows: list[Row] = []
        self.required_names: list[str] = []

    def attach(self, engine: Engine, name: str | None = None) -> None:
        self.required_names += [name] if name else []
        if not engine.has_event_handler(self._score_batch):
            engine.add_event_handler(Events.EPOCH_STARTED, lambda: self.rows.clear())
            engine.add_event_handler(IterationEvents.MODEL_COMPLETED, self._score_batch)
            engine.add_event_handler(Events.EPOCH_COMPLETED, self._set_metrics)

    def _score_batch(self, engine: Any) -> None:
        predictions, batch = engine.state.output["pred"], engine.state.batch
        rows = score_batch(self.pipeline, predictions, batch, region_too=self.region_too)
        self.rows += rows
        engine.state.output = [
            ValidationItem(self.pipeline, prediction=prediction, reference=loaded.reference, scores=row)
            for prediction, loaded, row in zip(predictions, batch, rows, strict=True)
        ]

    def _set_metrics(self, engine: Engine) -> None:
        unique_rows = {(row["source"], row["image"]): row for rows in all_gather_objects(self.rows) for row in rows}
        self.rows = sort_rows(unique_rows.values())
        means = compute_means(self.rows)
        for name in self.required_names:
            if name not in means:
                raise InputError(
                    f"No validation image has the metric {name!r}, only {', '.join(means)}. "
                    "If every validation label is empty, change `seed`."
                )
        names = {*REPORTED_METRICS, *self.required_names, self.pipeline.task.key_metric}
        engine.state.metrics |= {name: mean for name, mean in means.items() if name in names or name.endswith("_dsc")}


def create_key_metric(name: str, scores: PipelineScores) -> dict[str, PipelineScores]:
    """An evaluator's `key_val_metric`: the mean of the column `name` of `delineo evaluate`."""
    return {name: scores}


def select_comparison(key_metric: Mapping[str, Any]) -> Callable[[float, float], bool]:
    """An evaluator's `metric_cmp_fn`: lower is better for a name that ends in `_px` or `_mm`."""
    return operator.lt if is_error_metric(next(iter(key_metric))) else operator.gt


class EvaluationWriter:
    """Writes and prints the results of an evaluation, from the rows of `scores`."""

    def __init__(self, job: Evaluation, scores: PipelineScores) -> None:
        self.job, self.scores = job, scores

    def attach(self, engine: Engine) -> None:
        if idist.get_rank() == 0:
            engine.add_event_handler(Events.COMPLETED, self._write_results)

    def _write_results(self, engine: Any) -> None:
        if not engine.inferer.uses_stored_model(engine.network):
            replace_pipeline_weights(self.job.pipeline, engine.network)
            self.job.model = self.job.pipeline.models[0]
        with engine.mode(engine.network):
            print(
                self.job.write_results(
                    self.scores.rows, engine.inferer.get_predictor(engine.network, engine.state.device)
                )
            )
        print(f"\nThe tables and plots are in {self.job.output}.")
