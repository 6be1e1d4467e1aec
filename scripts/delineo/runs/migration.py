"""Creates the result database, or migrates that of a format 1 output directory."""

import json
import os
from contextlib import suppress
from pathlib import Path

from delineo.core.errors import InputError
from delineo.core.frame import PixelSize
from delineo.runs import layout
from delineo.runs.options import OUTPUT_FORMAT
from delineo.runs.records import FileRecord, FrameRecord, InputParameters, Row, StoredResult
from delineo.runs.result_database import SCHEMA, OutputOwner, ResultDatabase


def has_current_format(database: ResultDatabase) -> bool:
    """Raises `InputError` for a format that only a later version reads."""
    (output_format,) = database.execute("PRAGMA user_version").fetchone()
    if output_format > OUTPUT_FORMAT:
        raise InputError(
            f"The output directory has format {output_format}, but this version of Delineo reads formats up to "
            f"{OUTPUT_FORMAT}. Upgrade Delineo."
        )
    return output_format == OUTPUT_FORMAT


def upgrade_database(database: ResultDatabase, output_directory: Path) -> None:
    """Bring the database to the current format, in one transaction. No other file changes."""
    if has_current_format(database):
        return
    with database.begin_transaction():
        is_format_1 = bool(database.execute("SELECT 1 FROM sqlite_master WHERE name = 'frames'").fetchone())
        for table in ("files", "frames") if is_format_1 else ():
            database.execute(f"ALTER TABLE {table} RENAME TO {table}_1")
        for statement in (*SCHEMA, f"PRAGMA user_version = {OUTPUT_FORMAT}"):
            database.execute(statement)
        if is_format_1:
            if database.get_note("settings"):
                _migrate_records(database, output_directory)
            for statement in (
                "DROP TABLE files_1",
                "DROP TABLE frames_1",
                "DELETE FROM notes WHERE name = 'published'",
            ):
                database.execute(statement)


def _migrate_records(database: ResultDatabase, output_directory: Path) -> None:
    """Format 1 has no digests, so every output counts as possibly edited, and is backed up before it is replaced."""
    settings = database.get_note("settings")
    files = database.execute("SELECT stem, path, name, position, finished FROM files_1").fetchall()
    for stem, path, name, position, is_finished in files:
        query = "SELECT frame, row, written, parts FROM frames_1 WHERE stem = ? ORDER BY frame"
        frames = [(index, *map(json.loads, values)) for index, *values in database.execute(query, [stem])]
        error = frames.pop(0)[1]["message"] if frames and frames[0][0] < 0 else ""
        for index, row, output_names, parts in frames:
            frame_stem = row.get("stem") or layout.format_frame_stem(stem, index, len(frames))
            annotation_files = {}
            for pattern in (layout.MASK, layout.CONTOURS, layout.OVERLAY):
                if (output_name := pattern.format(frame_stem)) in output_names:
                    with suppress(FileNotFoundError):
                        annotation_files[output_name] = (output_directory / output_name).read_bytes()
            if row["status"] != "failed":
                row |= {"model": settings["model_sha256"][:12], "age_weeks": row.get("given_age_weeks")}
            result = StoredResult(row, parts, annotation_files)
            database.add_frame(FrameRecord(stem, frame_stem, index, len(frames), result, dict.fromkeys(output_names)))
            volume_names = [name for name in output_names if name.endswith((".nii.gz", ".dcm"))]
            database.record_outputs(OutputOwner(stem), dict.fromkeys(volume_names))
        first_row: Row = next((row for _, row, *_ in frames if row["status"] != "failed"), {})
        database.upsert_file(
            FileRecord(
                stem,
                os.fsdecode(path),
                name,
                position,
                parameters=_recover_parameters(first_row, settings),
                frame_count=len(frames) if is_finished or error else None,
                error=error,
            )
        )
    if not database.get_note("published"):
        database.mark_stale("summaries")
    database.set_note("settings", settings | {"format": OUTPUT_FORMAT, "precision": "float32"})


def _recover_parameters(row: Row, settings: Row) -> InputParameters:
    pixel_size = None
    if row.get("pixel_size_source") in ("option", "table"):
        x, y = row["pixel_size_mm"], row["pixel_size_y_mm"]
        pixel_size = PixelSize(x, y, row["pixel_size_source"], is_scalar=x == y)
    return InputParameters(pixel_size, row.get("age_weeks"), has_pixel_size_table=settings["options"]["pixel_sizes"])
