"""Static int8 quantisation of a stored model: calibration, the test for adopting it, and saving."""

import hashlib
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import onnx
from numpy.typing import NDArray

from delineo.core.errors import InputError, ModelError
from delineo.io.atomic import write_atomically
from delineo.models.int8_builder import ActivationStatistics
from delineo.models.int8_graph import convert_to_int8
from delineo.models.onnx_backend import create_predictor
from delineo.models.onnx_session import INPUT_NAME, Predictor, create_session, create_session_options
from delineo.models.store import GRAPH_FILE, INT8_GRAPH_FILE, WEIGHTS_FILE, Model

type Rows = Sequence[Mapping[str, Any]]


def _collect_statistics(
    graph: onnx.ModelProto, weights_data: bytes, names: Sequence[str], batches: Iterable[NDArray[np.float32]]
) -> dict[str, ActivationStatistics]:
    """The statistics of the activations `names`. A range spans the extreme values, since clipping costs accuracy."""
    probe = onnx.ModelProto()
    probe.CopyFrom(graph)
    del probe.graph.output[:]
    probe.graph.output.extend(onnx.ValueInfoProto(name=name) for name in names)
    session = create_session(probe.SerializeToString(), weights_data, create_session_options())
    samples = defaultdict(list)
    for image in (image for batch in batches for image in batch):
        for name, activation in zip(names, session.run(names, {INPUT_NAME: image[None]}), strict=True):
            channel_means = activation.mean((0, 2, 3)) if activation.ndim == 4 else 0
            samples[name].append((activation.min(), activation.max(), channel_means, activation.ndim))
    if not samples:
        raise InputError("Calibration needs at least one image, and batches is empty.")
    statistics = {}
    for name in names:
        lows, highs, means, ranks = zip(*samples[name], strict=True)
        statistics[name] = ActivationStatistics(float(min(lows)), float(max(highs)), np.mean(means, 0), ranks[0])
    return statistics


def quantise_model(model: Model, batches: Iterable[NDArray[np.float32]]) -> Model:
    """`model` with an int8 graph, in memory only.

    `batches` are network inputs (batch, channels, rows, columns) of training images, as inference prepares them.
    A few dozen images of every source suffice.
    """
    if GRAPH_FILE not in model.files:
        raise ModelError(f"Quantisation needs {GRAPH_FILE}, which the model in {model.directory} does not have.")
    graph, weights_data = onnx.load_from_string(model.files[GRAPH_FILE]), model.files[WEIGHTS_FILE]
    # The graph of a padded network prefixes the names of its weights.
    weights = {prefix + name: array for prefix in ("", "network.") for name, array in model.weights.items()}
    requested: dict[str, ActivationStatistics] = defaultdict(ActivationStatistics)
    convert_to_int8(graph, weights, requested)  # A dry run, which lists the activations to calibrate.
    converted = convert_to_int8(graph, weights, _collect_statistics(graph, weights_data, list(requested), batches))
    converted.metadata_props.add(key="weights_sha256", value=hashlib.sha256(weights_data).hexdigest())
    return replace(model, files={**model.files, INT8_GRAPH_FILE: converted.SerializeToString()})


class ScoreShift(NamedTuple):
    """A metric's mean over the validation images in each precision, and the standard error of the float32 mean."""

    metric: str
    float32: float
    int8: float
    standard_error: float

    @property
    def is_within_noise(self) -> bool:
        return abs(self.int8 - self.float32) <= self.standard_error


def compare_scores(float32_rows: Rows, int8_rows: Rows) -> list[ScoreShift]:
    """The shift of each column that holds floats. An image without a value is left out of that precision's mean."""
    shifts = []
    for metric in dict.fromkeys(
        name for row in float32_rows for name, value in row.items() if isinstance(value, float)
    ):
        before, after = (
            [row[metric] for row in rows if row.get(metric) is not None and np.isfinite(row[metric])]
            for rows in (float32_rows, int8_rows)
        )
        if before:
            standard_error = float(np.std(before, ddof=1) / len(before) ** 0.5) if len(before) > 1 else 0.0
            int8_mean = float(np.mean(after)) if after else np.nan
            shifts.append(ScoreShift(metric, float(np.mean(before)), int8_mean, standard_error))
    return shifts


def record_inputs(predictor: Predictor, run_inference: Callable[[Predictor], Any]) -> list[NDArray[np.float32]]:
    """The batches that `run_inference` passes to `predictor`."""
    batches = []

    def record_and_predict(images: NDArray[np.float32]) -> Any:
        batches.append(images.copy())
        return predictor(images)

    run_inference(record_and_predict)
    return batches


def save_int8_graph(model: Model) -> None:
    """Adopt the result of `quantise_model`: int8 becomes the default on the CPU for `model.directory`."""
    write_atomically(model.directory / INT8_GRAPH_FILE, model.files[INT8_GRAPH_FILE])


def adopt_int8_if_accurate(
    model: Model, *, run_calibration: Callable[[Predictor], Any], score_validation: Callable[[Predictor], Rows]
) -> tuple[bool, list[ScoreShift]]:
    """Calibrate `model`, and save its int8 graph if no score moves by more than its standard error.

    Args:
        run_calibration: runs the pipeline with a predictor on training images.
        score_validation: returns a predictor's scores, as a row for each validation image.

    Returns:
        Whether int8 was adopted, and the shift of each score.
    """
    float32_predictor = create_predictor(model, precision="float32")
    quantised = quantise_model(model, record_inputs(float32_predictor, run_calibration))
    shifts = compare_scores(score_validation(float32_predictor), score_validation(create_predictor(quantised)))
    is_adopted = bool(shifts) and all(shift.is_within_noise for shift in shifts)
    if is_adopted:
        save_int8_graph(quantised)
    else:
        (model.directory / INT8_GRAPH_FILE).unlink(missing_ok=True)
    return is_adopted, shifts
