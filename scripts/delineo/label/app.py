"""The MONAI Label app: for each task a model, a trainer and a strategy, all under the task's name.

Classes may overlap, so each further class is a model and a label of its own, `TASK-CLASS`.
"""

from pathlib import Path
from typing import Any

from monailabel.interfaces.app import MONAILabelApp
from monailabel.interfaces.tasks.infer_v2 import InferType

from delineo import __version__
from delineo.core.errors import validate_choice
from delineo.label.datastore import LabelDatastore
from delineo.label.fine_tuning import FineTuningTask
from delineo.label.history import FineTuningHistory
from delineo.label.inference import InferenceTask
from delineo.label.strategy import HighestUncertaintyStrategy
from delineo.tasks import SHIPPED_TASKS, get_task


class DelineoApp(MONAILabelApp):
    def __init__(self, app_dir: str, studies: str, conf: dict[str, str]) -> None:
        self.histories = {
            task: FineTuningHistory(Path(studies), task)
            for task in ([conf["task"]] if conf.get("task") else SHIPPED_TASKS)
        }
        self.class_labels = {task: history.list_class_labels() for task, history in self.histories.items()}
        description = "Outlines and measures anatomy in 2D medical images. For research, not diagnosis."
        super().__init__(app_dir, studies, conf, "Delineo", description, __version__)

    def init_datastore(self) -> LabelDatastore:
        return LabelDatastore(Path(self.studies), self.class_labels)

    def init_infers(self) -> dict[str, InferenceTask]:
        models = {
            task: InferenceTask(history, self.datastore(), InferType.SEGMENTATION)
            for task, history in self.histories.items()
        }
        # 3D Slicer lists a model as either automatic or interactive, by its type.
        for task, history in self.histories.items():
            if get_task(task).has_contours:
                models[f"{task}-clicks"] = InferenceTask(history, self.datastore(), InferType.DEEPGROW)
            for label, class_name in self.class_labels[task].items():
                models[label] = InferenceTask(history, self.datastore(), InferType.SEGMENTATION, (label, class_name))
        return models

    def init_trainers(self) -> dict[str, FineTuningTask]:
        return {task: FineTuningTask(history) for task, history in self.histories.items()}

    def init_strategies(self) -> dict[str, HighestUncertaintyStrategy]:
        return {task: HighestUncertaintyStrategy(history) for task, history in self.histories.items()}

    def infer(self, request: dict[str, Any], datastore: LabelDatastore | None = None) -> dict[str, Any]:
        validate_choice("model", str(request["model"]), self._infers)
        if not Path(image := str(request["image"])).is_absolute():  # An upload arrives as a path.
            self.datastore().validate_image_id(image)
        return super().infer(request | {"image": image}, datastore)
