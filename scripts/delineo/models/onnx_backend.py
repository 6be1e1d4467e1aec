"""Runs a stored model: with ONNX Runtime on the CPU, which needs no torch, and with torch on other devices."""

import logging
from functools import partial
from typing import Literal, get_args

from delineo.core.errors import InputError, ModelError, require_train_extra, validate_choice
from delineo.models.onnx_session import Predictor, open_graph, run_session
from delineo.models.store import FORMAT_1_GRAPH_FILE, GRAPH_FILE, INT8_GRAPH_FILE, Model

log = logging.getLogger(__name__)

type Precision = Literal["float32", "int8"]


def resolve_precision(model: Model, device: str = "cpu", precision: str | None = None) -> Precision:
    """The precision in which `create_predictor` runs: by default int8 if the model has it and `device` is "cpu"."""
    has_int8 = device == "cpu" and INT8_GRAPH_FILE in model.files
    if precision is not None:
        validate_choice("precision", precision, get_args(Precision.__value__))
    if precision == "int8" and not has_int8:
        raise InputError(
            f"precision 'int8' needs device 'cpu' and a model with {INT8_GRAPH_FILE}; "
            f"got device {device!r} and the model in {model.directory}."
        )
    return "int8" if has_int8 and precision != "float32" else "float32"


def _create_onnx_predictor(model: Model, graph_name: str, threads: int) -> Predictor:
    session = open_graph(model.files, graph_name, description=model.config.network, threads=threads)
    channel_count, expected_count = session.get_outputs()[0].shape[1], model.config.out_channels
    if isinstance(channel_count, int) and channel_count != expected_count:
        raise ModelError(
            f"The network in {model.directory} has {channel_count} output channels, "
            f"and the recipe's classes {model.config.classes} need {expected_count}."
        )
    return partial(run_session, session)


def create_predictor(model: Model, device: str = "cpu", *, threads: int = 0, precision: str | None = None) -> Predictor:
    """The model's network as a function of arrays.

    Args:
        device: "cpu" uses ONNX Runtime if the model has a graph. Any other name, "cpu:0" too, uses torch.
        threads: ONNX Runtime's threads for one pass; 0 means one for each core.
        precision: "float32" or "int8". `resolve_precision` gives the default.
    """
    if resolve_precision(model, device, precision) == "int8":
        return _create_onnx_predictor(model, INT8_GRAPH_FILE, threads)
    graph_name = next((name for name in (GRAPH_FILE, FORMAT_1_GRAPH_FILE) if name in model.files), None)
    if graph_name and device == "cpu":
        return _create_onnx_predictor(model, graph_name, threads)

    with require_train_extra(f"The device {device!r}" if graph_name else f"A model without {GRAPH_FILE}"):
        from delineo.models import torch_backend
        from delineo.models.architecture import is_rebuildable

    torch_device = torch_backend.resolve_device(device)
    if graph_name and not is_rebuildable(model.config):
        log.warning("The network in %s exists only as ONNX, so it runs on the CPU, not on %s.", model.directory, device)
        return _create_onnx_predictor(model, graph_name, threads)
    return torch_backend.create_torch_predictor(model, torch_device)
