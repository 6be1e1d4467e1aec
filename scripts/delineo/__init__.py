"""Delineo outlines anatomy in 2D medical images and measures it. For research, not diagnosis."""

import os
from importlib import import_module
from typing import TYPE_CHECKING, Any

from delineo.core.errors import DelineoError, InputError, ModelError

if TYPE_CHECKING:
    from delineo.api import Result, Segmenter, segment

__all__ = ["DelineoError", "InputError", "ModelError", "Result", "Segmenter", "segment"]
__version__ = "0.2.0"

# ONNX Runtime reports usage to its maker unless this is set before it starts.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"


def __getattr__(name: str) -> Any:
    """Import the API on first use, so that `delineo --help` imports no heavy library."""
    if name in __all__:
        return getattr(import_module("delineo.api"), name)
    raise AttributeError(f"module 'delineo' has no attribute {name!r}")
