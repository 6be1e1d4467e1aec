"""Reads DICOM images, one frame at a time. No header value other than a number reaches a message."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from pydicom import Dataset

from delineo.core.frame import Frame
from delineo.io.decoder_errors import translate_read_errors
from delineo.io.dicom.decoding import decode_frames
from delineo.io.dicom.header import get_frame_count, open_dicom, read_header
from delineo.io.dicom.intensity import apply_palette, convert_to_display_values
from delineo.io.dicom.slice_spacing import read_slice_spacings
from delineo.io.dicom.spacing import read_aspect_ratio, read_frame_spacing
from delineo.io.samples import StoredSamples

_ACQUISITION_MODALITIES = {
    *("US", "IVUS", "XA", "RF", "OP", "OPT", "OPTENF", "OCT", "IVOCT"),
    *("CT", "MR", "PT", "NM", "CR", "DX", "MG", "IO", "PX", "ES", "GM", "SM", "DMS"),
}


def count_frames(path: Path) -> int:
    """The number of frames that the header states."""
    return get_frame_count(read_header(path))


def read_frames(path: Path) -> Iterator[Frame]:
    """Each frame as 8-bit grey or RGB, with its calibration."""
    with _open_frames(path) as (header, decoded_frames):
        slice_spacings, slice_problem = read_slice_spacings(header)
        for index, slice_mm in enumerate(slice_spacings):
            spacing = read_frame_spacing(header, index)
            yield Frame(
                convert_to_display_values(next(decoded_frames), header, index),
                spacing.size,
                index,
                review_reasons=spacing.review_reasons,
                stated_aspect=read_aspect_ratio(header),
                slice_mm=slice_mm,
                slice_problem=slice_problem,
                modality=_get_modality(header),
                calibrated_boxes=spacing.calibrated_boxes,
            )


def read_stored_samples(path: Path) -> Iterator[StoredSamples]:
    """Each frame's stored values."""
    with _open_frames(path) as (header, decoded_frames):
        palette = None
        if header.get("PhotometricInterpretation") == "PALETTE COLOR":
            palette = apply_palette(np.arange(2 ** min(header.BitsStored, 16)), header)
        for _ in range(get_frame_count(header)):
            yield StoredSamples(next(decoded_frames), palette)


@contextmanager
def _open_frames(path: Path) -> Iterator[tuple[Dataset, Iterator[NDArray]]]:
    with (
        open_dicom(path) as (header, stream),
        translate_read_errors("The DICOM file's pixel data", quote=False),
        closing(decode_frames(header, stream)) as decoded_frames,
    ):
        yield header, decoded_frames


def _get_modality(header: Dataset) -> str | None:
    """Modality, if it is a standard acquisition modality. Converters write OT, SC or XC for any picture."""
    modality = str(header.get("Modality", "")).upper()
    return modality if modality in _ACQUISITION_MODALITIES else None
