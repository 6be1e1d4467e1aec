"""The loss and the validation scores of each epoch of a training run."""

import math
import time
from pathlib import Path
from typing import Any

import ignite.distributed as idist
import torch
from ignite.engine import Engine, Events
from monai.engines import Evaluator
from monai.utils import is_scalar

from delineo.bundle.distributed import broadcast_buffers
from delineo.core.errors import DelineoError
from delineo.io.tables.writer import write_table

type HistoryRow = dict[str, float]


class TrainingHistory:
    """One row for each completed epoch. It is part of a checkpoint, and its length is the epoch at which to resume.

    With `keep_last`, the last validated epoch counts as the best.
    """

    def __init__(self, validator: Evaluator, *, keep_last: bool = False) -> None:
        self.validator, self.keep_last = validator, keep_last
        self.rows: list[HistoryRow] = []

    def state_dict(self) -> list[HistoryRow]:
        return self.rows

    def load_state_dict(self, rows: list[HistoryRow]) -> None:
        self.rows = rows

    def append_epoch(self, epoch: int, loss: float, seconds: float) -> HistoryRow:
        """Add a row, with the validator's metrics if it ran in this epoch."""
        scores = {}
        if self.validator.state.epoch == epoch:
            # A run that an earlier version started keeps the columns of its table.
            columns = next(iter(self._list_validated_rows()), self.validator.state.metrics)
            metrics = self.validator.state.metrics.items()
            scores = {name: float(value) for name, value in metrics if name in columns and is_scalar(value)}
        self.rows.append({"epoch": epoch, "loss": loss, **scores, "seconds": seconds})
        return self.rows[-1]

    def find_best_row(self) -> HistoryRow:
        """By the validator's key metric and comparison; a later epoch wins a tie. Before any validation, the last."""
        key, best = self.validator.state.key_metric_name, None
        for row in self._list_validated_rows():
            if best is None or self.keep_last or not self.validator.metric_cmp_fn(best[key], row[key]):
                best = row
        return best or self.rows[-1]

    def _list_validated_rows(self) -> list[HistoryRow]:
        return [row for row in self.rows if not math.isnan(row.get(self.validator.state.key_metric_name, math.nan))]


class HistoryHandler:
    """Adds each epoch to `history`, the trainer's metrics and `history.csv`, and plots `curves.png` at the end.

    List it after the handlers that load a checkpoint and that validate.
    """

    def __init__(self, history: TrainingHistory, output_dir: Path | str) -> None:
        self.history, self.output_directory = history, Path(str(output_dir))
        self.losses: list[torch.Tensor] = []

    def attach(self, engine: Engine) -> None:
        engine.add_event_handler(Events.STARTED, self._restore_progress)
        engine.add_event_handler(Events.EPOCH_STARTED, self._start_epoch)
        engine.add_event_handler(Events.ITERATION_COMPLETED, self._record_loss)
        engine.add_event_handler(Events.EPOCH_COMPLETED, self._record_epoch)
        engine.add_event_handler(Events.COMPLETED, self._plot_curves)
        self.history.validator.add_event_handler(Events.STARTED, lambda: broadcast_buffers(engine.network))  # type: ignore[attr-defined]

    def _restore_progress(self, engine: Any) -> None:
        engine.state.epoch = len(self.history.rows)
        engine.state.iteration = engine.state.epoch * engine.state.epoch_length

    def _start_epoch(self) -> None:
        self.losses.clear()
        self.start_time = time.perf_counter()

    def _record_loss(self, engine: Any) -> None:
        output = engine.state.output
        self.losses.append(torch.as_tensor((output[0] if isinstance(output, list) else output)["loss"]).detach())

    def _record_epoch(self, engine: Engine) -> None:
        loss = float(idist.all_reduce(torch.stack(self.losses).mean())) / idist.get_world_size()
        if not math.isfinite(loss):
            raise DelineoError(
                f"Training diverged: the loss of epoch {engine.state.epoch} is {loss}. Lower `learning_rate`."
            )
        row = self.history.append_epoch(engine.state.epoch, loss, time.perf_counter() - self.start_time)
        columns = list({name: None for item in self.history.rows for name in item})
        for name in columns:
            engine.state.metrics.pop(name, None)
        engine.state.metrics |= {name: value for name, value in row.items() if name != "epoch"}
        if idist.get_rank() == 0:
            write_table(self.output_directory / "history.csv", columns, self.history.rows)

    def _plot_curves(self) -> None:
        from delineo.report.plots import plot_training_curves

        if idist.get_rank() == 0:
            rows = [{name: value for name, value in row.items() if name != "seconds"} for row in self.history.rows]
            plot_training_curves(rows, self.output_directory / "curves.png")
