"""Writes masks as PNG, and as NIfTI on their source's grid."""

import gzip
from collections.abc import Iterable
from pathlib import Path

import cv2
import numpy as np
from numpy.typing import NDArray

from delineo.io.atomic import create_atomic_path
from delineo.io.pixels import convert_to_uint8

_GEOMETRY_FIELDS = (
    *("dim", "dim_info", "pixdim", "xyzt_units"),
    *("qform_code", "quatern_b", "quatern_c", "quatern_d", "qoffset_x", "qoffset_y", "qoffset_z"),
    *("sform_code", "srow_x", "srow_y", "srow_z"),
)


def encode_png(pixels: NDArray[np.bool_] | NDArray[np.uint8]) -> bytes:
    """An 8-bit PNG of a grey or RGB image, or of a mask as 0 and 255."""
    bgr_pixels = convert_to_uint8(pixels[..., ::-1] if pixels.ndim == 3 else pixels)
    parameters = [cv2.IMWRITE_PNG_FILTER, cv2.IMWRITE_PNG_FILTER_NONE] if pixels.dtype == bool else []
    return cv2.imencode(".png", bgr_pixels, parameters)[1].tobytes()


def write_nifti_masks(source: Path, masks: Iterable[NDArray[np.bool_]], target: Path) -> None:
    """Write one (rows, columns) mask for each slice of `source` as 0 and 1, with its shape, axis order and affine.

    Only the geometry is copied from the header, since its free text may name the patient.
    """
    from delineo.io.nifti import read_header

    source_header, layout = read_header(source)
    volume = np.zeros(layout.shape, np.uint8, order="F")
    for index, mask in zip(range(layout.slice_count), masks, strict=True):
        plane = layout.orient_slice(volume[layout.get_slice_index(index)])
        if mask.shape != plane.shape:
            raise ValueError(f"masks must have the shape {plane.shape}; got {mask.shape}.")
        plane[...] = mask
    header = type(source_header)()
    for field in _GEOMETRY_FIELDS:
        header[field] = source_header[field]
    header.set_data_dtype(np.uint8)
    with (
        create_atomic_path(target) as temporary_path,
        temporary_path.open("wb") as raw_file,
        gzip.GzipFile("", "wb", 1, raw_file, mtime=0) if target.suffix.lower() == ".gz" else raw_file as file,
    ):
        header.write_to(file)
        file.write(volume.ravel(order="F").data)
