from collections import Counter

import pytest
import torch
from torch import nn

from delineo.core.config import ModelConfig, NetworkConfig, PreprocessingConfig
from delineo.networks import build_network
from delineo.networks.befd import FeatureDenoising
from delineo.tasks import TASKS, get_task
from delineo.training.settings import read_presets, resolve_training_config


def create_network(**options):
    preprocessing = PreprocessingConfig(grid=(32, 32))
    return build_network(
        ModelConfig(task="any", network=NetworkConfig(**options), preprocessing=preprocessing, start="circle")
    )


def load_preset(task, name):
    settings = resolve_training_config(get_task(task), [name])
    with torch.device("meta"):
        return settings, build_network(settings.recipe)


@pytest.mark.parametrize("size", [(1, 1), (33, 47), (64, 32)])
@pytest.mark.parametrize(
    ("options", "channels"),
    [
        ({"outputs": "field+region"}, 3),
        ({"outputs": "field", "decoder": "classic", "batch_norm": False}, 2),
        ({"encoder": "resnet18", "enhance": True, "denoise": True}, 1),
        ({"outputs": "field+region", "cascade": True}, 3),
    ],
)
def test_the_output_has_the_inputs_size(options, channels, size):
    network = create_network(widths=(4, 4, 8), **options).eval()
    assert network(torch.randn(2, 1, *size)).shape == (2, channels, *size)


def test_the_paper_preset_is_gvf_net_as_published():
    settings, network = load_preset("fetal-head", "paper")
    layers = Counter((type(module), getattr(module, "kernel_size", None)) for module in network.modules())
    assert layers[nn.Conv2d, (3, 3)] == 14
    assert layers[nn.MaxPool2d, 2] == layers[nn.ConvTranspose2d, (2, 2)] == 3
    assert layers[nn.Conv2d, (1, 1)] == 1
    assert network.head.out_channels == 2
    recipe = (settings.epochs, settings.batch_size, settings.learning_rate, settings.weight_decay, settings.optimiser)
    assert recipe == (66, 3, 0.02, 0.0005, "sgd")


def test_the_paper_preset_is_befd_unet_as_published():
    settings, network = load_preset("retinal-vessels", "paper")
    assert sum(isinstance(module, FeatureDenoising) for module in network.modules()) == 3
    assert sum(parameter.numel() for parameter in network.parameters()) == pytest.approx(31.1e6, rel=0.01)
    assert (settings.epochs * settings.samples / settings.batch_size, settings.batch_size) == (30_000, 8)


@pytest.mark.parametrize("task", [name for name in TASKS if not get_task(name).components])
def test_every_preset_builds(task):
    for name in read_presets(task):
        settings, network = load_preset(task, name)
        image = torch.zeros(2, settings.recipe.network.in_channels, *settings.patch, device="meta")
        assert network(image).shape[2:] == settings.patch


def test_a_cascade_trains_only_its_second_networks_statistics():
    network = create_network(widths=(4, 4), outputs="field", cascade=True).train()
    assert network.second.training
    assert not network.first.training
