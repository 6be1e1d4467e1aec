"""One task's fine-tuning runs in a studies directory, and the model of the latest."""

from pathlib import Path
from typing import Any

from delineo.api import Segmenter
from delineo.bundle.run_directory import read_record
from delineo.tasks import load_pipeline


class FineTuningHistory:
    """Runs are numbered directories under `runs/TASK`. The disk is their only record, since another process trains."""

    def __init__(self, studies_directory: Path, task: str) -> None:
        self.task, self.directory = task, studies_directory / "runs" / task
        self._cached_segmenter: tuple[object, Segmenter[Any]] | None = None

    def _list_run_directories(self) -> list[Path]:
        """The newest first."""
        return sorted((run for run in self.directory.glob("*") if run.name.isdecimal()), key=lambda run: -int(run.name))

    def get_next_run_directory(self) -> Path:
        return self.directory / f"{max((int(run.name) for run in self._list_run_directories()), default=0) + 1:04}"

    def find_latest_run(self) -> tuple[Path | None, dict[str, Any]]:
        """The newest run that finished, with its record."""
        for run in self._list_run_directories():
            if (record := read_record(run)).get("finished"):
                return run, record
        return None, {}

    def list_class_labels(self) -> dict[str, str]:
        """Maps the label name of each further class of the latest model, `TASK-CLASS`, to that class."""
        class_names = load_pipeline(self.task, self.find_latest_run()[0]).class_names
        return {f"{self.task}-{name}": name for name in class_names[1:]}

    def get_segmenter(self) -> Segmenter[Any]:
        """The latest run's model, or else the shipped one."""
        latest = self.find_latest_run()
        if not self._cached_segmenter or self._cached_segmenter[0] != latest:
            self._cached_segmenter = latest, Segmenter(self.task, model=latest[0])
        return self._cached_segmenter[1]
