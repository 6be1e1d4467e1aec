"""Writes a network as `model.onnx`: standard ONNX whose external data are byte ranges of `weights.safetensors`."""

import copy
import logging
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import safetensors.numpy
import torch
from torch import nn

from delineo.core.errors import ModelError
from delineo.io.atomic import write_atomically
from delineo.models.architecture import PaddedNetwork, is_rebuildable, pad_to_stride
from delineo.models.onnx_session import (
    INPUT_NAME,
    OUTPUT_NAME,
    compute_layout_digest,
    create_session,
    create_session_options,
    describe_graph,
    run_session,
)
from delineo.models.store import GRAPH_FILE, WEIGHTS_FILE, Model, load_model, read_config, write_weights
from delineo.models.torch_backend import get_weights, load_network, load_weights
from delineo.models.weights import Weights, decode_weights, read_byte_ranges


def export_program(network: nn.Module, in_channels: int) -> torch.export.ExportedProgram:
    """`network` in evaluation mode, with a dynamic batch size, height and width."""
    dynamic_sizes = dict.fromkeys((0, 2, 3), torch.export.Dim.AUTO)
    example = torch.zeros(2, in_channels, 278, 342)
    return torch.export.export(network.eval(), (example,), dynamic_shapes=(dynamic_sizes,))


def convert_to_onnx(program: torch.export.ExportedProgram, *, optimize: bool) -> onnx.ModelProto:
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"):
        onnx_program = torch.onnx.export(
            program, input_names=[INPUT_NAME], output_names=[OUTPUT_NAME], optimize=optimize, verbose=False
        )
    assert onnx_program is not None
    model = onnx_program.model_proto
    # The exporter's metadata hold stack traces, with the paths of the machine that ran it.
    for item in (model.graph, *model.graph.node, *model.graph.input, *model.graph.output, *model.graph.initializer):
        del item.metadata_props[:]
    del model.graph.value_info[:]
    return model


def _remove_computed_biases(model: onnx.ModelProto) -> None:
    """Remove the zeros that the exporter computes for a missing bias, which prevent folding batch normalisation."""
    from onnxscript.optimizer import remove_unused_nodes

    expanded = {node.output[0] for node in model.graph.node if node.op_type == "Expand"}
    for node in model.graph.node:
        if node.op_type in ("Conv", "ConvTranspose") and len(node.input) == 3 and node.input[2] in expanded:
            del node.input[2]
    remove_unused_nodes(model)


def _refer_to_weights_file(model: onnx.ModelProto, weights_data: bytes, prefix: str) -> None:
    """Replace the values of the initializers named `prefix` + a weight's name with external data."""
    weights, byte_ranges = safetensors.numpy.load(weights_data), read_byte_ranges(weights_data)
    for tensor in model.graph.initializer:
        if (name := tensor.name.removeprefix(prefix)) not in weights:
            continue
        onnx.external_data_helper.set_external_data(tensor, WEIGHTS_FILE, *byte_ranges[name])
        tensor.ClearField("raw_data")
        if (stored_type := onnx.helper.np_dtype_to_tensor_dtype(weights[name].dtype)) != tensor.data_type:
            cast = onnx.helper.make_node("Cast", [f"{tensor.name}.stored"], [tensor.name], to=tensor.data_type)
            model.graph.node.insert(0, cast)
            tensor.name, tensor.data_type = cast.input[0], stored_type


@torch.no_grad()
def _validate_graph(graph: bytes, weights_data: bytes, network: nn.Module, in_channels: int) -> None:
    """Compare the outputs at another size than the export's example, to which tracing may have specialised."""
    images = torch.randn(1, in_channels, 96, 131, generator=torch.Generator().manual_seed(0))
    expected = network(images).numpy()
    output = run_session(create_session(graph, weights_data, create_session_options()), images.numpy())
    if output.shape != expected.shape or not np.allclose(output, expected, atol=0.01 * np.abs(expected).max()):
        raise ValueError(f"its output for an input of shape {tuple(images.shape)} differs from the network's")


def export_graph(network: nn.Module, in_channels: int, weights_data: bytes, description: Any) -> bytes:
    """The ONNX file of `network`, a CPU module whose weights are also in the safetensors `weights_data`."""
    try:
        model = convert_to_onnx(export_program(network, in_channels), optimize=False)
        _remove_computed_biases(model)
        _refer_to_weights_file(model, weights_data, "network." * isinstance(network, PaddedNetwork))
        onnx.helper.set_model_props(model, describe_graph(weights_data, description))
        graph = model.SerializeToString()
        _validate_graph(graph, weights_data, network, in_channels)
    except Exception as error:  # torch's and ONNX Runtime's errors share no narrower base class.
        raise ModelError(
            f"The network cannot be written as {GRAPH_FILE} for images of any size: {error}. "
            "Its weights are saved, and `--write_graph False` skips this step."
        ) from error
    return graph


def _copy_with_weights(network: nn.Module, weights: Weights) -> nn.Module:
    """A copy of `network` on the CPU that holds `weights`."""
    network = copy.deepcopy(network).to("cpu", memory_format=torch.contiguous_format)  # type: ignore[call-overload]
    load_weights(network, weights)
    return network


def _has_reusable_graph(parent: Model, model: Model) -> bool:
    """A class that is known only by name may have changed since `parent` was saved, so its graph is not reused."""
    parent_key, key = (
        (item.config.network, item.config.network_def, compute_layout_digest(item.files[WEIGHTS_FILE]))
        for item in (parent, model)
    )
    return GRAPH_FILE in parent.files and parent_key == key and is_rebuildable(model.config)


def write_graph(directory: Path, network: nn.Module | None = None, *, parent: Model | None = None) -> None:
    """Add `model.onnx` to the model that `save_model` wrote to `directory`.

    Args:
        network: gives the structure only, and is needed only if the recipe cannot rebuild it.
        parent: exporting takes seconds, so this model's graph is copied if its network is the same.
    """
    model = load_model(read_config(directory).task, directory)
    if parent and _has_reusable_graph(parent, model):
        graph = parent.files[GRAPH_FILE]
    else:
        in_channels = model.config.network.in_channels
        network = load_network(model) if network is None else _copy_with_weights(network, model.weights)
        padded = pad_to_stride(network, in_channels)
        graph = export_graph(padded, in_channels, model.files[WEIGHTS_FILE], model.config.network)
    write_atomically(directory / GRAPH_FILE, graph)


def save_auxiliary_network(directory: Path, network: nn.Module, *, in_channels: int, labels: list[str]) -> None:
    """Write a network that has no recipe, for `load_auxiliary_predictor`. `labels` name its outputs."""
    write_weights(directory, get_weights(network))
    weights_data = (directory / WEIGHTS_FILE).read_bytes()
    graph = export_graph(_copy_with_weights(network, decode_weights(weights_data)), in_channels, weights_data, labels)
    write_atomically(directory / GRAPH_FILE, graph)
