"""A bundle's metadata: `configs/metadata.json`, with the parts that depend on the model replaced."""

import json
from typing import Any

from delineo.core.config import ModelConfig
from delineo.core.paths import CONFIGS
from delineo.inference.pipeline import Pipeline
from delineo.models.architecture import PaddedNetwork, instantiate_network, pad_to_stride
from delineo.quality.modality import MODALITIES
from delineo.tasks import get_task

METADATA_FILE = "metadata.json"


def _describe_tensor(tensor_format: str, channels: list[str], side: str) -> dict[str, Any]:
    return {
        "type": "image",
        "format": tensor_format,
        "num_channels": len(channels),
        "spatial_shape": [side, side],
        "dtype": "float32",
        "value_range": [],
        "is_patch_data": False,
        "channel_def": {str(index): name for index, name in enumerate(channels)},
    }


def _describe_side(recipe: ModelConfig) -> str:
    """The sizes that the network accepts. A class that is not Delineo's needs multiples of its stride."""
    network = pad_to_stride(instantiate_network(recipe), recipe.network.in_channels)
    return f"{2 * network.stride}*n" if isinstance(network, PaddedNetwork) else "*"


def create_metadata(recipe: ModelConfig) -> dict[str, Any]:
    """The metadata of a model with this recipe. Its scores are in the model's card."""
    task, channel, side = get_task(recipe.task), recipe.preprocessing.channel, _describe_side(recipe)
    recipe = Pipeline(task, recipe).config  # This names the main class.
    inputs = [f"{name}, standardised" for name in (("red", "green", "blue") if channel == "rgb" else (channel,))]
    outputs = [f"{name}, force along {axis}" for name in recipe.field_channels for axis in "xy"]
    outputs += [f"{name}, logit" for name in reversed(recipe.logit_channels)]
    method = (
        "A network predicts a gradient vector flow field, in which a snake converges to the boundary."
        if recipe.network.has_field
        else "A network classifies each pixel."
    )
    return json.loads((CONFIGS / METADATA_FILE).read_bytes()) | {
        "name": f"Delineo {task.name}",
        "task": f"Outline and measure the {task.structure_name} in {MODALITIES.get(task.modality, 'a 2D image')}",
        "description": f"{method} The results are masks, measurements, and a status that marks images for review.",
        "label_classes": ", ".join(task.get_class_names(recipe)),
        "network_data_format": {
            "inputs": {"image": _describe_tensor("magnitude", inputs, side)},
            "outputs": {"pred": _describe_tensor("segmentation", outputs, side)},
        },
    }


def list_requirements(metadata: dict[str, Any]) -> list[str]:
    """The packages that the metadata lists, as exact pins."""
    base = {"monai": "monai_version", "torch": "pytorch_version", "numpy": "numpy_version"}
    versions = {name: metadata[key] for name, key in base.items()} | metadata["required_packages_version"]
    return [f"{name}=={version}" for name, version in versions.items()]
