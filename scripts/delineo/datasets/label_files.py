"""Reads an image together with its label files."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import lru_cache
from pathlib import Path

from delineo.core.config import LabelValues
from delineo.core.errors import InputError
from delineo.core.frame import Frame, PixelSize
from delineo.datasets.cases import LabelledImage, Mask, create_unlabelled_image
from delineo.geometry.polygons import Curve, rasterise_polygons
from delineo.io.images import count_frames, read_frames
from delineo.io.label_images import LabelImage, read_label_images
from delineo.io.labels import read_mask, read_polygons

POLYGON_SUFFIXES = (".txt", ".csv", ".json")


def is_polygon_file(path: Path) -> bool:
    return path.suffix.lower() in POLYGON_SUFFIXES


@lru_cache(maxsize=1)
def _read_frame_stack(path: Path, pixel_size: PixelSize | None, _modified_ns: int) -> list[Frame]:
    return list(read_frames(path, pixel_size=pixel_size))


@lru_cache(maxsize=8)
def _read_label_stack(path: Path, _modified_ns: int) -> list[LabelImage]:
    return list(read_label_images(path))


def read_frame(path: Path, frame_index: int | None = None, pixel_size: PixelSize | None = None) -> Frame:
    """A file's only frame, or the one at `frame_index`. The last multi-frame file stays decoded."""
    if frame_index is not None:
        return _read_frame_stack(path, pixel_size, path.stat().st_mtime_ns)[frame_index]
    if (frame_count := count_frames(path)) != 1:
        raise InputError(f"it has {frame_count} frames; give each labelled frame a file of its own")
    return next(read_frames(path, pixel_size=pixel_size))


def read_label_image(path: Path, frame_index: int | None = None) -> LabelImage:
    if frame_index is not None:
        return _read_label_stack(path, path.stat().st_mtime_ns)[frame_index]
    if (frame_count := count_frames(path)) != 1:
        raise InputError(f"it has one frame, but its label has {frame_count}")
    return next(read_label_images(path))


def _rasterise_outlines(frame: Frame, outlines: list[Curve]) -> LabelledImage:
    labelled = LabelledImage(frame, rasterise_polygons(outlines, frame.shape), tuple(outlines))
    if outlines and not labelled.mask.any():
        raise InputError("its outline encloses no pixel of the image")
    return labelled


def _read_class_mask(path: Path, frame: Frame, frame_index: int | None) -> Mask:
    if is_polygon_file(path):
        return _rasterise_outlines(frame, read_polygons(path)).mask
    return read_label_image(path, frame_index).convert_to_mask()[0]


def read_labelled_image(
    image: Path,
    label: Path | Callable[[], list[Curve]] | None,
    *,
    frame_index: int | None = None,
    pixel_size: PixelSize | None = None,
    label_values: LabelValues | None = None,
    class_labels: Mapping[str, Path] | None = None,
    field_of_view: Path | None = None,
    circumference_mm: float | None = None,
) -> LabelledImage:
    """Read an image with its labels.

    Args:
        label: a label image, a polygon file, a function that returns contours, or None if the main class is unknown.
        label_values: the values of each class in a label image, the main class first.
        class_labels: a binary label image or polygon file for each further class.
    """
    frame = read_frame(image, frame_index, pixel_size)
    class_masks: dict[str, Mask] = {}
    if label is None:
        labelled = create_unlabelled_image(frame)
    elif callable(label) or is_polygon_file(label):
        labelled = _rasterise_outlines(frame, label() if callable(label) else read_polygons(label))
    elif label_values:
        label_image = read_label_image(label, frame_index)
        class_masks = {name: label_image.select_values(values) for name, values in label_values.items()}
        labelled = LabelledImage(frame, class_masks.pop(next(iter(label_values))))
    else:
        mask, foreground_value = read_label_image(label, frame_index).convert_to_mask()
        labelled = LabelledImage(frame, mask, foreground_value=foreground_value)
    class_masks |= {name: _read_class_mask(path, frame, frame_index) for name, path in (class_labels or {}).items()}
    fov_mask = read_mask(field_of_view, is_bright=True) if field_of_view else None
    return replace(labelled, class_masks=class_masks, field_of_view=fov_mask, circumference_mm=circumference_mm)
