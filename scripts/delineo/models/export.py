"""A model's network as self-contained ONNX and `torch.export` files that take images of any size."""

import logging
from pathlib import Path

import msgspec
import onnx
import torch

from delineo.io.atomic import create_atomic_path, write_atomically
from delineo.models.architecture import is_rebuildable, pad_to_stride
from delineo.models.graph import convert_to_onnx, export_program
from delineo.models.onnx_backend import create_predictor
from delineo.models.store import GRAPH_FILE, WEIGHTS_FILE, Model
from delineo.models.torch_backend import load_network

log = logging.getLogger(__name__)


def _embed_weights(model: Model) -> onnx.ModelProto:
    """The stored graph with its external data inlined."""
    create_predictor(model, precision="float32")  # Validates the graph against the recipe and the weights.
    graph = onnx.load_from_string(model.files[GRAPH_FILE])
    for tensor in filter(onnx.external_data_helper.uses_external_data, graph.graph.initializer):
        location = onnx.external_data_helper.ExternalDataInfo(tensor)
        tensor.raw_data = model.files[WEIGHTS_FILE][location.offset :][: location.length]
        tensor.ClearField("external_data")
        tensor.ClearField("data_location")
    return graph


def _write_onnx(graph: onnx.ModelProto, recipe: str, path: Path) -> Path:
    onnx.helper.set_model_props(graph, {"recipe": recipe})
    write_atomically(path, graph.SerializeToString())
    return path


def export_model(model: Model, output_directory: Path) -> list[Path]:
    """Write `<task>.onnx` and `<task>.pt2` in float32, each with the weights and the recipe, and return their paths.

    The second refuses a side so short that the deepest level is one pixel wide: 32 px or less, in the shipped models.
    It is omitted for a network that exists only as ONNX.
    """
    recipe = msgspec.json.encode(model.config).decode()
    onnx_path, program_path = (output_directory / f"{model.config.task}{suffix}" for suffix in (".onnx", ".pt2"))
    if GRAPH_FILE in model.files and not is_rebuildable(model.config):
        log.warning("The network in %s exists only as ONNX, so %s is not written.", model.directory, program_path.name)
        return [_write_onnx(_embed_weights(model), recipe, onnx_path)]
    in_channels = model.config.network.in_channels
    program = export_program(pad_to_stride(load_network(model), in_channels), in_channels)
    _write_onnx(convert_to_onnx(program, optimize=True), recipe, onnx_path)
    for node in program.graph.nodes:
        node.meta.pop("stack_trace", None)
    with create_atomic_path(program_path) as temporary_path, temporary_path.open("wb") as file:
        torch.export.save(program, file, extra_files={"recipe.json": recipe})
    return [onnx_path, program_path]
