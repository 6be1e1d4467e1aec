"""Decodes a DICOM image's pixel data, one frame at a time.

Each frame gets a decoder call of its own, as `pixel_array` makes. pydicom's `iter_pixels` keeps state between
frames, which corrupts YBR_FULL_422 loops, and it fails on some files that `pixel_array` reads.
"""

import struct
from collections.abc import Generator, Iterator
from itertools import islice
from typing import Any, BinaryIO

from numpy.typing import NDArray
from pydicom import Dataset, uid
from pydicom.datadict import keyword_for_tag
from pydicom.encaps import encapsulate, generate_frames
from pydicom.pixels import as_pixel_options, get_decoder
from pydicom.pixels.utils import get_expected_length

from delineo.core.errors import InputError
from delineo.io.dicom.header import get_frame_count
from delineo.io.dicom.subprocess_decoder import decode_in_subprocess

# GDCM decodes the other compressed transfer syntaxes.
_DECODER_PLUGINS = {
    uid.JPEGBaseline8Bit: "pillow",
    uid.JPEGExtended12Bit: "pillow",
    uid.HTJ2K: "pylibjpeg",
    uid.HTJ2KLossless: "pylibjpeg",
    uid.HTJ2KLosslessRPCL: "pylibjpeg",
    uid.JPEG2000: "pylibjpeg",
    uid.JPEG2000Lossless: "pylibjpeg",
    uid.RLELossless: "pydicom",
}
_PIXEL_DATA_VRS = (b"OB", b"OW", b"OF", b"OD", b"UN")


def decode_frames(header: Dataset, stream: BinaryIO) -> Generator[NDArray]:
    """Each frame's stored values, with YBR converted to RGB. `stream` is positioned at the pixel data element."""
    is_little_endian = header.original_encoding[1]
    default_syntax = uid.ExplicitVRLittleEndian if is_little_endian else uid.ExplicitVRBigEndian
    syntax = header.file_meta.get("TransferSyntaxUID") or default_syntax
    _validate_transfer_syntax(syntax, header)

    byte_order = "<" if is_little_endian else ">"
    group, element, next_bytes = struct.unpack(f"{byte_order}HH4s", stream.read(8))
    # Some files contradict their transfer syntax. A VR cannot be mistaken for a length: it would be odd.
    is_explicit = next_bytes[:2] in _PIXEL_DATA_VRS
    (length,) = struct.unpack(f"{byte_order}L", stream.read(4) if is_explicit else next_bytes)
    options = as_pixel_options(header, pixel_keyword=keyword_for_tag(group << 16 | element))
    if syntax.is_encapsulated:
        yield from _decode_encapsulated_frames(syntax, stream, options)
        return

    if length < (expected_length := get_expected_length(header)):
        raise EOFError
    if header.PhotometricInterpretation == "YBR_FULL_422" and length >= expected_length // 2 * 3:
        options["photometric_interpretation"] = "YBR_FULL"  # Decompressed without an update of the header.
    options["pixel_vr"] = next_bytes[:2].decode() if is_explicit else "OW"
    offset = stream.tell()
    for index in range(get_frame_count(header)):
        stream.seek(offset)
        yield get_decoder(syntax).as_array(stream, index=index, **options)[0]


def _decode_encapsulated_frames(syntax: uid.UID, stream: BinaryIO, options: dict[str, Any]) -> Iterator[NDArray]:
    frame_count, extended_offsets = options["number_of_frames"], options.pop("extended_offsets", None)
    fragments = generate_frames(stream, number_of_frames=frame_count, extended_offsets=extended_offsets)
    encoded_frames = (encapsulate([frame]) for frame in islice(fragments, frame_count))
    options |= {"number_of_frames": 1, "index": 0, "decoding_plugin": _DECODER_PLUGINS.get(syntax, "")}
    if syntax not in _DECODER_PLUGINS:
        return decode_in_subprocess(syntax, encoded_frames, options)
    return (get_decoder(syntax).as_array(encoded_frame, **options)[0] for encoded_frame in encoded_frames)


def _validate_transfer_syntax(syntax: uid.UID, header: Dataset) -> None:
    if syntax == uid.JPEGExtended12Bit and header.BitsStored > 8:
        raise InputError("The DICOM file is a 12-bit lossy JPEG, which cannot be decoded. Export it uncompressed.")
    try:
        is_available = get_decoder(syntax).is_available
    except NotImplementedError:
        is_available = False
    if not is_available:
        name = syntax.name if syntax.keyword else "a private format"
        raise InputError(f"The DICOM file is compressed as {name}, which cannot be decoded. Export it uncompressed.")
