"""The image reader that the command, the API and the bundle share."""

from collections.abc import Iterator
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from types import ModuleType

import numpy as np
from numpy.typing import ArrayLike

from delineo.core.errors import InputError
from delineo.core.frame import Frame, PixelSize
from delineo.io.formats import detect_file_format
from delineo.io.header_spacing import is_close_spacing
from delineo.io.limits import validate_frame_shape
from delineo.io.names import describe_unsupported_format
from delineo.io.pixels import convert_to_uint8_image
from delineo.io.samples import StoredSamples

_READER_MODULES = {
    "raster": "delineo.io.raster",
    "tiff": "delineo.io.tiff",
    "nifti": "delineo.io.nifti",
    "dicom": "delineo.io.dicom.reader",
}


def read_frames(path: Path, *, pixel_size: PixelSize | None = None) -> Iterator[Frame]:
    """Decode a file's pages, frames or slices, one at a time. `pixel_size` overrides the file's.

    Raises `InputError` during iteration, with the cause but without the file's name. The pixels may be read-only.
    """
    for frame in _import_reader(path).read_frames(path):
        yield frame if pixel_size is None else _override_pixel_size(frame, pixel_size)


def read_stored_samples(path: Path) -> Iterator[StoredSamples]:
    """Decode a file's frames as `read_frames` does, but keep the stored values, as a label image requires."""
    yield from _import_reader(path).read_stored_samples(path)


def count_frames(path: Path) -> int:
    """The number of frames that `read_frames` yields, from the header. Raises `InputError` for a file over a limit."""
    return _import_reader(path).count_frames(path)


def convert_array_to_frame(array: ArrayLike, pixel_size: PixelSize | None = None) -> Frame:
    """A frame from grey (rows, columns), or from RGB or RGBA (rows, columns, channels), of any real dtype."""
    samples = np.asarray(array)
    if samples.dtype.kind not in "buif":
        raise InputError(f"Expected an array of booleans, integers or floats, but its dtype is {samples.dtype}.")
    if samples.ndim != 2 and not (samples.ndim == 3 and 1 <= samples.shape[2] <= 4):
        raise InputError(
            f"Expected an array of shape (rows, columns) or (rows, columns, 3 or 4), but got {samples.shape}. "
            "Put channels last, and pass the slices of a stack one at a time."
        )
    validate_frame_shape(samples.shape[0], samples.shape[1])
    return Frame(convert_to_uint8_image(samples), pixel_size)


def _import_reader(path: Path) -> ModuleType:
    """The module for this file's format. The import is lazy, so that reading a PNG does not load pydicom."""
    if file_format := detect_file_format(path):
        return import_module(_READER_MODULES[file_format])
    if message := describe_unsupported_format(path.name):
        raise InputError(message)
    if path.stat().st_size == 0:
        raise InputError("The file is empty.")
    raise InputError("The file is not a PNG, JPEG, TIFF, BMP, GIF, WebP, PPM, DICOM or NIfTI image, or it is damaged.")


def _override_pixel_size(frame: Frame, size: PixelSize) -> Frame:
    """`size` replaces the file's calibration and its problems, but must not ignore a non-square pixel aspect."""
    reasons: tuple[str, ...] = ()
    if size.x == size.y and not is_close_spacing(frame.aspect, 1):
        reasons = (
            f"The file says that a pixel is {frame.aspect:.3g} times as high as wide, but the given size is square. "
            "Give both sides.",
        )
    return replace(frame, pixel_size=size, review_reasons=reasons, calibrated_boxes=())
