"""Which classes a training run learns, and how a trained network's weights carry over to them."""

from collections.abc import Sequence

from msgspec.structs import replace

from delineo.core.config import LabelValues, ModelConfig
from delineo.core.errors import InputError
from delineo.datasets.cases import Case
from delineo.models.weights import Weights

UNNAMED_CLASSES = ("object",)
"""The classes of a model that has one, whose name the task supplies."""


def select_classes(
    config: ModelConfig,
    cases: Sequence[Case],
    *,
    label_values: LabelValues | None,
    inherited: Sequence[str] | None,
    is_open: bool,
) -> ModelConfig:
    """Keep the further classes of `config` that the cases label or that are `inherited` from the initial model.

    With `is_open`, the data may also add classes, and `label_values` names the main one.
    """
    main, *known = config.classes
    labelled = list(dict.fromkeys(name for case in cases for name in case.class_names))
    mapped_main = next(iter(label_values or [main]))
    if is_open:
        main, known = mapped_main, list(dict.fromkeys([*known, *labelled]))
    elif mapped_main != main:
        raise InputError(f"`label_values` must begin with the main class {main!r}, but begins with {mapped_main!r}.")
    if unknown := [name for name in labelled if name not in known or name == main]:
        raise InputError(f"The data has the further classes {unknown}, but {config.task} has only {known}.")
    further = [name for name in known if name in (*labelled, *(inherited or ())) and config.network.has_region]
    try:
        return replace(
            config,
            classes=(main, *further) if further or is_open else UNNAMED_CLASSES,
            region_classes=tuple(name for name in config.region_classes if name in further),
            label_values=label_values,
        )
    except ValueError as error:
        raise InputError(f"The data's classes are not valid: {error}.") from None


def map_class_names(source: ModelConfig, target: ModelConfig) -> dict[str, str]:
    """For each class of `target` that `source` has too, its name there. The main classes always correspond."""
    return {name: name for name in target.classes[1:] if name in source.classes[1:]} | {
        target.classes[0]: source.classes[0]
    }


def transfer_weights(weights: Weights, source: ModelConfig, target: ModelConfig) -> Weights:
    """The `weights` of `source`, with an output layer for `target`.

    A new class starts as a copy of the main one, from which it learns in far fewer steps than from random weights.
    """
    if source.network_def or source.network.outputs != target.network.outputs:
        return weights
    source_names, channels = dict.fromkeys(target.classes, source.classes[0]) | map_class_names(source, target), []
    for name in target.field_channels:
        field = source.field_channels.get(source_names[name], slice(0, 2))
        channels += [field.start, field.start + 1]
    channels += [source.logit_channels[source_names[name]] for name in reversed(target.logit_channels)]
    # With a pixel shuffle, each output channel has several consecutive rows.
    return {
        key: array.reshape(source.out_channels, -1)[channels].reshape(-1, *array.shape[1:])
        if key in ("head.weight", "head.bias")
        else array
        for key, array in weights.items()
    }
