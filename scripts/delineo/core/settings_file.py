"""Reads YAML files of settings."""

from pathlib import Path
from typing import Any

import yaml

from delineo.core.errors import InputError


def read_settings(path: Path) -> dict[str, Any]:
    try:
        settings = yaml.safe_load(path.read_bytes()) or {}
    except (OSError, yaml.YAMLError) as error:
        raise InputError(f"The settings file cannot be read: {error}") from None
    if not isinstance(settings, dict):
        raise InputError(f"{path} must hold `name: value` lines, but holds a {type(settings).__name__}.")
    return settings
