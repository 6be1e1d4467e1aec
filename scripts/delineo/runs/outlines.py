"""`--outlines`: a person's final contours and masks, which are measured as drawn and stored as decisions."""

import json
import logging
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from delineo.core.annotation import Annotation
from delineo.core.errors import DelineoError, InputError
from delineo.core.frame import Frame
from delineo.core.result import Result
from delineo.geometry.polygons import Curve
from delineo.io.decoder_errors import translate_read_errors
from delineo.io.images import count_frames
from delineo.io.label_images import read_label_images
from delineo.io.labels import read_mask, read_polygons
from delineo.io.names import get_image_stem, has_image_suffix, normalise_file_name
from delineo.io.tables.reader import read_text
from delineo.runs import layout
from delineo.runs.decisions import load_result, save_decision
from delineo.runs.digests import compute_digest, compute_file_digest
from delineo.runs.frame_loading import iterate_stored_frames
from delineo.runs.input_files import POLYGON_SUFFIXES
from delineo.runs.records import Decision, FrameState
from delineo.runs.result_encoding import get_masks_by_class
from delineo.runs.result_store import ResultStore

log = logging.getLogger(__name__)

type Geometry = NDArray[np.bool_] | list[Curve]
"""A mask (rows, columns), or contours of (points, 2)."""


class OutlineFile(NamedTuple):
    path: Path
    class_name: str
    key: str
    """The normalised stem of an input file or of one of its frames."""


def find_outlines(
    outlines: Path, file_stems: Collection[str], class_names: Sequence[str], input_paths: Collection[str]
) -> dict[str, list[OutlineFile]]:
    """The outline files of each input, by its stem. `outlines` is a directory, or one file for the only input.

    `input_paths`, which are absolute, are not taken for masks.
    """
    stems_by_key = {normalise_file_name(stem): stem for stem in file_stems}
    if not outlines.exists():
        raise InputError(f"--outlines {outlines} does not exist.")
    if not outlines.is_dir():
        if len(file_stems) > 1:
            raise InputError(
                f"--outlines {outlines} is one file, but there are {len(file_stems)} inputs: pass a directory."
            )
        return {stem: [OutlineFile(outlines, class_names[0], key)] for key, stem in stems_by_key.items()}
    prefixes = dict.fromkeys(("", "masks/", "contours/"), class_names[0])
    for name in class_names:
        prefixes |= {normalise_file_name(f"{parent}{name}/"): name for parent in ("", f"{layout.CLASS_MASKS}/")}
    matches = defaultdict(list)
    outlines = outlines.resolve()
    for path in sorted(path for path in outlines.rglob("[!.]*") if str(path) not in input_paths):
        name = normalise_file_name(path.relative_to(outlines).as_posix())
        if not path.is_file() or not (_is_polygon_file(path) or has_image_suffix(name)):
            continue
        name = name.removesuffix(path.suffix.lower()) if _is_polygon_file(path) else get_image_stem(name)
        for prefix, class_name in prefixes.items():
            key = name.removeprefix(prefix)
            if name.startswith(prefix) and (
                stem := stems_by_key.get(key) or stems_by_key.get(layout.remove_frame_suffix(key))
            ):
                matches[stem].append(OutlineFile(path, class_name, key))
                break
        else:
            log.warning(
                "%r is not used: its path names no input, or no class of %s.", str(path), ", ".join(class_names)
            )
    if not matches:
        raise InputError(f"No contour or mask file in --outlines {outlines} has the stem of an input.")
    return matches


def apply_outlines(store: ResultStore, outlines_by_stem: Mapping[str, Sequence[OutlineFile]]) -> list[str]:
    """Store a decision for each frame whose outline files are new or changed, and return the errors."""
    errors = []
    for file_stem, outlines in outlines_by_stem.items():
        try:
            errors += _apply_file_outlines(store, list(store.database.iterate_frames(file_stem)), outlines)
        except DelineoError as error:
            errors.append(f"{file_stem!r}: {error}")
    return errors


