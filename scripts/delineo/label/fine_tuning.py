"""Fine-tuning a task's shipped model on the labels that were submitted for that task."""

from typing import Any

import msgspec
from monailabel.interfaces.tasks.train import TrainTask

from delineo.bundle.launch import run_training
from delineo.core.errors import InputError
from delineo.label.datastore import LabelDatastore
from delineo.label.history import FineTuningHistory
from delineo.training.job import FINE_TUNING, TrainingJob


class Request(msgspec.Struct):
    max_epochs: int | None = None
    device: str | None = None
    settings: dict[str, Any] = msgspec.field(default_factory=dict)


class FineTuningTask(TrainTask):
    """Every run starts from the shipped weights, so a label that is withdrawn has no effect on the next."""

    def __init__(self, history: FineTuningHistory) -> None:
        super().__init__(f"Fine-tune {history.task} on its submitted labels")
        self.history = history

    def config(self) -> dict[str, Any]:
        return {"max_epochs": FINE_TUNING["epochs"]}

    def stats(self) -> dict[str, Any]:
        run, record = self.history.find_latest_run()
        return {"run": run.name, "kept": record["kept"], "total_time": record["seconds"]} if run else {}

    def __call__(self, request: dict[str, Any], datastore: LabelDatastore) -> dict[str, Any]:
        parameters, task = msgspec.convert(request, Request, strict=False), self.history.task
        if len(cases := datastore.list_cases(task)) < 2:
            raise InputError(f"Fine-tuning needs labels of at least two images, and {task} has {len(cases)}.")
        # A person who corrects an image expects the model to learn it, so by default none is held out.
        settings = {"learn_validation": True} | parameters.settings
        job = TrainingJob(task, cases=cases, from_model="shipped", settings=settings, epochs=parameters.max_epochs)
        run_training(job, self.history.get_next_run_directory(), device=parameters.device)
        return self.stats()
