"""Review decisions: measuring a drawn annotation, storing a decision, and carrying it over to a rerun."""

import getpass
import logging
from collections.abc import Collection
from dataclasses import replace
from datetime import datetime
from itertools import groupby
from operator import attrgetter
from typing import Any, get_args

from delineo.core.annotation import Annotation
from delineo.core.errors import DelineoError, InputError, validate_choice
from delineo.core.frame import Frame
from delineo.core.result import Result
from delineo.report.preview import encode_preview
from delineo.runs import layout
from delineo.runs.frame_loading import PREVIEW_REASON, iterate_stored_frames, record_input_digest
from delineo.runs.records import Decision, FrameState, Row, StoredResult
from delineo.runs.result_database import OutputOwner
from delineo.runs.result_encoding import CALIBRATION_KEYS, create_row, decode_result, encode_result
from delineo.runs.result_store import ResultStore

log = logging.getLogger(__name__)

REJECTED_MESSAGE = "The result was rejected in review."


def load_result(store: ResultStore, state: FrameState, *, automatic: bool = False) -> Result[None] | None:
    """A frame's current or automatic masks and contours. A rejected frame gives its automatic ones."""
    stored_result = store.database.get_result(state.stem, automatic=automatic or state.decision == "rejected")
    return decode_result(stored_result.annotation_files, state.stem)


def measure_annotation(
    store: ResultStore, state: FrameState, frame: Frame, annotation: Annotation
) -> tuple[Result[Any], Row]:
    result = store.options.pipeline.measure_annotation(frame, annotation)
    age_weeks = store.database.get_file(state.file_stem).parameters.age_weeks
    return result, create_row(store.options.pipeline, result, frame, state.stem, age_weeks)


def save_decision(
    store: ResultStore,
    state: FrameState,
    decision: Decision,
    frame: Frame | None,
    annotation: Annotation | None,
    *,
    reviewer: str | None,
    outline_digest: str | None = None,
) -> None:
    """Commit a decision, then write the frame's files. `accepted` and `corrected` need the `frame`.

    Accepting a corrected frame keeps the correction and its author. `reviewer` defaults to the login name.
    """
    validate_choice("decision", decision, get_args(Decision.__value__))
    if (decision == "corrected") != (annotation is not None):
        raise InputError(f"An annotation is required for the decision 'corrected' and no other; got {decision!r}.")
    decided_at = datetime.now().astimezone().isoformat(timespec="seconds")
    author: tuple[str | None, str | None] = reviewer or getpass.getuser(), decided_at
    result: StoredResult | None = None
    if decision == "rejected":
        result = StoredResult({"status": "rejected", "message": REJECTED_MESSAGE, "stem": state.stem})
    elif decision == "automatic":
        author = None, None
    elif frame is None:
        raise ValueError(f"frame is required for the decision {decision!r}.")
    elif annotation is not None:
        result = encode_result(store.options.task, *measure_annotation(store, state, frame, annotation))
    elif state.decision == "corrected":
        result = _confirm_result(store, state, frame)
        decision, author = "corrected", (state.reviewer, state.decided_at)
    else:
        result = _confirm_result(store, state, frame)
    state = replace(state, reviewer=author[0], decided_at=author[1])
    state = replace(state, decision=decision, outline_digest=outline_digest or state.outline_digest)
    _commit_decision(store, state, result)
    if frame and not (store.directory / (name := layout.PREVIEW.format(state.stem))).exists():
        store.files.write_file(name, encode_preview(frame.pixels), OutputOwner(state.file_stem, state.stem))


def remeasure_decisions(store: ResultStore, file_stems: Collection[str]) -> None:
    """Measure the accepted and corrected annotations of `file_stems` again where the options or the model changed."""
    for file_stem, group in groupby(store.database.list_outdated_decisions(), attrgetter("file_stem")):
        if file_stem not in file_stems:
            continue
        states = {state.index: state for state in group}
        try:
            for frame in iterate_stored_frames(store, list(states.values())):
                if state := states.get(frame.index):
                    _commit_decision(store, state, _confirm_result(store, state, frame))
        except DelineoError as error:
            log.warning("The decisions on %r keep their earlier measurements: %s", file_stem, error)


def _confirm_result(store: ResultStore, state: FrameState, frame: Frame) -> StoredResult:
    """A frame's current annotation, with the status that it has as a drawn one.

    Its measurements are kept, since some need the network's sub-pixel output, unless the calibration has changed or
    the annotation is a correction.
    """
    database, pipeline = store.database, store.options.pipeline
    automatic_result = database.get_result(state.stem, automatic=True)
    current_result = automatic_result if state.decision == "rejected" else database.get_result(state.stem)
    if (shapes := decode_result(current_result.annotation_files, state.stem)) is None:
        raise InputError(f"{state.stem} has no result to accept: correct it or reject it.")
    if PREVIEW_REASON in frame.review_reasons:
        return current_result
    result, row = measure_annotation(store, state, frame, pipeline.create_annotation(shapes))
    if state.decision != "corrected":
        for candidate in (automatic_result, current_result):
            has_same_calibration = all(candidate.row.get(key) == row.get(key) for key in CALIBRATION_KEYS)
            if has_same_calibration and _select_masks(candidate) == _select_masks(current_result):
                updates = {key: row[key] for key in ("status", "message", "slice_mm", "slice_problem")}
                return replace(candidate, row=candidate.row | updates)
    # The masks stay as they were saved, since rasterising the rounded contours would move some pixels.
    new_result = encode_result(store.options.task, result, row)
    return replace(new_result, annotation_files={**new_result.annotation_files, **_select_masks(current_result)})


def _select_masks(result: StoredResult) -> dict[str, bytes]:
    return {name: data for name, data in result.annotation_files.items() if name.endswith(".png")}


def _commit_decision(store: ResultStore, state: FrameState, result: StoredResult | None) -> None:
    database = store.database
    with database.begin_transaction():
        record_input_digest(store, state)
        database.add_decision(
            state.stem,
            state.decision,
            result,
            reviewer=state.reviewer,
            decided_at=state.decided_at,
            outline_digest=state.outline_digest,
            fingerprint=database.get_file(state.file_stem).fingerprint,
        )
        database.mark_stale("frame", state.stem)
        database.mark_stale("file", state.file_stem)
        database.mark_stale("summaries")
    store.refresh_frame_outputs()