def _apply_file_outlines(
    store: ResultStore, states: Sequence[FrameState], outlines: Sequence[OutlineFile]
) -> list[str]:
    """An outline file with the stem of a multi-frame input is a stack, which has one mask for each frame."""
    frame_keys = {normalise_file_name(state.stem) for state in states}
    stacks = [outline for outline in outlines if outline.key not in frame_keys]
    for path, _, key in stacks:
        if (
            key != normalise_file_name(states[0].file_stem)
            or _is_polygon_file(path)
            or count_frames(path) != len(states)
        ):
            raise InputError(
                f"{path.name} fits no frame of an input with {len(states)} frames. Name it like {states[0].stem}, "
                "or supply a stack with one mask for each frame."
            )
    outline_digests = {outline: (outline.class_name, compute_file_digest(outline.path)) for outline in outlines}
    pending = {}
    for state in states:
        key = normalise_file_name(state.stem)
        frame_outlines = [outline for outline in outlines if outline.key == key]
        digest = compute_digest(ascii([outline_digests[outline] for outline in frame_outlines + stacks]).encode())
        if (frame_outlines or stacks) and digest != state.outline_digest:
            pending[state.index] = state, frame_outlines, digest
    if not pending:
        return []
    errors, stack_readers = [], [enumerate(read_label_images(outline.path)) for outline in stacks]
    for frame in iterate_stored_frames(store, [state for state, *_ in pending.values()]):
        if frame.index not in pending:
            continue
        state, frame_outlines, digest = pending[frame.index]
        geometries: list[tuple[str, Geometry]] = [
            (outline.class_name, next(label for index, label in reader if index == frame.index).convert_to_mask()[0])
            for outline, reader in zip(stacks, stack_readers, strict=True)
        ]
        try:
            geometries += [item for outline in frame_outlines for item in _read_geometries(outline, frame)]
            annotation = _merge_geometries(store, state, geometries)
            decision: Decision = "accepted" if annotation is None else "corrected"
            reviewer = store.options.reviewer
            save_decision(store, state, decision, frame, annotation, reviewer=reviewer, outline_digest=digest)
        except DelineoError as error:
            errors.append(f"{state.stem!r}: {error}")
    return errors


def _is_polygon_file(path: Path) -> bool:
    return path.suffix.lower() in POLYGON_SUFFIXES


def _read_geometries(outline: OutlineFile, frame: Frame) -> Iterator[tuple[str, Geometry]]:
    """The geometry of each class in an outline file. A JSON file may hold further classes in `class_contours`."""
    path = outline.path
    if not _is_polygon_file(path):
        yield outline.class_name, read_mask(path)
        return
    yield outline.class_name, read_polygons(path)
    if path.suffix.lower() == ".json" and isinstance(content := json.loads(read_text(path)), dict):
        height, width = frame.shape
        if (size := (content.get("width", width), content.get("height", height))) != (width, height):
            raise InputError(f"{path.name} is for an image of {size[0]}×{size[1]} pixels, not {width}×{height}.")
        with translate_read_errors(
            f"class_contours in {path.name}", problem="is not a list of contours for each class"
        ):
            class_contours = {
                name: [np.array(points, np.float64) for points in contours]
                for name, contours in content.get("class_contours", {}).items()
            }
        yield from class_contours.items()


def _merge_geometries(
    store: ResultStore, state: FrameState, geometries: Sequence[tuple[str, Geometry]]
) -> Annotation | None:
    """The current annotation with the supplied classes replaced, or None if they equal it.

    A class may be supplied twice, as in a copy of `masks` and `contours`, if only one of the two was edited.
    """
    pipeline = store.options.pipeline
    main_class = pipeline.class_names[0]
    current_result, automatic_result = load_result(store, state), load_result(store, state, automatic=True)
    edits, reversions = {}, {}
    for name, geometry in geometries:
        if _is_unchanged(current_result, main_class, name, geometry):
            continue
        if _is_unchanged(automatic_result, main_class, name, geometry):
            reversions[name] = geometry
        elif name in edits:
            raise InputError(f"Two outline files change the class {name!r}: keep one.")
        else:
            edits[name] = geometry
    if not (changes := edits or reversions):
        return None
    # A derived class, such as the union of two others, is used only if no class that determines it was supplied.
    editable_changes = {name: geometry for name, geometry in changes.items() if name in pipeline.editors}
    for name in changes:
        if name not in pipeline.class_names:
            raise InputError(f"Expected classes among {', '.join(pipeline.class_names)}, but got {name!r}.")
    changes = editable_changes or changes
    annotation = Annotation(
        contours={name: geometry for name, geometry in changes.items() if isinstance(geometry, list)},
        masks={name: geometry for name, geometry in changes.items() if not isinstance(geometry, list)},
    )
    if current_result and editable_changes:
        return pipeline.update_annotation(pipeline.create_annotation(current_result), annotation)
    return annotation


def _is_unchanged(result: Result[Any] | None, main_class: str, name: str, geometry: Geometry) -> bool:
    if result is None:
        return False
    masks = get_masks_by_class(result, main_class)
    if name not in masks:
        return False
    if not isinstance(geometry, list):
        return np.array_equal(geometry, masks[name])
    contours = result.contours if name == main_class else result.class_contours.get(name, ())
    if not geometry:
        return not masks[name].any()
    return len(contours) == len(geometry) and all(map(np.array_equal, contours, geometry))
