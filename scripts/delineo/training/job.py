"""One training run: its settings, its checked data, and its initial network."""

import hashlib
import logging
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import torch
from msgspec.structs import replace
from torch import nn
from tqdm import tqdm

from delineo.core.errors import InputError, validate_choice
from delineo.core.settings_file import read_settings
from delineo.datasets.cases import Case
from delineo.datasets.catalogue import find_cases
from delineo.datasets.label_parsers import load_case
from delineo.datasets.paired import raise_if_errors
from delineo.datasets.phantoms import create_phantom_cases
from delineo.datasets.splits import split_cases
from delineo.inference.pipeline import Pipeline
from delineo.models.onnx_backend import create_predictor
from delineo.models.store import load_model
from delineo.models.torch_backend import get_weights, load_weights
from delineo.networks import CascadedGVFNet
from delineo.networks.resnet import load_pretrained_weights
from delineo.tasks import get_task
from delineo.training.cache import EMPTY_PLANE, CachedCase, cache_case
from delineo.training.classes import map_class_names, select_classes, transfer_weights
from delineo.training.label_checks import check_training_labels
from delineo.training.planning import plan_settings
from delineo.training.sampling import PatchDataset
from delineo.training.self_training import create_model_labeller
from delineo.training.settings import TrainingConfig, convert_to_builtins, resolve_training_config

log = logging.getLogger("delineo")

PHANTOM_COUNT = 200
ADDED_PHANTOM_SEED = 100_000
"""The demo and the tests use lower seeds, so no model has been trained on their phantoms."""
PHANTOM_SETTINGS = {"epochs": 20}
FINE_TUNING = {"epochs": 10, "samples": 200, "learning_rate": 0.001, "validation_interval": 1, "pretrained": False}
_RESET_KEYS = ("format", "calibration", "label_values")
"""The keys of a model's config that fine-tuning does not inherit."""


class DatasetSplit(NamedTuple):
    training: list[Case]
    cached: list[CachedCase]
    """One for each training case."""
    validation: list[Case]
    digest: str
    """SHA-256 of the cached images and labels."""


