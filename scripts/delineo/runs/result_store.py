"""Keeps the files of an output directory consistent with its database."""

import json
from dataclasses import replace
from pathlib import Path

from delineo.core.errors import DelineoError
from delineo.runs import layout
from delineo.runs.options import SegmentationOptions
from delineo.runs.output_files import OutputFiles, is_fatal_output_error
from delineo.runs.relocation import locate_input
from delineo.runs.result_database import OutputOwner, ResultDatabase
from delineo.runs.result_encoding import create_failure_row
from delineo.runs.tables import write_summaries
from delineo.runs.volume_outputs import write_volume_outputs


class ResultStore:
    """A database connection and the files that derive from it. The caller holds the `OutputLock` while it writes.

    A change to the database marks the affected outputs as stale in the same transaction. The `refresh_*` methods
    rewrite them, and then clear the marks. `directory` must be resolved. `inputs` is searched for moved inputs.
    """

    def __init__(
        self, options: SegmentationOptions, directory: Path, database: ResultDatabase, inputs: Path | None = None
    ) -> None:
        self.options, self.directory, self.database, self.inputs = options, directory, database, inputs
        self.files = OutputFiles(directory, database)

    def refresh_outputs(self) -> None:
        self.refresh_frame_outputs()
        self.refresh_volume_outputs()
        self.refresh_summaries()

    def refresh_frame_outputs(self) -> None:
        for mark_id, stem in self.database.list_stale("frame"):
            with self.database.begin_transaction():
                self._write_annotation_files(stem)
                self.database.clear_stale(mark_id)

    def refresh_volume_outputs(self) -> None:
        for mark_id, stem in self.database.list_stale("file"):
            self._write_volume_outputs(stem)
            self.database.clear_stale(mark_id)

    def refresh_summaries(self) -> None:
        for mark_id, _ in self.database.list_stale("summaries"):
            write_summaries(self.options, self.files)
            self.write_run_record()
            self.database.clear_stale(mark_id)

    def write_run_record(self) -> None:
        output_names = sorted({*self.database.get_note("claims"), layout.AUTOMATIC_RESULTS, layout.BACKUPS})
        self.database.set_note("claims", output_names)
        record = self.database.get_note("settings") | {"outputs": output_names}
        with self.files.stage_summary(layout.RUN) as path:
            path.write_text(json.dumps(record, indent=4) + "\n", encoding="utf-8")

    def _write_annotation_files(self, stem: str) -> None:
        """Write a frame's current annotation and, where it differs, its automatic one."""
        frame = self.database.get_frame(stem)
        owner, overlay_name = OutputOwner(frame.file_stem, stem), layout.OVERLAY.format(stem)
        automatic_files = self.database.get_result(stem, automatic=True).annotation_files
        files = dict(self.database.get_result(stem).annotation_files)
        if files != automatic_files:
            for name, data in automatic_files.items():
                files.setdefault(name if name == overlay_name else f"{layout.AUTOMATIC_RESULTS}/{name}", data)
        for name in sorted(files):  # The automatic copies come first.
            self.files.write_file(name, files[name], owner)
        image_names = {pattern.format(stem) for pattern in (layout.PREVIEW, layout.PROBABILITY, layout.FIELD)}
        self.files.remove_files(set(self.database.list_outputs(owner)) - image_names - files.keys())

    def _write_volume_outputs(self, stem: str) -> None:
        """Write a file's NIfTI or DICOM outputs if every frame has a result, and remove those that are outdated."""
        record, frames = self.database.get_file(stem), list(self.database.iterate_frames(stem))
        output_names, message = [], ""
        if len(frames) == record.frame_count and all(frame.row["status"] != "failed" for frame in frames):
            try:
                source = locate_input(record, self.directory, self.inputs)
                output_names = write_volume_outputs(self.options, self.files, source, frames)
            except Exception as error:
                if is_fatal_output_error(error):
                    raise
                # The message of another library's error may quote a header value.
                redacted_error = DelineoError(f"The NIfTI or DICOM output was not written ({type(error).__name__}).")
                message = create_failure_row(error if isinstance(error, DelineoError) else redacted_error)["message"]
        outdated_names = set(self.database.list_outputs(OutputOwner(stem))) - set(output_names)
        self.files.remove_files(outdated_names, always_back_up=True)
        if message != record.error:
            with self.database.begin_transaction():
                self.database.upsert_file(replace(self.database.get_file(stem), error=message))
                self.database.mark_stale("summaries")
