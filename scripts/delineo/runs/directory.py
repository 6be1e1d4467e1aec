"""An existing output directory, opened to inspect its frames and to save review decisions."""

import logging
import time
from collections import OrderedDict
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import contextmanager, suppress
from dataclasses import fields
from pathlib import Path
from threading import Event, Lock
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from delineo.core.annotation import Annotation
from delineo.core.errors import DelineoError, InputError
from delineo.core.frame import Frame
from delineo.core.result import Result
from delineo.runs import decisions, layout
from delineo.runs.frame_loading import PREVIEW_REASON, iterate_stored_frames, locate_frame_input
from delineo.runs.lock import OutputLock
from delineo.runs.migration import has_current_format, upgrade_database
from delineo.runs.options import OptionalOutputs, PathArgument, SegmentationOptions
from delineo.runs.records import Decision, Row
from delineo.runs.relocation import list_locations
from delineo.runs.result_database import ResultDatabase, open_result_database
from delineo.runs.result_encoding import get_masks_by_class
from delineo.runs.result_store import ResultStore
from delineo.runs.tables import compose_row, list_columns

log = logging.getLogger(__name__)

MAX_CACHE_BYTES = 200_000_000
REFRESH_WAIT_SECONDS = 0.1
"""How long `save_decision` waits for the tables, so that short ones are current when it returns."""
LONG_REFRESH_SECONDS, MAX_REFRESH_FRACTION = 0.5, 0.25


class RevisionConflictError(DelineoError):
    """A frame has changed since the caller read it."""


class FrameSummary(NamedTuple):
    stem: str
    """Identifies the frame in every method of `OutputDirectory`."""
    image: str
    frame: int
    status: str
    message: str
    doubt: float | None
    decision: Decision
    revision: int
    file_stem: str


