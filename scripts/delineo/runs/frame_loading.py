"""Reloads the frames of stored results, from their input files or, if those are missing, from their previews."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from delineo.core.errors import InputError
from delineo.core.frame import Frame, PixelSize
from delineo.geometry.grid import resize_image
from delineo.io.images import read_frames
from delineo.runs import layout
from delineo.runs.digests import compute_file_digest, read_file_stamp
from delineo.runs.input_files import read_input_frames
from delineo.runs.records import FileRecord, FrameState
from delineo.runs.relocation import locate_input
from delineo.runs.result_encoding import decode_result
from delineo.runs.result_store import ResultStore

PREVIEW_REASON = "The input file is missing or has changed, so this outline was measured on the preview."


def locate_frame_input(store: ResultStore, state: FrameState) -> tuple[FileRecord, Path | None]:
    record = store.database.get_file(state.file_stem)
    return record, locate_input(record, store.directory, store.inputs)


def iterate_stored_frames(store: ResultStore, states: Sequence[FrameState]) -> Iterator[Frame]:
    """The frames of the one file that `states` belong to, in order, up to the last of `states`.

    Frames that precede one of `states` are decoded anyway, so they are yielded too.
    """
    record, path = locate_frame_input(store, states[0])
    if path is None:
        yield from (_load_preview_frame(store, state) for state in states)
        return
    for frame in read_input_frames(path, record.parameters):
        yield frame
        if frame.index == states[-1].index:
            return
    raise InputError(f"{record.name} has no frame {states[-1].index}.")


def record_input_digest(store: ResultStore, state: FrameState) -> None:
    """Bind a decision to its input's content, which format 1 did not record."""
    record = store.database.get_file(state.file_stem)
    if not record.digest and (path := locate_input(record, store.directory, store.inputs)):
        store.database.upsert_file(replace(record, stamp=read_file_stamp(path), digest=compute_file_digest(path)))


def _load_preview_frame(store: ResultStore, state: FrameState) -> Frame:
    """The preview, enlarged to the size of the mask, with the row's calibration."""
    stored_result = store.database.get_result(state.stem, automatic=True)
    result, row = decode_result(stored_result.annotation_files, state.stem), stored_result.row
    path = store.directory / layout.PREVIEW.format(state.stem)
    if result is None or not path.exists():
        raise InputError(f"The input file {state.image} is missing or has changed, and it has no preview.")
    has_size = row.get("pixel_size_mm") is not None
    return Frame(
        resize_image(next(read_frames(path)).pixels, (result.mask.shape[1], result.mask.shape[0])),
        PixelSize(row["pixel_size_mm"], row["pixel_size_y_mm"], row["pixel_size_source"]) if has_size else None,
        state.index,
        review_reasons=(PREVIEW_REASON,),
        slice_mm=row.get("slice_mm"),
        slice_problem=row.get("slice_problem", ""),
    )
