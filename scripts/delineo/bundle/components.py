"""Builds the components of `train.json` from a job's settings, and describes those that a run really uses."""

import json
from collections.abc import Callable, Iterable
from typing import Any

import ignite.distributed as idist
import msgspec
import torch
from msgspec.structs import replace
from torch import nn
from torch.optim import Optimizer
from torch.optim.lr_scheduler import LambdaLR, LRScheduler

from delineo.bundle.batches import BatchPreparer
from delineo.bundle.distributed import unwrap_network
from delineo.bundle.overrides import Overrides
from delineo.bundle.transforms import EdgeAttentiond, GVFTargetd
from delineo.core.config import ModelConfig
from delineo.core.errors import InputError
from delineo.models.architecture import instantiate_network
from delineo.networks.factory import get_network_arguments, get_network_class
from delineo.training.job import TrainingJob
from delineo.training.loss import RegionLoss
from delineo.training.optimiser import Muon, build_optimiser
from delineo.training.sampling import PatchDataset
from delineo.training.settings import TrainingConfig, convert_to_builtins

_OPTIMISER_NAMES = {Muon: "muon", torch.optim.AdamW: "adam", torch.optim.SGD: "sgd"}
_UNRECORDED_IDS = (
    "job",
    "epochs",
    "device",
    "workers",
    "val_interval",
    "train#handlers",
    "train#dataloader#num_workers",
)
"""These are recorded among the settings, or do not change the weights."""


def update_settings(settings: TrainingConfig, **values: Any) -> TrainingConfig:
    """`settings` with `values`, validated as those of a settings file are."""
    try:
        return msgspec.convert(convert_to_builtins(settings) | values, TrainingConfig, strict=False)
    except msgspec.ValidationError as error:
        raise InputError(f"The overrides {values} are not valid: {error}.") from None


def select_network_class(recipe: ModelConfig) -> Callable[..., nn.Module]:
    """The class of the recipe's network. A model with a `network_def` of its own is fine-tuned with that."""
    if recipe.network_def is None:
        return get_network_class(recipe)

    def instantiate_stored_network(**arguments: Any) -> nn.Module:
        if arguments != get_network_arguments(recipe):
            raise InputError(f"The initial model's network is {recipe.network_def}: override network_def as a whole.")
        return instantiate_network(recipe)

    return instantiate_stored_network


def initialise_network(job: TrainingJob, network: nn.Module, edge_attention: EdgeAttentiond | None) -> nn.Module:
    """Check the output shape of a new `network`, and load its initial weights.

    At inference the network computes the edge attention itself, so it and the transform get the same parameters.
    """
    recipe, patch = job.settings.recipe, job.settings.patch
    input_shape, expected_shape = (1, recipe.network.in_channels, *patch), (1, recipe.out_channels, *patch)
    requirement = (
        f"For the classes {recipe.classes}, network_def must map {input_shape} to {expected_shape}: "
        f"{len(recipe.field_channels)} fields of two channels, and then {len(recipe.logit_channels)} logits."
    )
    try:
        with torch.no_grad():
            output = network.eval()(next(network.parameters()).new_zeros(input_shape))
    except RuntimeError as error:
        raise InputError(f"{requirement} It raised: {error}") from None
    if (shape := tuple(output.shape) if torch.is_tensor(output) else type(output).__name__) != expected_shape:
        raise InputError(f"{requirement} It returned {shape}.")
    if edge_attention:
        is_default = edge_attention.parameters == EdgeAttentiond("image").parameters
        parameters: Any = network.edge_attention if is_default else edge_attention.parameters
        network.edge_attention = edge_attention.parameters = [float(value) for value in parameters]  # type: ignore[assignment]
    return job.initialise_network(network.train())


def select_optimizer_class(settings: TrainingConfig) -> Callable[..., Optimizer]:
    """The settings' optimiser, with the arguments that torch's own take."""

    def create_optimizer(params: Iterable[nn.Parameter], lr: float, weight_decay: float) -> Optimizer:
        overridden = update_settings(settings, learning_rate=lr, weight_decay=weight_decay)
        return build_optimiser(nn.ParameterList(params), overridden)

    return create_optimizer


def create_training_dataset(job: TrainingJob, settings: TrainingConfig, worker_count: int) -> PatchDataset:
    """This process's samples."""
    dataset = job.create_dataset(idist.get_rank(), idist.get_world_size(), settings)
    if worker_count:
        dataset.shared_epoch.share_memory_()
    return dataset


def _get_class_name(component: Any) -> str:
    return getattr(component, "__name__", type(component).__name__)


def describe_run(
    job: TrainingJob,
    settings: TrainingConfig,
    overrides: Overrides,
    network: nn.Module,
    loss: Any,
    optimizer: Optimizer,
    lr_scheduler: LRScheduler,
    prepare_batch: BatchPreparer,
) -> dict[str, Any]:
    """What `training.json` records, and what must be unchanged for a run to resume.

    A setting that an overridden component replaced holds that component's value, or the name of its class.
    """
    gvf_steps = next((step.steps for step in prepare_batch.steps if isinstance(step, GVFTargetd)), settings.gvf_steps)
    used_settings = convert_to_builtins(replace(settings, gvf_steps=gvf_steps)) | {
        "optimiser": _OPTIMISER_NAMES.get(type(optimizer), _get_class_name(optimizer)),
        "learning_rate": optimizer.defaults.get("lr"),
        "weight_decay": optimizer.defaults.get("weight_decay"),
        "schedule": settings.schedule if isinstance(lr_scheduler, LambdaLR) else _get_class_name(lr_scheduler),
        "region_loss": loss.terms if isinstance(loss, RegionLoss) else _get_class_name(loss),
        "dice_by_patch": isinstance(loss, RegionLoss) and loss.dice_by_patch,
    }
    components = {
        "network_def": unwrap_network(network),
        "loss": loss,
        "optimizer": optimizer,
        "lr_scheduler": lr_scheduler,
    }
    description = job.describe_run() | {
        "settings": used_settings,
        "components": {name: _get_class_name(component) for name, component in components.items()}
        | {"transforms": [_get_class_name(step) for step in prepare_batch.steps]},
        "overrides": overrides.select_changes(("train#trainer", "validate#key_metric"), _UNRECORDED_IDS),
    }
    return json.loads(json.dumps(description, default=_get_class_name))
