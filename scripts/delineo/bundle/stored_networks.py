"""A stored model as the `network_def` of evaluation and inference, and the predictor that runs it."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any
from weakref import WeakSet

import msgspec
import numpy as np
import torch
from torch import nn

from delineo.core.config import ModelConfig
from delineo.core.errors import InputError
from delineo.inference.pipeline import Pipeline
from delineo.models.architecture import instantiate_network, is_rebuildable
from delineo.models.store import CONFIG_FILE, WEIGHTS_FILE, Model, read_config
from delineo.models.torch_backend import get_weights, load_weights, move_to_device, resolve_device
from delineo.models.weights import encode_weights

_DEFAULT_NETWORKS: WeakSet[nn.Module] = WeakSet()
"""The networks that were built from a model's recipe, and not by an override."""


def _create_default_network(config: ModelConfig) -> nn.Module:
    """A network that exists only as ONNX is represented by an empty module."""
    network = instantiate_network(config) if is_rebuildable(config) else nn.Module()
    _DEFAULT_NETWORKS.add(network)
    return network.eval()


def _pair_with_models(network: nn.Module, pipeline: Pipeline[Any]) -> list[tuple[nn.Module, Model]]:
    if not pipeline.task.components:
        return [(network, pipeline.models[0])]
    if not isinstance(network, nn.ModuleList):
        raise InputError(f"The network of {pipeline.task.name} cannot be overridden: give its models as --model_dir.")
    return list(zip(network, pipeline.models, strict=True))


def create_pipeline_network(pipeline: Pipeline[Any]) -> nn.Module:
    """The network of the pipeline's model with its weights, or a list of them for a composite task."""
    networks = [_create_default_network(model.config) for model in pipeline.models]
    return load_pipeline_weights(nn.ModuleList(networks) if pipeline.task.components else networks[0], pipeline, "cpu")


def create_recipe_network(recipe: Mapping[str, Any], model_dir: Path | str | None = None) -> nn.Module:
    """The network of `recipe`, or of the model in `model_dir`, without weights."""
    return _create_default_network(
        read_config(Path(str(model_dir))) if model_dir else msgspec.convert(recipe, ModelConfig)
    )


def load_pipeline_weights(network: nn.Module, pipeline: Pipeline[Any], device: torch.device | str) -> nn.Module:
    """`network` on `device`, with the weights of the pipeline's model."""
    for module, model in _pair_with_models(network, pipeline):
        if module not in _DEFAULT_NETWORKS or is_rebuildable(model.config):
            load_weights(module, model.weights)
    return move_to_device(network, resolve_device(device))


def is_stored_network(network: nn.Module, pipeline: Pipeline[Any]) -> bool:
    """Whether `network` is still the pipeline's model: neither its definition nor its weights were overridden."""
    return bool(pipeline.models) and all(
        module in _DEFAULT_NETWORKS
        and all(np.array_equal(array, model.weights[name]) for name, array in get_weights(module).items())
        for module, model in _pair_with_models(network, pipeline)
    )


def replace_pipeline_weights(pipeline: Pipeline[Any], network: nn.Module) -> None:
    """Make the pipeline's digest, which the results record, that of an overridden `network`."""
    if pipeline.task.components:
        raise InputError(f"The weights of {pipeline.task.name} cannot be overridden: give its models as --model_dir.")
    (model,) = pipeline.models
    files = {CONFIG_FILE: model.files[CONFIG_FILE], WEIGHTS_FILE: encode_weights(get_weights(network))}
    pipeline.models = (replace(model, files=files),)
