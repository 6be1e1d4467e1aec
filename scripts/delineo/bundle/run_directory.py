"""The output directory of a training run: its lock, its record and its checkpoint file."""

import json
import logging
from collections.abc import Mapping
from datetime import datetime
from pathlib import Path
from typing import Any

import ignite.distributed as idist
import msgspec
import torch
from filelock import FileLock, Timeout
from ignite.engine import Engine, Events

from delineo import __version__
from delineo.bundle.distributed import all_gather_objects
from delineo.bundle.history import TrainingHistory
from delineo.core.errors import InputError
from delineo.core.paths import MODELS
from delineo.io.atomic import write_atomically
from delineo.training.settings import TrainingConfig, convert_to_builtins

log = logging.getLogger("delineo")

RECORD_FILE, CHECKPOINT_FILE, LOCK_FILE = "training.json", "checkpoint.pt", ".lock"
_IGNORED_PREFIXES = (".", "events.out.tfevents.")
"""TensorBoard creates its file when its handler is constructed, before the run starts."""


def create_run_directory_name(root: Path | str, name: str) -> str:
    """A directory under `root`/runs that no earlier run has, and that is the same in all processes."""
    return all_gather_objects(str(Path(root) / "runs" / f"{name}-{datetime.now():%Y%m%d-%H%M%S-%f}"))[0]


def read_record(directory: Path) -> dict[str, Any]:
    """The content of a run's `training.json`, or an empty dictionary if it has none."""
    return json.loads((directory / RECORD_FILE).read_bytes()) if (directory / RECORD_FILE).exists() else {}


def _list_differences(stored: Any, current: Any, key: str = "") -> list[str]:
    if not (isinstance(stored, Mapping) and isinstance(current, Mapping)):
        return [] if stored == current else [f"{key} was {stored!r} and is {current!r}"]
    names = dict.fromkeys([*stored, *current])
    return [line for name in names for line in _list_differences(stored.get(name), current.get(name), name)]


class RunDirectoryHandler:
    """Locks `output_dir`, and writes `description` and the outcome to `training.json`. List it first.

    A directory that holds this same run, unfinished, is resumed. Any other that is not empty is refused.
    MONAI's `CheckpointSaver` does not write atomically, so each of its files is renamed to `checkpoint.pt` when done.
    """

    def __init__(self, output_dir: Path | str, description: Mapping[str, Any], history: TrainingHistory) -> None:
        self.directory, self.description, self.history = Path(str(output_dir)), description, history
        if self.directory.resolve().is_relative_to(MODELS):
            raise InputError(f"{self.directory} is among the shipped models: choose another output directory.")
        self.lock = FileLock(self.directory / LOCK_FILE, timeout=0)

    def attach(self, engine: Engine) -> None:
        engine.add_event_handler(Events.STARTED, self._start_run)
        engine.add_event_handler(Events.EXCEPTION_RAISED, self._on_exception)

    def _start_run(self, engine: Engine) -> None:
        error = None
        if idist.get_rank() == 0:
            try:
                self._open_directory(engine.state.epoch_length or 0)
            except (InputError, OSError) as caught:
                error = caught
            # Added only now, so that they follow every other handler.
            engine.add_event_handler(Events.EPOCH_COMPLETED, self._commit_checkpoint)
            engine.add_event_handler(Events.COMPLETED, self._finish_run)
        if error := all_gather_objects(error)[0]:
            raise error

    def _open_directory(self, steps_per_epoch: int) -> None:
        if record := read_record(self.directory):
            self._validate_resumable(record, steps_per_epoch)
        elif self.directory.is_file() or any(
            path.is_file()
            and not any(part.startswith(_IGNORED_PREFIXES) for part in path.relative_to(self.directory).parts)
            for path in self.directory.rglob("*")
        ):
            raise InputError(f"{self.directory} is not empty: choose another output directory.")
        self.directory.mkdir(parents=True, exist_ok=True)
        try:
            self.lock.acquire()
        except Timeout:
            raise InputError(f"Another run is training in {self.directory}.") from None
        self._write_record(finished=False)

    def _validate_resumable(self, record: dict[str, Any], steps_per_epoch: int) -> None:
        advice = "It is left unchanged: choose another output directory."
        if record.get("finished"):
            raise InputError(f"{self.directory} holds a finished run. {advice}")
        if "components" not in record:
            record = self._migrate_format_1(record, steps_per_epoch)
        if differences := _list_differences({key: record.get(key) for key in self.description}, self.description):
            raise InputError(
                f"{self.directory} holds a run with other settings or data: {'; '.join(differences)}. {advice}"
            )
        log.info("Resuming the run in %s.", self.directory)

    def _migrate_format_1(self, record: dict[str, Any], steps_per_epoch: int) -> dict[str, Any]:
        """Format 1 lacks the later settings, and its digest is of images that were cropped in another way.

        So its data counts as unchanged if an epoch has as many steps. Its checkpoint loads as it is.
        """
        settings = convert_to_builtins(msgspec.convert(record["settings"], TrainingConfig))
        record = record | {"settings": settings, "overrides": {}, "components": self.description["components"]}
        if record["data"] != self.description["data"] and (self.directory / CHECKPOINT_FILE).exists():
            checkpoint = torch.load(self.directory / CHECKPOINT_FILE, map_location="cpu", weights_only=True)
            if checkpoint["schedule"]["last_epoch"] != len(checkpoint["history"]) * steps_per_epoch:
                return record
            log.warning("Version %s began this run, so only the amount of its data can be checked.", record["version"])
        return record | {"data": self.description["data"]}

    def _write_record(self, **outcome: Any) -> None:
        record = {"version": __version__, **self.description, **outcome}
        write_atomically(self.directory / RECORD_FILE, (json.dumps(record, indent=4) + "\n").encode())

    def _commit_checkpoint(self, engine: Engine) -> None:
        if (path := self.directory / f"resume_checkpoint_epoch={engine.state.epoch}.pt").exists():
            path.replace(self.directory / CHECKPOINT_FILE)

    def _finish_run(self) -> None:
        seconds = sum(row["seconds"] for row in self.history.rows)
        self._write_record(finished=True, kept=self.history.find_best_row(), seconds=seconds)
        (self.directory / CHECKPOINT_FILE).unlink(missing_ok=True)
        self.lock.release()
        log.info("The model is in %s%s.", self.directory, ", trained on PHANTOMS only" * self.description["phantoms"])

    def _on_exception(self, _: Engine, error: BaseException) -> None:
        self.lock.release()
        raise error
