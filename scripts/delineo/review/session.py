"""The operations of the review page on one output directory, independent of HTTP."""

from collections import Counter
from collections.abc import Mapping, Sequence
from functools import cached_property, lru_cache
from hashlib import blake2s
from os import fsencode
from threading import Lock
from typing import Any

import cv2
import numpy as np

from delineo.core.annotation import Annotation, Editor
from delineo.inference.pipeline import Pipeline
from delineo.inference.prediction import Prediction
from delineo.io.masks import encode_png
from delineo.report.colours import assign_legend_colours
from delineo.report.formatting import format_column_label, format_measurement
from delineo.review import messages, segments
from delineo.runs.directory import OutputDirectory

MAX_LOSSLESS_SAMPLES = 8_000_000
"""A larger image is displayed from a JPEG, since its PNG takes too long to encode. Measurements never use it."""
_STATUS_ORDER = {"review": 0, "failed": 2}


def list_components(pipeline: Pipeline[Any]) -> Sequence[Pipeline[Any]]:
    """The single-model pipelines of a composite `pipeline`, or else `pipeline` itself."""
    return getattr(pipeline, "components", [pipeline])


def _list_editors(pipeline: Pipeline[Any]) -> dict[str, Editor]:
    """The editors, followed by that of a derived main class, which a result without the subclasses needs."""
    main_class = pipeline.class_names[0]
    return pipeline.editors | {main_class: pipeline.editors.get(main_class, pipeline.task.default_editor)}