class TrainingJob:
    """Files are listed when `settings` is first used, and read when `data` is.

    Args:
        preset: one or more presets, separated by commas.
        settings: a YAML file or a mapping.
        from_model: a model directory, or "shipped", to fine-tune.
        cases: replaces `dataset_dir`, for callers that pair their own files.
    """

    def __init__(
        self,
        task: str,
        dataset_dir: Path | str | None = None,
        *,
        preset: str | Sequence[str] | None = None,
        settings: Path | str | Mapping[str, Any] | None = None,
        epochs: int | None = None,
        from_model: Path | str | None = None,
        cases: Sequence[Case] | None = None,
    ) -> None:
        self.task = get_task(task)
        if components := [component.name for component in self.task.components]:
            raise InputError(f"{task} has no model of its own: train {' and '.join(components)}.")
        self.directory, self._supplied_cases = Path(str(dataset_dir)) if dataset_dir else None, cases
        self.on_phantoms = self.directory is None and cases is None
        self.parent = load_model(task, None if from_model == "shipped" else from_model) if from_model else None
        self._presets = preset.split(",") if isinstance(preset, str) else preset or ()
        self._overrides = [
            PHANTOM_SETTINGS if self.on_phantoms else {},
            self._get_fine_tuning_settings(),
            read_settings(Path(settings)) if isinstance(settings, Path | str) else settings or {},
            {} if epochs is None else {"epochs": epochs},
        ]
        self._requested = resolve_training_config(self.task, self._presets, *self._overrides)

    @property
    def _is_generic(self) -> bool:
        """Whether the task takes its classes and its scale from the data."""
        return not self.task.datasets

    def _get_fine_tuning_settings(self) -> dict[str, Any]:
        if not self.parent:
            return {}
        reset_keys = _RESET_KEYS + (() if self._is_generic else ("classes", "region_classes"))
        recipe = {key: value for key, value in msgspec.to_builtins(self.parent.config).items() if key not in reset_keys}
        return {**FINE_TUNING, "recipe": recipe}

    @cached_property
    def _listing(self) -> tuple[list[Case], list[str]]:
        """The cases outside the test split, and an error for each file that is not paired."""
        requested, cases, errors = self._requested, self._supplied_cases or [], list[str]()
        if self.directory:
            options: dict[str, Any] = {key: getattr(requested, key) for key in ("patient_pattern", "label_values")}
            cases, errors = find_cases(self.directory, requested.sets or self.task.datasets, **options)
        elif self.on_phantoms and self.task.has_phantoms:
            cases = create_phantom_cases(PHANTOM_COUNT)
        return [case for case in cases if case.part != "test"], errors

    @cached_property
    def settings(self) -> TrainingConfig:
        """The requested settings, with the classes that the data and the initial model have."""
        settings, cases = self._requested, self._listing[0]
        if self._is_generic:
            defaults = plan_settings(self.task, cases)
            settings = resolve_training_config(self.task, self._presets, *self._overrides, defaults=defaults)
        inherited = self.parent.config.classes if self.parent else None
        recipe = select_classes(
            settings.recipe, cases, label_values=settings.label_values, inherited=inherited, is_open=self._is_generic
        )
        return replace(settings, recipe=recipe)

    @cached_property
    def pipeline(self) -> Pipeline[Any]:
        return Pipeline(self.task, replace(self.settings.recipe, check_kind=False))

    def _create_labeller(self) -> Callable[[Case, CachedCase], CachedCase]:
        """Labels what is unknown with the initial model, which also keeps its unlabelled classes from drifting."""
        config, recipe, parent = self.settings.self_training, self.settings.recipe, self.parent
        if not (config and parent and parent.config.network.has_region):
            return lambda _, cached: cached
        channels = {
            recipe.classes.index(name): parent.config.logit_channels[parent_name]
            for name, parent_name in map_class_names(parent.config, recipe).items()
            if name in (config.classes or recipe.classes)
        }
        predictor = create_predictor(parent, "cuda" if torch.cuda.is_available() else "cpu")
        add_labels = create_model_labeller(predictor, channels, config.threshold)
        return lambda case, cached: (
            add_labels(cached) if case.allows_model_labels and case.source in (config.sets or [case.source]) else cached
        )

    def _warn_or_refuse_without_data(self) -> None:
        if self.on_phantoms and not self.task.has_phantoms:
            raise InputError(f"Training for {self.task.name} needs data: give --dataset_dir.")
        if self.on_phantoms:
            log.warning(
                "No --dataset_dir was given, so this trains on generated ultrasound PHANTOMS. "
                "Its scores say nothing about real scans, and the model is not fit to measure them."
            )

    @cached_property
    def data(self) -> DatasetSplit:
        """Reads every image and label outside the test split, and names all unusable ones in one `InputError`."""
        self._warn_or_refuse_without_data()
        settings, (cases, errors) = self.settings, self._listing
        cache, foreground_values, errors, digest = {}, {}, list(errors), hashlib.sha256()
        for case in tqdm(cases, "Checking the data", unit="image", leave=False, disable=None):
            try:
                labelled = load_case(case, self.task.label_type).reference
            except InputError as error:
                errors.append(str(error))
                continue
            cached = cache_case(labelled, self.task, settings.recipe, with_hard_negative=settings.decoy_share > 0)
            cache[case.source, case.name], foreground_values[case.source, case.name] = cached, labelled.foreground_value
            planes = (cached.full_view.pixels, *(label.coverage for label in cached.full_view.labels))
            digest.update(case.name.encode(errors="replace") + b"".join(plane.tobytes() for plane in planes))
        raise_if_errors(errors or check_training_labels(cache, foreground_values, settings))
        if not {"training", "validation"} <= {case.part for case in cases}:
            cases = split_cases(cases, fraction=settings.validation_share, seed=settings.seed)
        training = [case for case in cases if case.part == "training" or settings.learn_validation]
        for case in create_phantom_cases(settings.phantoms, first_seed=ADDED_PHANTOM_SEED):
            cache[case.source, case.name] = cache_case(case.load(), self.task, settings.recipe)
            training.append(case)
        validation = [case for case in cases if case.part == "validation"]
        log.info("Training %s on %d images, and validating on %d.", self.task.name, len(training), len(validation))
        add_model_labels = self._create_labeller()
        cached_cases = [add_model_labels(case, cache[case.source, case.name]) for case in training]
        if all(cached.full_view.labels[0].unknown.any() for cached in cached_cases):
            log.warning("No label states the background of the main class, so unlabelled pixels count as background.")
            cached_cases = [_assume_background(cached) for cached in cached_cases]
        return DatasetSplit(training, cached_cases, validation, digest.hexdigest())

    def create_dataset(
        self, rank: int = 0, world_size: int = 1, settings: TrainingConfig | None = None
    ) -> PatchDataset:
        return PatchDataset(
            self.data.training, self.data.cached, settings or self.settings, rank=rank, world_size=world_size
        )

    def initialise_network(self, network: nn.Module) -> nn.Module:
        """Load the initial model's or the pretrained weights into a newly built network."""
        settings, parent = self.settings, self.parent
        if settings.xavier:
            for kernel in (parameter for parameter in network.parameters() if parameter.ndim == 4):
                nn.init.xavier_uniform_(kernel)
        if isinstance(network, CascadedGVFNet):
            if not parent:
                raise InputError("A cascade refines a trained model's field: name that model with --from.")
            load_weights(network if parent.config.network.cascade else network.first, parent.weights)
            network.first.requires_grad_(False)
        elif parent:
            # Feature denoising starts as nearly the identity, so it can be added to a trained network.
            denoising = {key: array for key, array in get_weights(network).items() if ".denoise." in key}
            load_weights(network, denoising | dict(transfer_weights(parent.weights, parent.config, settings.recipe)))
        elif settings.pretrained:
            load_pretrained_weights(network.get_submodule("encoder"))  # type: ignore[arg-type]
        for name in settings.freeze:
            validate_choice("submodule to freeze", name, dict(network.named_modules()))
            network.get_submodule(name).requires_grad_(False)
        return network

    def describe_run(self) -> dict[str, Any]:
        """The values that must be unchanged for a run to resume."""
        return {
            "settings": convert_to_builtins(self.settings),
            "data": self.data.digest,
            "phantoms": self.on_phantoms,
            "parent": self.parent and self.parent.digest,
        }


def _assume_background(cached: CachedCase) -> CachedCase:
    return CachedCase._make(
        image and image._replace(labels=(image.labels[0]._replace(unknown=EMPTY_PLANE), *image.labels[1:]))
        for image in cached
    )
