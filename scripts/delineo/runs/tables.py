"""Writes the tables and the report from the result database, one input file at a time."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import fields
from itertools import groupby
from operator import attrgetter

from delineo.io.tables.writer import write_table
from delineo.report.page import write_page
from delineo.runs import layout
from delineo.runs.options import SegmentationOptions
from delineo.runs.output_files import OutputFiles
from delineo.runs.records import FrameState, Row
from delineo.runs.result_database import ResultDatabase
from delineo.runs.result_encoding import ASSESSMENT_KEYS, CALIBRATION_KEYS

LEADING_COLUMNS = ("image", "frame", "status", "message", "pixel_size_mm", "pixel_size_y_mm", "pixel_size_source")
TRAILING_COLUMNS = ("doubt", "stem", "mask", "decision", "reviewer", "decided_at", "predicted_dice", "model")
BEST_FRAME_COLUMN = "best_frame"
_METADATA_KEYS = {*LEADING_COLUMNS, *TRAILING_COLUMNS, *CALIBRATION_KEYS, *ASSESSMENT_KEYS, "slice_mm", "slice_problem"}


def compose_row(frame: FrameState, *, include_automatic: bool = True) -> Row:
    """A frame's row of `results.csv`: its current measurements, its decision, and the automatic result's checks."""
    automatic_row = frame.automatic_row
    row = frame.row | {key: automatic_row.get(key) for key in ASSESSMENT_KEYS}
    row |= {f"check_{name}": value for name, value in (row.pop("checks") or {}).items()}
    row |= {"image": frame.image, "frame": frame.index}
    row |= {"decision": frame.decision, "reviewer": frame.reviewer, "decided_at": frame.decided_at}
    if include_automatic:
        keys = ("status", *(key for key in automatic_row if key not in _METADATA_KEYS))
        row |= {f"automatic_{key}": automatic_row[key] for key in keys}
    return row


def list_columns(options: SegmentationOptions, database: ResultDatabase) -> tuple[list[str], list[str]]:
    """The measurement columns, followed by those that only earlier results have, and the check columns."""
    keys = dict.fromkeys((*options.pipeline.columns, *options.task.age_columns))
    check_names = set()
    for frame in database.iterate_frames():
        keys |= frame.automatic_row | frame.row
        check_names.update(frame.automatic_row.get("checks", ()))
    return [key for key in keys if key not in _METADATA_KEYS], [f"check_{name}" for name in sorted(check_names)]


def write_summaries(options: SegmentationOptions, files: OutputFiles) -> None:
    task, database, has_decisions = options.task, files.database, files.database.has_decisions()

    def iterate_rows() -> Iterator[Row]:
        return _iterate_rows(database, task.frame_ranking_column, include_automatic=has_decisions)

    def write_summary_table(name: str, columns: Sequence[str], rows: Iterable[Row]) -> None:
        with files.stage_summary(name) as path:
            write_table(path, columns, rows)

    measurement_columns, check_columns = list_columns(options, database)
    columns = [*LEADING_COLUMNS, *measurement_columns, *TRAILING_COLUMNS]
    columns += [BEST_FRAME_COLUMN, *check_columns] if task.frame_ranking_column else check_columns
    columns += [f"automatic_{column}" for column in ("status", *measurement_columns) if has_decisions]
    write_summary_table(layout.RESULTS, columns, iterate_rows())
    if task.part:
        part_columns = dict.fromkeys(("image", "frame", *(field.name for field in fields(task.part))))
        for *_, parts in database.iterate_parts():
            part_columns |= parts[0] if parts else {}
        part_rows = (
            part | {"image": image, "frame": index}
            for image, index, parts in database.iterate_parts()
            for part in parts
        )
        write_summary_table(layout.get_parts_table_name(options), list(part_columns), part_rows)
    if volume_columns := options.pipeline.volume_columns:
        columns = ["image", "status", "message", "slices", "slice_mm", *volume_columns.values()]
        write_summary_table(layout.VOLUMES, columns, _iterate_volume_rows(database, volume_columns))
    if options.optional_outputs.submission:
        rows = ({heading: row.get(column) for heading, column in task.submission.items()} for row in iterate_rows())
        write_summary_table(layout.SUBMISSION, list(task.submission), rows)
    with files.stage_summary(layout.REPORT) as path:
        write_page(
            path,
            iterate_rows(),
            columns=(*measurement_columns, "pixel_size_mm"),
            settings=database.get_note("settings"),
            pictures=(layout.PREVIEW, layout.OVERLAY),
            classes=options.pipeline.class_names,
            table=layout.RESULTS,
        )


def compute_volume(rows: Sequence[Row], volume_columns: Mapping[str, str], *, is_complete: bool) -> Row:
    """For each area column in mm², the sum over `rows` of area times slice spacing, in mm³. No sum omits a slice."""
    statuses = [row["status"] for row in rows]
    volume = {"slices": len(rows), "slice_mm": next(filter(None, (row.get("slice_mm") for row in rows)), None)}
    if "failed" in statuses or not is_complete:
        return volume | {"status": "failed", "message": "Not every slice has a result."}
    volume["status"] = "review"
    if problem := next(filter(None, (row.get("slice_problem") for row in rows)), None):
        return volume | {"slice_mm": None, "message": problem}
    if rejected_count := statuses.count("rejected"):
        return volume | {"message": f"{rejected_count} of its slices were rejected: correct them to get a volume."}
    if not all(row.get("pixel_size_mm") for row in rows):
        return volume | {"message": "The pixel size is unknown: pass --pixel-size."}
    if not all(row["slice_mm"] for row in rows):
        return volume | {"message": "The file does not state the distance between its slices: pass --slice-spacing."}
    for area_column, volume_column in volume_columns.items():
        if all(row.get(area_column) is not None for row in rows):
            volume[volume_column] = sum(row[area_column] * row["slice_mm"] for row in rows)
    review_count = statuses.count("review")
    return volume | ({"message": f"{review_count} of its slices need review."} if review_count else {"status": "ok"})


def mark_best_frame(rows: Sequence[Row], ranking_column: str) -> None:
    """Set `best_frame` to 1 in the row with the largest `ranking_column`, and to 0 in the other measured rows."""
    measured_rows = [row for row in rows if row.get(ranking_column) is not None]
    best_row = max(measured_rows, key=lambda row: row[ranking_column], default=None)
    for row in measured_rows:
        row[BEST_FRAME_COLUMN] = int(row is best_row)


def _iterate_rows(database: ResultDatabase, ranking_column: str, *, include_automatic: bool) -> Iterator[Row]:
    errors = database.get_file_errors()
    for file_stem, frames in groupby(database.iterate_frames(), attrgetter("file_stem")):
        rows = [compose_row(frame, include_automatic=include_automatic) for frame in frames]
        if ranking_column and len(rows) > 1:
            mark_best_frame(rows, ranking_column)
        if file_stem in errors:
            yield {"image": rows[0]["image"], "status": "failed", "message": errors[file_stem]}
        yield from rows


def _iterate_volume_rows(database: ResultDatabase, volume_columns: Mapping[str, str]) -> Iterator[Row]:
    for file_stem, frames in groupby(database.iterate_frames(), attrgetter("file_stem")):
        if len(rows := [frame.row for frame in frames]) > 1:
            record = database.get_file(file_stem)
            yield {"image": record.name} | compute_volume(
                rows, volume_columns, is_complete=len(rows) == record.frame_count
            )
