"""The registry of tasks, each defined in one module, and the one way to load a task's pipeline."""

from __future__ import annotations

from importlib import import_module
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

from delineo.core.errors import InputError, ModelError, validate_choice

if TYPE_CHECKING:
    from delineo.core.config import InitialContour
    from delineo.inference.pipeline import Pipeline
    from delineo.inference.task import Task

SHIPPED_TASKS = ("fetal-head", "retinal-vessels", "coronary-vessels", "optic-disc", "oct-fluid")
"""The tasks that have a model of their own in `models/`."""
TASKS = (*SHIPPED_TASKS, "fundus", "objects", "vessels")


def get_task(name: str) -> Task[Any]:
    """The task that the module of this name defines as `TASK`."""
    validate_choice("task", name, TASKS)
    return import_module(f"{__name__}.{name.replace('-', '_')}").TASK


def get_presets_path(name: str) -> Path:
    """The YAML file of a task's training presets. `compact` is the default; the others state how they differ."""
    return Path(__file__).with_name("presets") / f"{name}.yaml"


def load_pipeline(
    name: str, model: str | PathLike[str] | None = None, *, start: InitialContour | None = None
) -> Pipeline[Any]:
    """The pipeline of task `name`, with the model in the directory `model` or the shipped one.

    For a composite task, `model` holds a subdirectory named after each component whose shipped model it replaces.
    `start` overrides the snakes' initial contour.
    """
    # Imported here, so that listing the tasks does not load NumPy and OpenCV.
    from delineo.inference.composite import CompositePipeline, CompositeTask
    from delineo.inference.pipeline import Pipeline
    from delineo.models.store import load_model

    task = get_task(name)
    if task.components:
        names = [component.name for component in task.components]
        directories = {key: Path(model, key) for key in names if model and Path(model, key).is_dir()}
        if model and not directories:
            raise ModelError(f"The model for {name} must be a directory that holds {' or '.join(names)}, got {model}.")
        components = [
            load_pipeline(part.name, directories.get(part.name), start=start if part.has_contours else None)
            for part in task.components
        ]
        return CompositePipeline(cast(CompositeTask[Any], task), components)
    if not (model or task.has_shipped_model):
        raise InputError(f"The task {name} has no shipped model: run `delineo train {name} DATA`, and give --model.")
    loaded_model = load_model(name, Path(model) if model else None)
    return Pipeline(task, loaded_model.config.with_initial_contour(start), [loaded_model])
