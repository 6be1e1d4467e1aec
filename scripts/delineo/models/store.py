"""A model directory.

| File | Content |
|---|---|
| `recipe.json` | The `ModelConfig` |
| `weights.safetensors` | The only copy of the weights |
| `model.onnx` | The network, whose external data are byte ranges of the weights file. Optional |
| `model.int8.onnx` | The calibrated int8 network, on the same weights. If present, it is the default on the CPU |

Format 1 has `graph.bin` in place of the ONNX files. It is migrated in memory, and its directory is never changed.
"""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import msgspec
import numpy as np
import safetensors.numpy

from delineo.core.config import MODEL_FORMAT, ModelConfig
from delineo.core.errors import ModelError
from delineo.core.paths import MODELS
from delineo.io.atomic import write_atomically
from delineo.models.weights import Weights, decode_weights, encode_weights

CONFIG_FILE, WEIGHTS_FILE = "recipe.json", "weights.safetensors"
GRAPH_FILE, INT8_GRAPH_FILE, FORMAT_1_GRAPH_FILE = "model.onnx", "model.int8.onnx", "graph.bin"
GRAPH_FILES = (GRAPH_FILE, INT8_GRAPH_FILE, FORMAT_1_GRAPH_FILE)
MODEL_FILES = (CONFIG_FILE, WEIGHTS_FILE, *GRAPH_FILES)
"""Every file that a model can consist of."""


@dataclass(frozen=True, eq=False)
class Model:
    directory: Path
    config: ModelConfig
    """In the current format, whatever the stored one."""
    files: Mapping[str, bytes]
    """The content of those `MODEL_FILES` that exist."""

    @cached_property
    def weights(self) -> Weights:
        return decode_weights(self.files[WEIGHTS_FILE])

    @cached_property
    def digest(self) -> str:
        """SHA-256 of the recipe, the weights and the ONNX files. Format 1's graph is not part of it."""
        names = (CONFIG_FILE, WEIGHTS_FILE, GRAPH_FILE, INT8_GRAPH_FILE)
        return hashlib.sha256(b"".join(self.files.get(name, b"") for name in names)).hexdigest()


def read_config(directory: Path) -> ModelConfig:
    """The recipe in `directory`, in the current format."""
    try:
        text = (directory / CONFIG_FILE).read_bytes()
        if (version := msgspec.json.decode(text, type=dict).get("format")) not in (1, MODEL_FORMAT):
            raise ModelError(
                f"The model in {directory} has format {version}; this Delineo reads formats 1 to {MODEL_FORMAT}."
            )
        return msgspec.json.decode(text, type=ModelConfig)
    except (OSError, msgspec.DecodeError) as error:
        raise ModelError(f"{directory} is not a usable model, which needs a valid {CONFIG_FILE}: {error}") from None


def read_files(directory: Path) -> dict[str, bytes]:
    """The content of the `MODEL_FILES` in `directory`. The weights must exist and be finite."""
    try:
        names = [name for name in MODEL_FILES if name == WEIGHTS_FILE or (directory / name).exists()]
        files = {name: (directory / name).read_bytes() for name in names}
        weights = safetensors.numpy.load(files[WEIGHTS_FILE])
    except (OSError, safetensors.SafetensorError) as error:
        raise ModelError(f"{directory} is not a usable model, which needs a valid {WEIGHTS_FILE}: {error}") from None
    for name, array in weights.items():
        if not np.isfinite(array).all():
            raise ModelError(f"The weights in {directory} are damaged: {name} is not finite.")
    return files


def load_model(task: str, directory: Path | str | None = None) -> Model:
    """Read the model in `directory`, or the one that ships for `task`. No stored code is run."""
    if not directory and not (MODELS / task).is_dir():
        raise ModelError(f"The task {task} has no shipped model of its own: name a model directory.")
    directory = Path(directory) if directory else MODELS / task
    config = read_config(directory)
    if config.task != task:
        raise ModelError(f"The model in {directory} is for {config.task}, not {task}.")
    return Model(directory, config, read_files(directory))


def write_weights(directory: Path, weights: Weights) -> None:
    """Replace the weights in `directory`, and delete the graphs that belonged to the previous ones."""
    for name in GRAPH_FILES:
        (directory / name).unlink(missing_ok=True)
    write_atomically(directory / WEIGHTS_FILE, encode_weights(weights))


def save_model(directory: Path, config: ModelConfig, weights: Weights) -> None:
    """Write the recipe and the weights. The model runs on torch until `write_graph` adds its ONNX file."""
    write_weights(directory, weights)
    write_atomically(directory / CONFIG_FILE, (json.dumps(msgspec.to_builtins(config), indent=4) + "\n").encode())
