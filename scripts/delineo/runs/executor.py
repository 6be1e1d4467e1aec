"""Runs the pipeline on the pending frames of a run, in threads."""

import math
import os
from collections.abc import Callable, Generator, Iterable
from pathlib import Path
from typing import Any

from delineo.inference.prediction import Prediction
from delineo.runs.frames import FrameWorkItem, postprocess_work_items, predict_work_items, read_work_items
from delineo.runs.input_files import InputFile
from delineo.runs.options import SegmentationOptions
from delineo.runs.pool import create_batches, map_in_threads
from delineo.runs.records import FrameRecord

MAX_WORKERS = 6
"""Further threads would only wait for the global interpreter lock."""
MAX_GRID_PIXELS = 1_500_000
"""Summed over all concurrent network passes, whose activations need far more memory than the images."""
DEVICE_WORKERS, DEVICE_BATCH_SIZE = 2, 16


class FrameExecutor:
    """On the CPU, each thread processes one frame at a time. Another device receives batches.

    With `is_single_frame`, all cores share one network pass instead. `batch_size` replaces the device's default, and
    `create_predictor` replaces the pipeline's method of that name.
    """

    def __init__(
        self,
        options: SegmentationOptions,
        *,
        is_single_frame: bool = False,
        batch_size: int | None = None,
        create_predictor: Callable[..., Any] | None = None,
    ) -> None:
        self._options = options
        core_count = getattr(os, "process_cpu_count", os.cpu_count)() or 1
        self._worker_count, self._batch_size = DEVICE_WORKERS, DEVICE_BATCH_SIZE
        if options.device == "cpu":
            grid_pixels = max(math.prod(model.config.preprocessing.grid) for model in options.pipeline.models)
            worker_limit = 1 if is_single_frame else max(MAX_GRID_PIXELS // grid_pixels, 1)
            self._worker_count, self._batch_size = min(core_count, MAX_WORKERS, worker_limit), 1
        self._batch_size = batch_size or self._batch_size
        self._predictor = (create_predictor or options.pipeline.create_predictor)(
            options.device, threads=max(core_count // self._worker_count, 1), precision=options.precision
        )

    def iterate_records(self, output_directory: Path, files: Iterable[InputFile]) -> Generator[list[FrameRecord]]:
        """Write the files of each pending frame, and yield the records in input order, a batch at a time."""

        def process_batch(items: list[FrameWorkItem]) -> list[FrameRecord]:
            predictions = predict_work_items(items, self._predict_batch)
            return postprocess_work_items(self._options, output_directory, items, predictions)

        batches = create_batches(read_work_items(files), self._batch_size)
        return map_in_threads(process_batch, batches, self._worker_count)

    def _predict_batch(self, items: list[FrameWorkItem]) -> list[Prediction]:
        frames = [item.frame for item in items if not isinstance(item.frame, Exception)]
        return self._options.pipeline.predict_batch(frames, self._predictor, [item.read_polygons() for item in items])