class ReviewSession:
    """Returns JSON-serialisable values. Request threads may call it concurrently."""

    def __init__(self, directory: OutputDirectory, reviewer: str) -> None:
        self.directory, self.reviewer, self._pipeline = directory, reviewer, directory.pipeline
        self._editors = {
            name: editor for part in list_components(self._pipeline) for name, editor in _list_editors(part).items()
        }
        self._frame_counts = Counter(frame.image for frame in directory.list_frames())
        self._decision_lock = Lock()
        self._predict_frame = lru_cache(maxsize=1)(self._run_network)

    def describe_run(self) -> dict[str, Any]:
        """The run's name, its editable classes, and the labels of its measurements."""
        pipeline, path = self._pipeline, self.directory.path.resolve()
        editors, colours = self._editors, assign_legend_colours(pipeline.class_names)
        has_artery_and_vein = all(editors.get(name) == "brush" for name in segments.VESSEL_CLASSES)
        classes = [
            {
                "name": name,
                "editor": editor,
                "colour": colours[name],
                "has_snake": component.has_field and editor in ("ellipse", "contours"),
                "is_single_instance": component.task.is_single_instance,
                "parent": segments.VESSEL if has_artery_and_vein and name in (segments.ARTERY, segments.VEIN) else None,
            }
            for component in list_components(pipeline)
            for name, editor in _list_editors(component).items()
        ]
        return {
            "id": blake2s(fsencode(path), digest_size=8).hexdigest(),
            "name": fsencode(path.name).decode(errors="replace"),
            "task": pipeline.task.name,
            "reviewer": self.reviewer,
            "classes": classes,
            "labels": list(map(format_column_label, self.directory.columns)),
            "can_switch_segments": has_artery_and_vein,
        }

    def has_frame(self, stem: str) -> bool:
        try:
            self.directory.get_row(stem)
        except KeyError:
            return False
        return True

    def list_frames(self) -> list[dict[str, Any]]:
        """Summaries in review order: undecided frames by status and decreasing doubt, then the decided ones."""
        frames = sorted(
            self.directory.list_frames(),
            key=lambda frame: (frame.decision != "automatic", _STATUS_ORDER.get(frame.status, 1), -(frame.doubt or 0)),
        )
        return [self._summarise_row(frame.stem, frame._asdict()) for frame in frames]

    def load_frame_state(self, stem: str) -> dict[str, Any]:
        """A frame's editable classes, summary, measurements and annotation. The last is None if it failed."""
        # The row is read first: a concurrent save then causes a revision conflict, and never a silent overwrite.
        row = self.directory.get_row(stem)
        annotation = self.directory.load_annotation(stem)
        stored_names, editable_names = annotation.class_names if annotation else (), self._pipeline.editors.keys()
        return {
            "class_names": list(editable_names if editable_names >= {*stored_names} else stored_names),
            "summary": self._summarise_row(stem, row),
            "reviewer": row.get("reviewer"),
            "decided_at": row.get("decided_at"),
            "measurements": self._format_measurements(row),
            "automatic_measurements": self._format_measurements(row, "automatic_"),
            "has_input": self.directory.has_input(stem),
            "annotation": annotation and messages.encode_annotation(annotation, self._editors),
        }

    def encode_image(self, stem: str) -> tuple[bytes, str]:
        """The frame at full resolution, and its media type."""
        pixels = self.directory.load_frame(stem).pixels
        if pixels.size <= MAX_LOSSLESS_SAMPLES:
            return encode_png(pixels), "image/png"
        bgr = cv2.cvtColor(pixels, cv2.COLOR_RGB2BGR) if pixels.ndim == 3 else pixels
        return cv2.imencode(".jpg", bgr, [cv2.IMWRITE_JPEG_QUALITY, 97])[1].tobytes(), "image/jpeg"

    def measure_annotation(self, stem: str, message: messages.AnnotationMessage) -> list[str]:
        """The formatted measurements of an edit, which is not stored."""
        _, row = self.directory.measure_annotation(stem, self._decode_annotation(stem, message))
        return self._format_measurements(row)

    def save_decision(self, stem: str, request: messages.DecisionRequest) -> dict[str, Any]:
        """Store a decision, and return the frame's new state."""
        annotation = self._decode_annotation(stem, request.annotation) if request.annotation else None
        with self._decision_lock:  # The state returned must be that of this decision, and not of another tab's.
            self.directory.save_decision(
                stem, request.decision, reviewer=self.reviewer, revision=request.revision, annotation=annotation
            )
            return self.load_frame_state(stem)

    def trace_contour(self, stem: str, request: messages.SnakeRequest) -> messages.AnnotationMessage:
        """The contour of a snake that starts at the requested point, in the geometry of its class's editor."""
        contour = self._pipeline.trace_contour(self._predict_frame(stem), (request.x, request.y), request.class_name)
        return messages.encode_annotation(Annotation({request.class_name: [contour]}), self._editors)

    def switch_segment(self, stem: str, request: messages.SwitchRequest) -> dict[str, list[int]]:
        """The artery and vein masks after switching the segment at the requested point."""
        shape = self.directory.load_frame(stem).shape
        masks = {
            name: messages.decode_mask(request.masks[name], shape) if name in request.masks else np.zeros(shape, bool)
            for name in segments.VESSEL_CLASSES
        }
        switched = segments.switch_segment(masks, (request.x, request.y), request.radius)
        return {name: messages.encode_mask(mask) for name, mask in switched.items()}

    @cached_property
    def _predictor(self) -> Any:
        return self._pipeline.create_predictor()

    def _run_network(self, stem: str) -> Prediction:
        return self._pipeline.predict_batch([self.directory.load_frame(stem)], self._predictor)[0]

    def _decode_annotation(self, stem: str, message: messages.AnnotationMessage) -> Annotation:
        return messages.decode_annotation(message, self._editors, self.directory.load_frame(stem).shape)

    def _format_measurements(self, row: Mapping[str, Any], prefix: str = "") -> list[str]:
        return [format_measurement(column, row.get(prefix + column)) for column in self.directory.columns]

    def _summarise_row(self, stem: str, row: Mapping[str, Any]) -> dict[str, Any]:
        is_multi_frame = self._frame_counts[row["image"]] > 1 or row["frame"]
        return {
            "stem": stem,
            "name": f"{row['image']}, frame {row['frame']}" if is_multi_frame else row["image"],
            "message": row.get("message") or "",
            **{key: row[key] for key in ("status", "decision", "revision")},
        }
