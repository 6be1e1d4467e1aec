"""Records the class of a trained network in `ModelConfig.network_def`, and rebuilds it from an allow-list.

`network_def` is None for the network that `ModelConfig.network` describes; `{"_target_": class, **arguments}`, as
in a MONAI config, for another class of `ALLOWED_MODULES`; and `{"class": name}` for a network that only its ONNX
file defines. No module that a recipe names is ever imported.
"""

import copy
import inspect
import json
import re
from collections.abc import Mapping
from importlib import import_module
from typing import Any

import torch
from msgspec.structs import replace
from torch import Tensor, nn
from torch.nn import functional

from delineo.core.config import ModelConfig
from delineo.core.errors import ModelError
from delineo.networks import CascadedGVFNet, build_network
from delineo.networks.unet import UNet

ALLOWED_MODULES = (
    "delineo.networks",
    "delineo.networks.befd",
    "monai.networks.nets",
    "monai.networks.blocks",
    "torch.nn",
)
_IGNORED_ARGUMENTS = re.compile(r"^_|pretrain|download|url|path|^weights$")
"""MONAI's special keys, and the arguments with which a constructor would read a file or an address."""
_PROBE_SIDE = 384


def _find_allowed_class(target: str) -> type[nn.Module]:
    """The class with the last name of `target` in an allowed module of the same package. A bare name is MONAI's."""
    package = target.partition(".")[0] if "." in target else "monai"
    for module_name in ALLOWED_MODULES:
        if module_name.startswith(f"{package}."):
            candidate = vars(import_module(module_name)).get(target.rpartition(".")[2])
            if isinstance(candidate, type) and issubclass(candidate, nn.Module):
                return candidate
    raise ModelError(f"network_def names {target!r}, which is not a network class of {', '.join(ALLOWED_MODULES)}.")


def _instantiate_definition(value: Any) -> Any:
    if not isinstance(value, Mapping) or "_target_" not in value:
        return value
    network_class = _find_allowed_class(str(value["_target_"]))
    arguments = {
        key: _instantiate_definition(item) for key, item in value.items() if not _IGNORED_ARGUMENTS.search(key)
    }
    if "pretrained" in inspect.signature(network_class).parameters:
        arguments["pretrained"] = False
    try:
        return network_class(**arguments)
    except Exception as error:  # Each class validates its arguments in its own way.
        raise ModelError(f"network_def {dict(value)} cannot be built: {error}") from None


def is_rebuildable(config: ModelConfig) -> bool:
    """Whether the recipe defines a torch network, and not only the name of its class."""
    return config.network_def is None or "_target_" in config.network_def


def instantiate_network(config: ModelConfig) -> nn.Module:
    """The recipe's network, whatever its class, with randomly initialised weights."""
    if config.network_def is None:
        return build_network(config)
    if not is_rebuildable(config):
        raise ModelError(
            f"The network {config.network_def.get('class')} exists only as ONNX, since its recipe cannot rebuild it "
            f"from {', '.join(ALLOWED_MODULES)}. To run it on torch or fine-tune it, give the bundle its network_def."
        )
    return _instantiate_definition(config.network_def)


@torch.no_grad()
def _run_probe(network: nn.Module, images: Tensor) -> Tensor:
    requirement = f"The network {type(network).__name__} must map images of any size to one tensor of that size"
    try:
        output = network(images)
    except (RuntimeError, ValueError) as error:
        raise ModelError(f"{requirement}, and fails on the shape {tuple(images.shape)}: {error}") from None
    if not isinstance(output, Tensor) or output.shape[2:] != images.shape[2:]:
        description = tuple(output.shape) if isinstance(output, Tensor) else type(output).__name__
        raise ModelError(f"{requirement}; got {description} for the shape {tuple(images.shape)}.")
    return output


def _is_rebuilt_by(config: ModelConfig, network: nn.Module) -> bool:
    try:
        rebuilt = instantiate_network(config).eval()
        rebuilt.load_state_dict(network.state_dict())
    except (ModelError, RuntimeError):
        return False
    images = torch.randn(1, config.network.in_channels, 128, 128)
    return type(rebuilt) is type(network) and torch.allclose(
        _run_probe(rebuilt, images), _run_probe(network, images), rtol=1e-3, atol=1e-4
    )


def record_architecture(config: ModelConfig, network: nn.Module, definition: Any = None) -> ModelConfig:
    """`config` with the `network_def` of `network`.

    `definition` is the MONAI config that built `network`, with its references resolved. It is recorded only if it
    rebuilds a network with the same output. `network` and the random number generator are not changed.
    """
    network = copy.deepcopy(network).cpu().eval()
    candidates = (None, config.network_def, json.loads(json.dumps(definition, default=repr)))
    with torch.random.fork_rng(devices=[]):
        for index, candidate in enumerate(candidates):
            if (candidate or not index) and _is_rebuilt_by(recorded := replace(config, network_def=candidate), network):
                return recorded
    return replace(config, network_def={"class": f"{type(network).__module__}.{type(network).__qualname__}"})


class PaddedNetwork(nn.Module):
    """Pads the input's sides to a multiple of `stride` by replication, and crops the output to the input's size."""

    def __init__(self, network: nn.Module, stride: int) -> None:
        super().__init__()
        self.network, self.stride = network, stride

    def _compute_padding(self, side: int) -> Any:
        """To at least two strides, since instance normalisation needs more than one pixel in the deepest level."""
        return torch.sym_max((side + self.stride - 1) // self.stride, 2) * self.stride - side

    def forward(self, image: Tensor) -> Tensor:
        rows, columns = self._compute_padding(image.shape[2]), self._compute_padding(image.shape[3])
        output = self.network(functional.pad(image, [0, columns, 0, rows], mode="replicate"))
        return functional.pad(output, [0, -columns, 0, -rows])


def _measure_total_stride(network: nn.Module, in_channels: int) -> int:
    """The ratio of the input's side to that of the smallest feature map, global pooling aside."""
    sides, probe = {_PROBE_SIDE}, copy.deepcopy(network).cpu().eval()
    for module in probe.modules():
        module.register_forward_hook(
            lambda _, __, output: sides.add(output.shape[2]) if getattr(output, "ndim", 0) == 4 else None
        )
    _run_probe(probe, torch.zeros(1, in_channels, _PROBE_SIDE, _PROBE_SIDE))
    return max(stride for stride in (2**power for power in range(8)) if _PROBE_SIDE // stride in sides)


def pad_to_stride(network: nn.Module, in_channels: int) -> nn.Module:
    """A module that shares the weights of `network` and takes any image size. Delineo's networks already do."""
    if isinstance(network, UNet | CascadedGVFNet | PaddedNetwork):
        return network
    return PaddedNetwork(network, _measure_total_stride(network, in_channels)).train(network.training)
