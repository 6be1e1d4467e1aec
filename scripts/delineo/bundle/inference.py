"""`delineo segment` as a MONAI evaluator: its data set, its data loader and the handler that writes the results."""

from collections.abc import Generator, Sequence
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path
from typing import Any

import ignite.distributed as idist
from ignite.engine import Engine, Events
from torch import nn
from torch.utils.data import Dataset

from delineo.bundle.distributed import all_gather_objects, select_shard
from delineo.bundle.inferers import CoarseToFineInferer
from delineo.bundle.stored_networks import replace_pipeline_weights
from delineo.core.errors import DelineoError, InputError
from delineo.runs.executor import FrameExecutor
from delineo.runs.input_files import InputFile, find_inputs
from delineo.runs.options import PathArgument, SegmentationOptions
from delineo.runs.output import OutputWriter, StatusCounts, open_output
from delineo.runs.records import FrameRecord


class PendingFiles(Dataset[InputFile]):
    """This process's files in `dataset_dir` that have no result yet. `ResultWriter` sets them when a run starts."""

    def __init__(self, dataset_dir: PathArgument | None) -> None:
        self.path = None if dataset_dir is None else Path(str(dataset_dir))
        self.files: Sequence[InputFile] = ()

    def __len__(self) -> int:
        return len(self.files)

    def __getitem__(self, index: int) -> InputFile:
        return self.files[index]


class RecordLoader:
    """Yields the records of each batch of frames, from the threads that also run `delineo segment`.

    Reading, the network, the snakes and the frames' files thus overlap, which an engine's serial iteration prevents.
    """

    def __init__(
        self,
        dataset: PendingFiles,
        options: SegmentationOptions,
        network: nn.Module,
        inferer: CoarseToFineInferer,
        output_dir: PathArgument,
        batch_size: int,
    ) -> None:
        if not isinstance(inferer, CoarseToFineInferer):
            raise InputError(f"inferer must be a CoarseToFineInferer, got {inferer}: put that in inferer#grid_inferer.")
        self.dataset, self.options, self.network, self.inferer = dataset, options, network, inferer
        self.output_directory, self.batch_size = Path(str(output_dir)), batch_size
        self.exit_stack = ExitStack()
        """Closing it stops the threads."""

    def __iter__(self) -> Generator[list[FrameRecord]]:
        yield []  # Ignite treats data without any batch as an error.
        if self.dataset.files:
            create_predictor = partial(self.inferer.create_predictor, self.network)
            executor = FrameExecutor(self.options, batch_size=self.batch_size, create_predictor=create_predictor)
            batches = executor.iterate_records(self.output_directory, self.dataset.files)
            yield from self.exit_stack.enter_context(closing(batches))


class ResultWriter:
    """Opens the output directory, stores the records that are each iteration's output, and writes the tables.

    Every process writes its own frames' files, so all must see one directory. Rank 0 holds the database and tables.
    """

    def __init__(self, loader: RecordLoader) -> None:
        self.loader, self.counts = loader, StatusCounts()
        self._writer: OutputWriter | None = None

    def attach(self, engine: Engine) -> None:
        # Not at STARTED, where a further handler may still load other weights.
        engine.add_event_handler(Events.EPOCH_STARTED, self._open_output)
        engine.add_event_handler(Events.ITERATION_COMPLETED, lambda: self._gather_records(engine.state.output))
        engine.add_event_handler(Events.COMPLETED, self._finish_run)
        engine.add_event_handler(Events.EXCEPTION_RAISED, self._on_exception)

    def exit_if_failed(self) -> None:
        """End the process with status 1 if any input failed, as the command does."""
        if self.counts.failed:
            raise SystemExit(1)

    def _open_output(self, engine: Engine) -> None:
        loader, options = self.loader, self.loader.options
        if loader.dataset.path is None:
            raise InputError("Inference needs images: give --dataset_dir.")
        if not loader.inferer.uses_stored_model(loader.network):
            replace_pipeline_weights(options.pipeline, loader.network)
            options.resolved_precision = "float32"
        engine.state.epoch_length = None  # Ignite would keep an earlier run's.
        plan: list[InputFile] | Exception = []
        if idist.get_rank() == 0:
            try:
                discovery = find_inputs(options, [loader.dataset.path], loader.output_directory)
                output = open_output(options, [loader.dataset.path], discovery, loader.output_directory, progress=True)
                self._writer = loader.exit_stack.enter_context(output)
                plan = self._writer.pending_files
            except (DelineoError, OSError) as error:
                plan = error
        if isinstance(plan := all_gather_objects(plan)[0], Exception):
            raise plan
        loader.dataset.files = select_shard(plan)

    def _gather_records(self, records: Any) -> bool:
        """Send `records` to rank 0, or None when this process has finished. Returns whether any has not."""
        batches = [batch for batch in all_gather_objects(records) if batch is not None]
        if self._writer:
            self._writer.add_records(record for batch in batches for record in batch)
        return bool(batches)

    def _finish_run(self) -> None:
        while self._gather_records(None):
            pass
        with self.loader.exit_stack:
            counts = self._writer.finish_run() if self._writer else self.counts
        self.counts = all_gather_objects(counts)[0]
        if self._writer:
            print(f"{counts}\nThe results are in {self.loader.output_directory}.")

    def _on_exception(self, _: Engine, error: BaseException) -> None:
        with self.loader.exit_stack:
            raise error
