"""Applies a DICOM frame's palette, or its modality and value-of-interest (VOI) transforms, as a viewer does."""

import struct
from contextlib import suppress

import numpy as np
from numpy.typing import NDArray
from pydicom import Dataset
from pydicom.pixels import apply_color_lut, apply_modality_lut, apply_voi, apply_windowing

from delineo.io.dicom.header import get_frame_numbers, get_functional_group
from delineo.io.pixels import compute_intensity_range, convert_to_uint8, convert_to_uint8_image

_MIN_WINDOW_LEVELS = 64
"""A window that leaves fewer grey levels was not set for these pixels, and is ignored."""
_WINDOW_KEYWORDS = ("WindowCenter", "WindowWidth", "VOILUTFunction")
_MALFORMED_TRANSFORM_ERRORS = (AttributeError, LookupError, NotImplementedError, TypeError, ValueError, struct.error)


def convert_to_display_values(samples: NDArray, header: Dataset, frame_index: int) -> NDArray[np.uint8]:
    """Stored values to 8-bit grey (rows, columns) or RGB (rows, columns, 3), in which larger is brighter."""
    if header.get("PhotometricInterpretation") == "PALETTE COLOR":
        return convert_to_uint8_image(apply_palette(samples, header))
    if samples.ndim == 3:
        return convert_to_uint8_image(samples)
    is_inverted = header.PhotometricInterpretation == "MONOCHROME1" or header.get("PresentationLUTShape") == "INVERSE"
    slope, intercept = (
        get_frame_numbers(header, frame_index, "PixelValueTransformationSequence", keyword)
        for keyword in ("RescaleSlope", "RescaleIntercept")
    )
    gain, offset = (slope and slope[0]) or 1, intercept[0] if intercept else 0
    if header.get("ModalityLUTSequence"):
        with suppress(*_MALFORMED_TRANSFORM_ERRORS):
            samples, gain, offset = apply_modality_lut(samples.astype(np.int32), header), 1, 0
    with suppress(*_MALFORMED_TRANSFORM_ERRORS):
        if (pixels := _apply_voi_transform(samples, gain, offset, header, frame_index)) is not None:
            return ~pixels if is_inverted else pixels
    # Percentile scaling cancels a linear rescale, except for its sign.
    if is_inverted != (gain < 0):
        is_stored_range = samples.dtype.kind == "u" and not header.get("ModalityLUTSequence")
        samples = (2**header.BitsStored - 1) - samples if is_stored_range else -samples.astype(float)
    return convert_to_uint8_image(samples)


def apply_palette(indices: NDArray, header: Dataset) -> NDArray[np.uint8]:
    """The 8-bit colour of each index, with shape (*indices.shape, channels)."""
    colours = apply_color_lut(indices, header)
    return (colours >> 8 if colours.max() > 255 else colours).astype(np.uint8)


def _apply_voi_transform(
    samples: NDArray, gain: float, offset: float, header: Dataset, frame_index: int
) -> NDArray[np.uint8] | None:
    """The 8-bit output of the first window, else of the first VOI lookup table. None if neither is usable."""
    item = get_functional_group(header, frame_index, "FrameVOILUTSequence") or header
    if item.get("WindowWidth") and item.get("WindowCenter") is not None:
        window = Dataset(
            {item[keyword].tag: item[keyword] for keyword in _WINDOW_KEYWORDS if item.get(keyword) not in (None, "")}
        )
        window.PhotometricInterpretation, window.BitsStored, window.PixelRepresentation = "MONOCHROME2", 8, 0
        pixels = np.rint(apply_windowing(samples * float(gain) + offset, window)).astype(np.uint8)
        low, high = compute_intensity_range(pixels)
        is_usable = high - low >= _MIN_WINDOW_LEVELS and np.count_nonzero(pixels == 255) < pixels.size / 2
        return pixels if is_usable else None
    if item.get("VOILUTSequence"):
        table = Dataset()
        table.file_meta, table.VOILUTSequence = header.file_meta, item.VOILUTSequence
        # pydicom holds the indices in the entries' dtype, so 8-bit entries would wrap indices above 255.
        table.VOILUTSequence[0].LUTDescriptor[2] = 16
        return convert_to_uint8(apply_voi(np.rint(samples * float(gain) + offset).astype(np.int32), table))
    return None
