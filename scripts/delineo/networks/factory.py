"""Builds the network that a model config describes."""

from typing import Any

from torch import nn

from delineo.core.config import ModelConfig
from delineo.networks.befd_unet import BEFDUNet
from delineo.networks.gvf_net import CascadedGVFNet, GVFNet

_ARGUMENT_NAMES = ("in_channels", "widths", "encoder", "decoder", "batch_norm", "enhance", "denoise")


def get_network_class(config: ModelConfig) -> type[nn.Module]:
    return CascadedGVFNet if config.network.cascade else GVFNet if config.network.has_field else BEFDUNet


def get_network_arguments(config: ModelConfig) -> dict[str, Any]:
    """The keyword arguments of `get_network_class(config)`."""
    return {name: getattr(config.network, name) for name in _ARGUMENT_NAMES} | {"out_channels": config.out_channels}


def build_network(config: ModelConfig) -> nn.Module:
    """A network with randomly initialised weights."""
    return get_network_class(config)(**get_network_arguments(config))
