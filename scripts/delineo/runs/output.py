"""An output directory that is locked for a run. It stores records as they arrive, and refreshes the tables."""

import logging
import sys
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from tqdm import tqdm

from delineo.core.errors import InputError
from delineo.io.discovery import DiscoveryResult
from delineo.runs import layout
from delineo.runs.decisions import remeasure_decisions
from delineo.runs.input_files import InputFile, create_input_files
from delineo.runs.lock import OutputLock
from delineo.runs.migration import upgrade_database
from delineo.runs.options import SegmentationOptions
from delineo.runs.outlines import OutlineFile, apply_outlines, find_outlines
from delineo.runs.records import FrameRecord
from delineo.runs.result_database import open_result_database
from delineo.runs.result_store import ResultStore
from delineo.runs.resuming import RunPlan, raise_if_unmanaged_files
from delineo.runs.volume_outputs import has_volume_outputs

log = logging.getLogger(__name__)

REFRESH_SECONDS = 5
MAX_REFRESH_FRACTION = 0.02
"""Of a run's duration. Long tables are refreshed less often."""


@dataclass(frozen=True)
class StatusCounts:
    """The rows of `results.csv` by status, the rows from an earlier run, and the files that are not images."""

    ok: int = 0
    review: int = 0
    failed: int = 0
    reused: int = 0
    skipped: int = 0
    rejected: int = 0

    def __str__(self) -> str:
        rejected = f", {self.rejected} rejected" if self.rejected else ""
        reused = f" ({self.reused} from an earlier run)" if self.reused else ""
        skipped = f" Stray files skipped: {self.skipped}." if self.skipped else ""
        return f"{self.ok} ok, {self.review} to review, {self.failed} failed{rejected}{reused}.{skipped}"


class OutputWriter:
    """Receives one record for each pending frame of `pending_files`."""

    def __init__(
        self,
        store: ResultStore,
        pending_files: list[InputFile],
        input_stems: set[str],
        outlines: Mapping[str, Sequence[OutlineFile]],
        progress_bar: tqdm,
        skipped_count: int,
    ) -> None:
        self.pending_files = pending_files
        self._store, self._input_stems, self._outlines = store, input_stems, outlines
        self._progress_bar, self._skipped_count = progress_bar, skipped_count
        self._files_by_stem = {file.stem: file for file in pending_files}
        self._recorded_counts = {file.stem: len(file.completed_frames) for file in pending_files}
        self._previous_errors = store.database.get_file_errors().keys() - self._files_by_stem.keys()
        self._next_refresh_time = time.monotonic() + REFRESH_SECONDS
        self._added_count = 0

    def add_records(self, records: Iterable[FrameRecord]) -> None:
        for record in records:
            self._add_record(record)
        if (start_time := time.monotonic()) > self._next_refresh_time:
            self._store.refresh_summaries()
            duration = time.monotonic() - start_time
            self._next_refresh_time = time.monotonic() + max(REFRESH_SECONDS, duration / MAX_REFRESH_FRACTION)

    def finish_run(self) -> StatusCounts:
        """Apply the review decisions and the outlines, and write all outputs that are stale or missing.

        Raises `InputError` afterwards if an outline could not be applied.
        """
        store, database = self._store, self._store.database
        remeasure_decisions(store, self._input_stems)
        outline_errors = apply_outlines(store, self._outlines)
        if not all((store.directory / name).exists() for name in layout.list_summary_names(store.options)):
            database.mark_stale("summaries")
        store.refresh_outputs()
        if outline_errors:
            raise InputError("\n".join(["These outlines were not applied; all else is done.", *outline_errors]))
        counts = database.count_statuses()
        new_count = self._added_count + len(database.get_file_errors().keys() - self._previous_errors)
        return StatusCounts(**counts, reused=sum(counts.values()) - new_count, skipped=self._skipped_count)

    def _add_record(self, record: FrameRecord) -> None:
        store, database, file = self._store, self._store.database, self._files_by_stem[record.file_stem]
        self._recorded_counts[file.stem] += 1
        is_last = self._recorded_counts[file.stem] == record.frame_count
        is_decided = record.stem in file.decided_stems
        needs_volume_outputs = is_last and has_volume_outputs(store.options, Path(file.path))
        with database.begin_transaction():
            if file.frame_count != record.frame_count or self._recorded_counts[file.stem] == 1:
                file.frame_count = record.frame_count
                file_record = database.get_file(file.stem)
                digest = record.input_digest or file_record.digest
                database.upsert_file(replace(file_record, frame_count=record.frame_count, digest=digest))
            database.add_frame(record)
            database.mark_stale("summaries")
            if is_decided:
                database.mark_stale("frame", record.stem)
            if needs_volume_outputs:
                database.mark_stale("file", file.stem)
        self._added_count += 1
        if is_decided:
            store.refresh_frame_outputs()
        if needs_volume_outputs:
            store.refresh_volume_outputs()
        position = f"frame {record.index + 1} of {record.frame_count}" if record.frame_count > 1 else ""
        self._progress_bar.set_postfix_str(position, refresh=False)
        self._progress_bar.update(is_last)


@contextmanager
def open_output(
    options: SegmentationOptions,
    inputs: Sequence[Path],
    discovery: DiscoveryResult,
    output_directory: Path,
    *,
    progress: bool,
) -> Iterator[OutputWriter]:
    """Lock the directory and plan the run, or raise `DelineoError` with no result changed.

    The tables are also written after Ctrl-C.
    """
    files, directory = create_input_files(options, discovery.images), output_directory.resolve()
    if not (directory / layout.DATABASE).exists():  # A refusal must leave no file in another program's directory.
        raise_if_unmanaged_files(directory, layout.list_output_names(options))
    directory.mkdir(parents=True, exist_ok=True)
    with OutputLock(directory), open_result_database(directory) as database:
        upgrade_database(database, directory)
        store = ResultStore(options, directory, database)
        plan = RunPlan(store, inputs, files)
        class_names, input_paths = options.pipeline.class_names, {file.path for file in files}
        outlines = (
            find_outlines(options.outlines, plan.file_stems, class_names, input_paths) if options.outlines else {}
        )
        pending_files = plan.apply_changes()
        with tqdm(
            total=len(pending_files),
            unit="file",
            mininterval=0.1 if sys.stderr.isatty() else 10,
            miniters=0,
            disable=not (progress and pending_files),
        ) as progress_bar:
            input_stems = {file.stem for file in files}
            try:
                yield OutputWriter(store, pending_files, input_stems, outlines, progress_bar, len(discovery.skipped))
            except KeyboardInterrupt:
                store.refresh_summaries()
                log.warning("The results so far are kept. The same command resumes the run.")
                raise
