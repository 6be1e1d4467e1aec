"""Errors in training labels that show only when all files are compared."""

from collections import defaultdict
from collections.abc import Mapping

from delineo.training.cache import CachedCase
from delineo.training.settings import TrainingConfig

type CaseKey = tuple[str, str]
"""(data set, name)."""

_EQUIVALENT_VALUES = {"1", "255", "65535", "#ffffff"}
"""What different programs store for the foreground of one binary mask."""


def check_training_labels(
    cache: Mapping[CaseKey, CachedCase], foreground_values: Mapping[CaseKey, str | None], settings: TrainingConfig
) -> list[str]:
    """An error for each mapped class without any pixel, and one if a user's binary labels use different values."""
    errors = [
        f"`label_values` gives {settings.label_values[name]} for {name!r}, which no label holds"
        for index, name in enumerate(settings.recipe.classes)
        if settings.label_values and name in settings.label_values
        if not any(cached.full_view.labels[index].coverage.any() for cached in cache.values())
    ]
    names_by_value = defaultdict(list)
    for (source, name), value in foreground_values.items():
        if value and source == "own":
            names_by_value[value].append(name)
    if len(names_by_value) > 1 and not names_by_value.keys() <= _EQUIVALENT_VALUES:
        examples = ", ".join(f"{value} in {names[0]}" for value, names in sorted(names_by_value.items()))
        errors.append(f"the labels have the values {examples}: map them to classes with the setting `label_values`")
    return errors
