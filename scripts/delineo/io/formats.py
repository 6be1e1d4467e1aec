"""Detects an image file's format from its first bytes, independently of its name."""

import gzip
import re
from io import BufferedIOBase
from pathlib import Path
from typing import Literal

from delineo.io.decoder_errors import translate_read_errors

type Format = Literal["raster", "tiff", "dicom", "nifti"]

_HEADER_BYTES = 352
_TIFF_SIGNATURE = re.compile(rb"II[*+]\0|MM\0[*+]")
_RASTER_SIGNATURE = re.compile(
    rb"\x89PNG\r\n\x1a\n | \xff\xd8\xff | GIF8[79]a | RIFF.{4}WEBP"
    rb"| BM.{12}[\x0c\x28\x34\x38\x40\x6c\x7c]\0\0\0"
    rb"| P[1-6](?:\s|\#[^\n]*\n)+\d+(?:\s|\#[^\n]*\n)+\d+\s",
    re.DOTALL | re.VERBOSE,
)
# Old archives omit the preamble and start with an element of group 2 or 8, with an explicit or implicit VR.
_DICOM_WITHOUT_PREAMBLE = re.compile(rb"[\x02\x08]\0[\0-\x18]\0(?:UL|UI|CS|OB|DA|.\0\0\0)", re.DOTALL)


def detect_file_format(path: Path) -> Format | None:
    """The file's format, or None if no reader supports it. Raises `InputError` if it cannot be opened."""
    with translate_read_errors("The file"), open_decompressed(path) as file:
        header = file.read(_HEADER_BYTES)
        is_compressed = isinstance(file, gzip.GzipFile)
    if header[344:348] == b"n+1\0" or header[4:8] == b"n+2\0":
        return "nifti"
    if is_compressed:
        return None
    # DICOM is tested first, because its preamble may hold a TIFF header.
    if header[128:132] == b"DICM" or _DICOM_WITHOUT_PREAMBLE.match(header):
        return "dicom"
    if _TIFF_SIGNATURE.match(header):
        return "tiff"
    return "raster" if _RASTER_SIGNATURE.match(header) else None


def is_jpeg(path: Path) -> bool:
    """Whether the file is a JPEG, whose compression alters pixel values."""
    with translate_read_errors("The file"), path.open("rb") as file:
        return file.read(2) == b"\xff\xd8"


def open_decompressed(path: Path) -> BufferedIOBase:
    """Open a file for reading, through gzip if it has a gzip signature."""
    file = path.open("rb")
    if file.peek(2)[:2] != b"\x1f\x8b":
        return file
    file.close()
    return gzip.open(path)
