"""The errors that a user can act on. The command prints these without a traceback."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from difflib import get_close_matches

TRAIN_EXTRA_MODULES = ("huggingface_hub", "ignite", "monai", "onnx", "onnxscript", "scipy", "skimage", "torch")


class DelineoError(Exception):
    """A problem with the user's files or options. The message names the cause."""


class InputError(DelineoError, ValueError):
    """An image, label, table or option that cannot be used."""


class ModelError(DelineoError):
    """A model directory that is incomplete, damaged or meant for another task."""


def validate_choice(parameter: str, name: str, choices: Collection[str]) -> None:
    """Raise `InputError`, with the nearest valid name, unless `name` is one of `choices`."""
    if name not in choices:
        matches = get_close_matches(str(name), choices, n=1)
        hint = f"Did you mean {matches[0]!r}?" if matches else f"Choose from: {', '.join(sorted(choices))}."
        raise InputError(f"Unknown {parameter} {name!r}. {hint}")


@contextmanager
def require_train_extra(feature: str) -> Iterator[None]:
    """Turn a failed import of a package of the extra `train` into a `DelineoError` that names `feature`."""
    try:
        yield
    except ModuleNotFoundError as error:
        if (package := str(error.name).partition(".")[0]) not in TRAIN_EXTRA_MODULES:
            raise
        raise DelineoError(
            f"{feature} needs {package}, from the extra `train`. Install it with: pip install 'delineo[train]'"
        ) from None