class OutputDirectory:
    """Thread-safe. The directory is locked only while it is written, so `delineo segment` can run between decisions.

    `model` and `inputs` are needed only if the model directory or the input files cannot be found where the run
    recorded them. A method that takes a `stem` raises `KeyError` if no frame has it.
    """

    def __init__(
        self, path: PathArgument, *, model: PathArgument | None = None, inputs: PathArgument | None = None
    ) -> None:
        self.path, self._inputs = Path(path).resolve(), Path(inputs) if inputs else None
        if not (self.path / layout.DATABASE).is_file():
            raise InputError(f"{path} is not an output directory of `delineo segment`: it has no {layout.DATABASE}.")
        self._output_lock, self._decision_lock, self._cache_lock = OutputLock(self.path), Lock(), Lock()
        self._frames: OrderedDict[tuple[str, int, int], Frame] = OrderedDict()
        with open_result_database(self.path) as database:
            if not has_current_format(database):
                with self._output_lock:
                    upgrade_database(database, self.path)
            self.settings: dict[str, Any] = database.get_note("settings")
            if not self.settings:
                raise InputError(f"{path} holds no results.")
            self._options = _restore_options(database, self.path, model)
            self.columns = list_columns(self._options, database)[0]
            is_stale = database.has_stale_outputs()
        self.task, self.pipeline = self._options.task, self._options.pipeline
        self._executor, self._is_flushing, self._next_refresh_time = ThreadPoolExecutor(1), Event(), 0.0
        if is_stale:  # After a kill. If a run holds the lock instead, that run refreshes the outputs.
            with suppress(DelineoError), self._output_lock, self._open_store() as store:
                store.refresh_outputs()
        self._last_refresh: Future[None] | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self.flush()
        self._executor.shutdown()

    def flush(self) -> None:
        """Wait until the tables, the report and the NIfTI and DICOM outputs reflect every saved decision."""
        if self._last_refresh:
            self._is_flushing.set()
            try:
                self._last_refresh.result()
            finally:
                self._is_flushing.clear()

    def list_frames(self) -> list[FrameSummary]:
        """Every frame, in input order."""
        with self._open_store() as store:
            return [
                FrameSummary(
                    *(state.stem, state.image, state.index, state.row["status"], state.row["message"]),
                    *(state.automatic_row.get("doubt"), state.decision, state.revision, state.file_stem),
                )
                for state in store.database.iterate_frames()
            ]

    def get_row(self, stem: str) -> Row:
        """The frame's row of `results.csv`, with its `revision`."""
        with self._open_store() as store:
            state = store.database.get_frame(stem)
        return compose_row(state) | {"stem": stem, "revision": state.revision}

    def has_input(self, stem: str) -> bool:
        """Whether the frame's input file is found, with unchanged content."""
        with self._open_store() as store:
            return locate_frame_input(store, store.database.get_frame(stem))[1] is not None

    def load_frame(self, stem: str) -> Frame:
        """The frame at full resolution, with the run's calibration. Without its input file, the enlarged preview."""
        with self._open_store() as store:
            state = store.database.get_frame(stem)
            file_key = state.file_stem, store.database.get_file(state.file_stem).generation
            with self._cache_lock:
                frame = self._frames.get((*file_key, state.index))
            if frame is None:
                for frame in iterate_stored_frames(store, [state]):
                    self._cache_frame((*file_key, frame.index), frame)
        assert frame is not None
        return frame

    def load_annotation(self, stem: str, *, automatic: bool = False) -> Annotation | None:
        """The editable classes of the current or the automatic result. A rejected frame gives the automatic one."""
        result = self._load_result(stem, automatic=automatic)
        return self.pipeline.create_annotation(result) if result else None

    def load_masks(self, stem: str) -> dict[str, NDArray[np.bool_]]:
        """The current mask (rows, columns) of each class, main class first. Empty for a failed frame."""
        return get_masks_by_class(self._load_result(stem, automatic=False), self.pipeline.class_names[0])

    def measure_annotation(self, stem: str, annotation: Annotation) -> tuple[Result[Any], Row]:
        """The result and the row that `annotation` would give. Nothing is saved."""
        frame = self.load_frame(stem)
        with self._open_store() as store:
            return decisions.measure_annotation(store, store.database.get_frame(stem), frame, annotation)

    def save_decision(
        self,
        stem: str,
        decision: Decision,
        *,
        revision: int,
        reviewer: str | None = None,
        annotation: Annotation | None = None,
    ) -> Row:
        """Commit a decision, write the frame's files, and return its new row. Other outputs follow in a thread.

        Raises `RevisionConflictError` unless `revision` is the frame's current one.
        """
        with self._decision_lock, self._output_lock, self._open_store() as store:
            if store.database.get_note("settings") != self.settings:
                raise DelineoError(f"{self.path} was segmented again with other settings: open it again.")
            state = store.database.get_frame(stem)
            if state.revision != revision:
                raise RevisionConflictError(
                    f"{stem} has changed since it was loaded: its revision is {state.revision}, not {revision}."
                )
            frame = self.load_frame(stem) if decision in ("accepted", "corrected") else None
            decisions.save_decision(store, state, decision, frame, annotation, reviewer=reviewer)
            row = self.get_row(stem)
            refresh = self._last_refresh = self._executor.submit(self._refresh_outputs)
        wait([refresh], REFRESH_WAIT_SECONDS)
        return row

    @contextmanager
    def _open_store(self) -> Iterator[ResultStore]:
        with open_result_database(self.path, is_durable=True) as database:
            yield ResultStore(self._options, self.path, database, self._inputs)

    def _load_result(self, stem: str, *, automatic: bool) -> Result[None] | None:
        with self._open_store() as store:
            return decisions.load_result(store, store.database.get_frame(stem), automatic=automatic)

    def _cache_frame(self, key: tuple[str, int, int], frame: Frame) -> None:
        if PREVIEW_REASON in frame.review_reasons:  # The input may be restored.
            return
        with self._cache_lock:
            self._frames[key] = frame
            while len(self._frames) > 1 and sum(f.pixels.nbytes for f in self._frames.values()) > MAX_CACHE_BYTES:
                self._frames.popitem(last=False)

    def _refresh_outputs(self) -> None:
        """Long tables are rewritten less often, so that they leave the interpreter to the caller's requests."""
        self._is_flushing.wait(self._next_refresh_time - time.monotonic())
        start_time = time.monotonic()
        try:
            with self._output_lock, self._open_store() as store:
                store.refresh_volume_outputs()
                store.refresh_summaries()
        except (DelineoError, OSError) as error:
            log.warning("The decisions are saved, but the tables are not yet updated: %s", error)
        if (duration := time.monotonic() - start_time) > LONG_REFRESH_SECONDS:
            self._next_refresh_time = start_time + duration / MAX_REFRESH_FRACTION


def _restore_options(database: ResultDatabase, directory: Path, model: PathArgument | None) -> SegmentationOptions:
    """The options that determine the outputs' layout. Each input's calibration is in its own record."""
    settings = database.get_note("settings")
    if not model and (location := database.get_note("model_location")):
        model = next((path for path in list_locations(location[0], location[1], directory) if path.is_dir()), None)
        if not model:
            raise InputError(f"The run's model directory, {location[0]}, is missing: pass its new path as --model.")
    optional_outputs = {field.name: settings["options"][field.name] for field in fields(OptionalOutputs)}
    return SegmentationOptions(settings["task"], model=model, **optional_outputs)
