"""What the tasks on fundus photographs share: the field of view, the image quality and the units of length."""

from collections.abc import Mapping
from typing import ClassVar

from delineo.core.config import ModelConfig
from delineo.core.frame import Frame
from delineo.inference.task import Task
from delineo.preprocessing.foreground import Foreground
from delineo.quality.image_quality import compute_image_quality

type Values = dict[str, float | str | None]
"""Measurements by column name."""


class FundusPhotographTask[M](Task[M]):
    modality = "fundus"
    has_circular_fov = True
    pixel_size_limits_mm = (1e-4, 0.5)
    snomed_keywords: ClassVar[Mapping[str, str]] = {
        "disc": "OpticNerveHead",
        "fovea": "FoveaCentralis",
        "vessel": "BloodVessel",
        "artery": "Artery",
        "vein": "Vein",
    }

    def get_columns(self, config: ModelConfig) -> tuple[str, ...]:
        """The fields of `measurements`, with `empty_reason` last."""
        return tuple(sorted(super().get_columns(config), key=lambda name: name == "empty_reason"))

    def assess_image(self, frame: Frame, foreground: Foreground) -> Mapping[str, float]:
        return {"image_quality": compute_image_quality(frame, foreground)}


def convert_length(name: str, length: float | None, frame: Frame, disc_diameter: float | None = None) -> Values:
    """The columns `name`_px, `name`_mm and, given `disc_diameter`, `name`_dd. Both lengths are in pixel widths."""
    scales = {"px": 1.0, "mm": convert_to_mm(1, frame)}
    if disc_diameter:
        scales["dd"] = 1 / disc_diameter
    return {f"{name}_{unit}": length * scale for unit, scale in scales.items() if length is not None and scale}


def convert_to_mm(length: float, frame: Frame) -> float | None:
    """A `length` in pixel widths, or None without a pixel size."""
    return length * frame.pixel_size.x if frame.pixel_size else None


def get_fov_width(frame: Frame, foreground: Foreground) -> float:
    """The longer side of the photograph's bounding box, in pixel widths."""
    width, height = foreground.box.size
    return max(width, height * frame.aspect)
