"""The options of `delineo segment`, validated before any input is read."""

from dataclasses import dataclass
from importlib import import_module
from os import PathLike
from pathlib import Path
from typing import Any

from delineo import __version__
from delineo.core.config import InitialContour
from delineo.core.errors import InputError
from delineo.core.frame import Size, convert_to_pixel_size
from delineo.io.tables.pixel_sizes import parse_pixel_size
from delineo.models.onnx_backend import resolve_precision
from delineo.tasks import load_pipeline

OUTPUT_FORMAT = 2
MAX_SLICE_SPACING_MM = 10
"""A larger value is most likely in micrometres."""

type PathArgument = str | PathLike[str]


@dataclass(frozen=True, kw_only=True)
class OptionalOutputs:
    """The outputs that are written only on request."""

    probabilities: bool = False
    fields: bool = False
    submission: bool = False
    dicom: bool = False


class SegmentationOptions:
    """A task, its pipeline, and the options that determine the results."""

    def __init__(
        self,
        task: str,
        *,
        model: PathArgument | None = None,
        device: str = "cpu",
        precision: str | None = None,
        pixel_size: Size | str = None,
        pixel_sizes: PathArgument | None = None,
        slice_spacing: float | None = None,
        start: InitialContour | None = None,
        polygons: PathArgument | None = None,
        outlines: PathArgument | None = None,
        reviewer: str | None = None,
        **optional_outputs: bool,
    ) -> None:
        if pixel_size is not None and pixel_sizes:
            raise InputError(f"Pass pixel_size or pixel_sizes, not both; got {pixel_size!r} and {str(pixel_sizes)!r}.")
        self.model_directory, self.pixel_sizes, self.polygons, self.outlines = (
            Path(path) if path else None for path in (model, pixel_sizes, polygons, outlines)
        )
        self.pipeline = load_pipeline(task, model=self.model_directory, start=start)
        self.task = self.pipeline.task
        self.pixel_size = (
            parse_pixel_size(pixel_size) if isinstance(pixel_size, str) else convert_to_pixel_size(pixel_size)
        )
        self.device, self.precision = str(device), precision
        precisions = {resolve_precision(model, self.device, precision) for model in self.pipeline.models}
        self.resolved_precision = "+".join(sorted(precisions))
        self.slice_spacing_mm, self.reviewer = slice_spacing, reviewer
        self.optional_outputs = OptionalOutputs(**optional_outputs)
        for option, value, is_supported, capability in (
            ("start", start, self.task.has_contours, "initial contour"),
            ("polygons", polygons, self.pipeline.has_field, "snake"),
            ("slice-spacing", slice_spacing, self.pipeline.volume_columns, "volume measurement"),
            ("fields", self.optional_outputs.fields, self.pipeline.has_field, "force field"),
            ("probabilities", self.optional_outputs.probabilities, self.pipeline.has_probability, "region output"),
            ("submission", self.optional_outputs.submission, self.task.submission, "challenge table"),
        ):
            if value and not is_supported:
                raise InputError(f"--{option} does not apply: this {task} model has no {capability}.")
        self.task.validate_pixel_size(self.pixel_size)
        if slice_spacing is not None and not 0 < slice_spacing <= MAX_SLICE_SPACING_MM:
            raise InputError(
                f"--slice-spacing must be above 0 and at most {MAX_SLICE_SPACING_MM} millimetres; got {slice_spacing}."
            )
        if self.optional_outputs.dicom:
            import_module("delineo.io.dicom.derivation")  # Raises an error that names the extra to install.

    @property
    def settings(self) -> dict[str, Any]:
        """The part of `run.json` that a rerun is compared with."""
        return {
            "format": OUTPUT_FORMAT,
            "version": __version__,
            "task": self.task.name,
            "model_sha256": self.pipeline.digest,
            "precision": self.resolved_precision,
            "options": {
                "model": bool(self.model_directory),
                "precision": self.precision,
                "pixel_size": self.pixel_size and [self.pixel_size.x, self.pixel_size.y],
                "pixel_sizes": bool(self.pixel_sizes),
                "slice_spacing": self.slice_spacing_mm,
                "start": self.pipeline.config.start if self.task.has_contours else None,
                "polygons": bool(self.polygons),
                **vars(self.optional_outputs),
            },
        }
