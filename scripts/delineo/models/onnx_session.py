"""ONNX Runtime sessions for stored graphs. The weights are passed from memory, so a graph can read no file."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

import msgspec
import numpy as np
import safetensors.numpy
from numpy.typing import NDArray

from delineo.core.errors import ModelError
from delineo.models.store import FORMAT_1_GRAPH_FILE, INT8_GRAPH_FILE, WEIGHTS_FILE
from delineo.models.weights import decode_weights, read_byte_ranges, validate_weights

if TYPE_CHECKING:
    from onnxruntime import InferenceSession, SessionOptions

type Predictor = Callable[[NDArray[np.float32]], Any]
"""Runs a network on (batch, channels, rows, columns), and returns an array or a tensor."""

INPUT_NAME, OUTPUT_NAME = "image", "pred"


def describe_graph(weights_data: bytes, description: Any) -> dict[str, str]:
    """The metadata that tie a graph to the layout of its weights file and to a `description` of its network."""
    shapes = {name: array.shape for name, array in sorted(safetensors.numpy.load(weights_data).items())}
    return {
        "network": msgspec.json.encode(description).decode(),
        "shapes": msgspec.json.encode(shapes).decode(),
        "layout_sha256": compute_layout_digest(weights_data),
    }


def compute_layout_digest(weights_data: bytes) -> str:
    return hashlib.sha256(json.dumps(read_byte_ranges(weights_data), sort_keys=True).encode()).hexdigest()


def create_session_options(threads: int = 0) -> SessionOptions:
    """`threads` share each pass; 0 means one for each core."""
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = threads, 4
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    return options


def create_session(graph: bytes, weights_data: bytes | None, options: SessionOptions) -> InferenceSession:
    """A CPU session for `graph`, whose external data are `weights_data` unless `options` hold them."""
    import onnxruntime

    if weights_data is not None:
        options.add_external_initializers_from_files_in_memory([WEIGHTS_FILE], [weights_data], [len(weights_data)])
    return onnxruntime.InferenceSession(graph, options, providers=["CPUExecutionProvider"], enable_fallback=False)


def _validate_description(stored: Any, expected: Any) -> None:
    if msgspec.convert(stored, type(expected)) != expected:
        raise ValueError(f"its network is {stored}, and the recipe's is {msgspec.to_builtins(expected)}")


def _open_graph(graph: bytes, weights_data: bytes, description: Any, options: SessionOptions) -> InferenceSession:
    session = create_session(graph, weights_data, options)
    metadata = session.get_modelmeta().custom_metadata_map
    _validate_description(json.loads(metadata["network"]), description)
    if metadata["layout_sha256"] != compute_layout_digest(weights_data):
        validate_weights(decode_weights(weights_data), json.loads(metadata["shapes"]))
        raise ValueError(f"it refers to other byte ranges than those of {WEIGHTS_FILE}")
    return session


def _open_int8_graph(graph: bytes, weights_data: bytes, description: Any, options: SessionOptions) -> InferenceSession:
    session = _open_graph(graph, weights_data, description, options)
    if session.get_modelmeta().custom_metadata_map["weights_sha256"] != hashlib.sha256(weights_data).hexdigest():
        raise ValueError(f"it was calibrated for other values than those of {WEIGHTS_FILE}")
    return session


def _open_format_1_graph(
    graph: bytes, weights_data: bytes, description: Any, options: SessionOptions
) -> InferenceSession:
    """Format 1 stores one line of JSON, and then ONNX whose float32 initializers are supplied by name."""
    from onnxruntime import OrtValue

    header, _, body = graph.partition(b"\n")
    metadata, weights = json.loads(header), decode_weights(weights_data)
    _validate_description(metadata["network"], description)
    validate_weights(weights, metadata["shapes"])
    values = [OrtValue.ortvalue_from_numpy(weights[name]) for name in metadata["outside"]]
    options.add_external_initializers(metadata["outside"], values)
    return create_session(body, None, options)


def open_graph(files: Mapping[str, bytes], name: str, *, description: Any, threads: int = 0) -> InferenceSession:
    """A session for the graph `files[name]`, checked against the weights and the expected `description`."""
    opener = {FORMAT_1_GRAPH_FILE: _open_format_1_graph, INT8_GRAPH_FILE: _open_int8_graph}.get(name, _open_graph)
    try:
        return opener(files[name], files[WEIGHTS_FILE], description, create_session_options(threads))
    except ModelError:
        raise
    except Exception as error:  # ONNX Runtime's errors share no narrower base class.
        raise ModelError(
            f"The model's {name} is damaged, or does not fit its recipe and {WEIGHTS_FILE}: {error}. "
            "The model can run without that file."
        ) from None


def run_session(session: InferenceSession, images: NDArray[np.float32]) -> NDArray[np.float32]:
    return session.run([OUTPUT_NAME], {INPUT_NAME: images})[0]
