"""The Python interface: `segment` for one image, and `Segmenter` for many."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

import numpy as np
from numpy.typing import ArrayLike

from delineo.core.annotation import Annotation
from delineo.core.errors import InputError
from delineo.core.frame import Frame, PixelSize, Size, convert_to_pixel_size
from delineo.core.result import Result
from delineo.geometry.polygons import Curve
from delineo.inference.pipeline import Pipeline
from delineo.io.images import convert_array_to_frame, count_frames, read_frames
from delineo.tasks import load_pipeline

if TYPE_CHECKING:
    from delineo.tasks.typed_api import Image, SegmentFunction

type Polygons = ArrayLike | Sequence[ArrayLike]


def _parse_polygons(value: Any, parameter: str) -> list[Curve]:
    """One polygon or a list of them, as a list of arrays."""
    try:
        is_list = len(value) == 0 or np.ndim(value[0]) == 2
        return [np.asarray(polygon, float) for polygon in (value if is_list else [value])]
    except (TypeError, ValueError, LookupError):
        raise InputError(
            f"{parameter} must be a list of (x, y) points, or a list of such lists; got {type(value).__name__}."
        ) from None


def _parse_outline(outline: Any, main_class: str) -> Annotation:
    """A boolean array is a mask, and anything else is polygons. A mapping holds either for each class."""
    if isinstance(outline, Annotation):
        return outline
    outlines = outline if isinstance(outline, Mapping) else {main_class: outline}
    masks = {name: item for name, item in outlines.items() if isinstance(item, np.ndarray) and item.dtype == bool}
    contours = {name: _parse_polygons(item, "outline") for name, item in outlines.items() if name not in masks}
    return Annotation(contours, masks)


class Segmenter[M]:
    """A task with its model loaded. It may be called from several threads.

    `model` is a model directory, by default the shipped one. `threads` share each pass on the CPU; 0 uses every core.
    """

    def __init__(
        self, task: str, *, model: str | Path | None = None, device: str = "cpu", threads: int = 0, **options: Any
    ) -> None:
        self.pipeline: Pipeline[M] = load_pipeline(task, model)
        self.task, self.model = self.pipeline.task, self.pipeline.models[0]
        self.predictor = self.pipeline.create_predictor(device, threads=threads, **options)

    def __call__(
        self,
        image: Image,
        *,
        pixel_size: Size = None,
        polygon: Polygons | None = None,
        outline: Polygons | Mapping[str, Polygons] | Annotation | None = None,
        probability: bool = False,
    ) -> Result[M]:
        """Segment and measure one image: a file, or an array (rows, columns) or (rows, columns, 3).

        `pixel_size` is in millimetres, and overrides the file's. `polygon`, as (x, y) points near the boundary, is
        the snake's initial contour; a task with several objects takes a list of them. `outline` is measured as
        drawn, without the network: polygons or a boolean mask of the main class, or a mapping from class to either.
        """
        frame = self._read_frame(image, self._parse_pixel_size(pixel_size))
        if outline is None:
            polygons = [] if polygon is None else _parse_polygons(polygon, "polygon")
            return self.pipeline.segment_frames([frame], self.predictor, [polygons], probability=probability)[0]
        if polygon is not None or probability:
            raise InputError("outline is measured as drawn, so it cannot be combined with polygon or probability.")
        return self.pipeline.measure_annotation(frame, _parse_outline(outline, self.pipeline.class_names[0]))

    def frames(self, path: str | Path, *, pixel_size: Size = None, probability: bool = False) -> Iterator[Result[M]]:
        """A result for each page, frame or slice of a file."""
        for frame in read_frames(Path(path), pixel_size=self._parse_pixel_size(pixel_size)):
            yield from self.pipeline.segment_frames([frame], self.predictor, probability=probability)

    def _parse_pixel_size(self, value: Size) -> PixelSize | None:
        pixel_size = convert_to_pixel_size(value)
        self.task.validate_pixel_size(pixel_size)
        return pixel_size

    def _read_frame(self, image: Image, pixel_size: PixelSize | None) -> Frame:
        if not isinstance(image, str | PathLike):
            return convert_array_to_frame(image, pixel_size)
        if (frame_count := count_frames(Path(image))) != 1:
            raise InputError(f"The file has {frame_count} frames: `Segmenter.frames` gives a result for each.")
        return next(read_frames(Path(image), pixel_size=pixel_size))


def _type_by_task(function: Callable[..., Result[Any]]) -> SegmentFunction:
    return cast("SegmentFunction", function)


@_type_by_task
def segment(
    task: str, image: Image, *, model: str | Path | None = None, device: str = "cpu", **options: Any
) -> Result[Any]:
    """Load the model of `task` and run it on one image. `options` are those of calling a `Segmenter`."""
    return Segmenter[Any](task, model=model, device=device)(image, **options)
