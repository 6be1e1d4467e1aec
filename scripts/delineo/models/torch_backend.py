"""A stored model as a torch network, on any device."""

from functools import partial
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from delineo.core.errors import InputError
from delineo.models.architecture import instantiate_network, pad_to_stride
from delineo.models.onnx_session import Predictor
from delineo.models.store import Model
from delineo.models.weights import Weights, validate_weights


def resolve_device(name: str | torch.device | None = None) -> torch.device:
    """The named device, checked to work; by default a GPU if there is one."""
    try:
        return torch.empty(0, device=name or ("cuda" if torch.cuda.is_available() else "cpu")).device
    except (RuntimeError, AssertionError) as error:
        raise InputError(f"The device {name!r} cannot be used: {str(error).splitlines()[0]}") from None


def get_weights(network: nn.Module) -> Weights:
    return {name: tensor.numpy(force=True) for name, tensor in network.state_dict().items()}


def load_weights(network: nn.Module, weights: Weights) -> None:
    validate_weights(weights, {name: tensor.shape for name, tensor in network.state_dict().items()})
    network.load_state_dict({name: torch.tensor(array) for name, array in weights.items()})


def load_network(model: Model) -> nn.Module:
    """The trained network, in evaluation mode. A class that is not Delineo's may need `pad_to_stride`."""
    network = instantiate_network(model.config)
    load_weights(network, model.weights)
    return network.eval()


def move_to_device(network: nn.Module, device: torch.device) -> nn.Module:
    """Move `network` to `device` in the channels-last memory format, in which convolutions are faster."""
    return network.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]


def run_network(network: Any, device: torch.device, images: NDArray[np.float32]) -> Tensor:
    with torch.no_grad():
        return network(torch.from_numpy(images).to(device, memory_format=torch.channels_last))


def create_torch_predictor(model: Model, device: torch.device) -> Predictor:
    network = pad_to_stride(load_network(model), model.config.network.in_channels)
    return partial(run_network, move_to_device(network, device), device)
