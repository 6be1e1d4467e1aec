"""The work on each frame: decoding, prediction, postprocessing and writing its files. It needs no database."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from threading import Lock
from typing import Any

from delineo.core.errors import InputError
from delineo.core.frame import Frame
from delineo.core.result import Result
from delineo.geometry.polygons import Curve
from delineo.inference.prediction import Prediction
from delineo.io.images import count_frames
from delineo.io.labels import read_polygons
from delineo.io.masks import encode_png
from delineo.io.names import normalise_file_name
from delineo.report.field import draw_field
from delineo.report.preview import encode_preview
from delineo.runs import layout
from delineo.runs.digests import compute_digest, compute_file_digest
from delineo.runs.input_files import InputFile, read_input_frames
from delineo.runs.options import SegmentationOptions
from delineo.runs.output_files import is_fatal_output_error, write_output
from delineo.runs.records import FrameRecord, StoredResult
from delineo.runs.result_encoding import create_assessment, create_failure_row, create_row, encode_result

_PLOT_LOCK = Lock()  # Matplotlib is not thread-safe.


@dataclass(frozen=True)
class FrameWorkItem:
    """Frame `index` of a file's `frame_count`, or the error that prevented its decoding."""

    file: InputFile
    index: int
    frame_count: int
    frame: Frame | Exception

    @property
    def stem(self) -> str:
        return layout.format_frame_stem(self.file.stem, self.index, self.frame_count)

    @property
    def pixel_count(self) -> int:
        return self.frame.shape[0] * self.frame.shape[1] if isinstance(self.frame, Frame) else 0

    def read_polygons(self) -> list[Curve]:
        """The initial contours of this frame, or else of its file."""
        paths = (self.file.polygons.get(normalise_file_name(stem)) for stem in (self.stem, self.file.stem))
        path = next(filter(None, paths), None)
        return read_polygons(path) if path else []


def read_work_items(files: Iterable[InputFile]) -> Iterator[FrameWorkItem]:
    """One item for each frame that has no valid result."""
    for file in files:
        decoded_count, frame_count = 0, file.frame_count or 1
        try:
            if file.error:
                raise InputError(file.error)
            frame_count = count_frames(Path(file.path))
            file.digest = file.digest or compute_file_digest(file.path)
            for frame in read_input_frames(Path(file.path), file.parameters):
                decoded_count += 1
                if frame.index not in file.completed_frames:
                    yield FrameWorkItem(file, frame.index, frame_count, frame)
        except Exception as error:
            for index in range(decoded_count, frame_count):
                if index not in file.completed_frames:
                    yield FrameWorkItem(file, index, frame_count, error.with_traceback(None))


def map_with_error_isolation[A, B](
    process_batch: Callable[[list[A]], Sequence[B]], items: Sequence[A | Exception]
) -> list[B | Exception]:
    """Process `items` as one batch, or one at a time if that raises. An exception replaces the output of its item."""
    valid_items = [item for item in items if not isinstance(item, Exception)]
    outputs: Iterator[B | Exception]
    try:
        outputs = iter(process_batch(valid_items) if valid_items else ())
    except Exception as error:
        retries = (map_with_error_isolation(process_batch, [item])[0] for item in valid_items)
        outputs = iter([error] if len(valid_items) == 1 else list(retries))
    return [item if isinstance(item, Exception) else next(outputs) for item in items]


def predict_work_items(
    items: Sequence[FrameWorkItem], predict_batch: Callable[[list[Any]], list[Prediction]]
) -> list[Prediction | Exception]:
    """`predict_batch` receives the items that were decoded."""
    return map_with_error_isolation(
        predict_batch, [item if isinstance(item.frame, Frame) else item.frame for item in items]
    )


def postprocess_work_items(
    options: SegmentationOptions,
    output_directory: Path,
    items: Sequence[FrameWorkItem],
    predictions: Sequence[Prediction | Exception],
) -> list[FrameRecord]:
    """Segment and measure a batch, and write each frame's files. Raises only if the output directory is unwritable."""
    has_probability = options.optional_outputs.probabilities
    results = map_with_error_isolation(
        lambda batch: options.pipeline.postprocess_predictions(batch, probability=has_probability), predictions
    )
    return [
        _create_record(options, output_directory, *values) for values in zip(items, predictions, results, strict=True)
    ]


def _create_record(
    options: SegmentationOptions,
    output_directory: Path,
    item: FrameWorkItem,
    prediction: Any,
    result: Result[Any] | Exception,
) -> FrameRecord:
    digests: dict[str, str] = {}
    try:
        if isinstance(result, Exception):
            stored_result = StoredResult(create_failure_row(result))
        else:
            row = create_row(options.pipeline, result, prediction.frame, item.stem, item.file.parameters.age_weeks)
            stored_result = encode_result(
                options.task, result, row | create_assessment(result, options.pipeline.digest)
            )
            files = _encode_images(options, output_directory, item.stem, prediction, result)
            if item.stem not in item.file.decided_stems:
                files |= stored_result.annotation_files
            for name, data in files.items():
                digests[name] = write_output(output_directory, name, data)
    except Exception as error:
        if is_fatal_output_error(error):
            raise
        while digests:
            (output_directory / digests.popitem()[0]).unlink()
        stored_result = StoredResult(create_failure_row(error))
    return FrameRecord(
        item.file.stem, item.stem, item.index, item.frame_count, stored_result, digests, item.file.digest
    )


def _encode_images(
    options: SegmentationOptions, output_directory: Path, stem: str, prediction: Prediction, result: Result[Any]
) -> dict[str, bytes]:
    """The outputs of a frame that no review decision changes, by name."""
    files = {layout.PREVIEW.format(stem): encode_preview(prediction.frame.pixels)}
    if result.probability is not None:
        files[layout.PROBABILITY.format(stem)] = encode_png(result.probability)
    if options.optional_outputs.fields:
        plot_path = output_directory / f"{layout.TEMPORARY_PREFIX}{compute_digest(stem.encode())}.png"
        with _PLOT_LOCK:
            draw_field(options.pipeline, prediction, plot_path)
        files[layout.FIELD.format(stem)] = plot_path.read_bytes()
        plot_path.unlink()
    return files
