"""Inflates deflated DICOM incrementally. pydicom inflates the whole file, even to read only its header."""

import zlib
from typing import BinaryIO, cast

from pydicom import Dataset, FileMetaDataset, uid
from pydicom.filereader import read_dataset, read_preamble

from delineo.io.limits import validate_deflated_header_size

_PIXEL_DATA_TAGS = (0x7FE00008, 0x7FE00009, 0x7FE00010)
_CHUNK_BYTES = 2**16


class _InflatingStream:
    """The remainder of `file`, inflated on demand. A read more than one chunk backwards restarts the decompressor."""

    def __init__(self, file: BinaryIO) -> None:
        self.file, self.file_offset, self.position = file, file.tell(), 0
        self.is_in_header = True
        self._reset_decompressor()

    def _reset_decompressor(self) -> None:
        self.file.seek(self.file_offset)
        self.decompressor, self.buffer, self.buffer_offset = zlib.decompressobj(-zlib.MAX_WBITS), bytearray(), 0

    def tell(self) -> int:
        return self.position

    def seek(self, offset: int, whence: int = 0) -> int:
        self.position = offset + (0, self.position)[whence]
        return self.position

    def read(self, size: int) -> bytes:
        end = self.position + size
        if self.is_in_header:
            validate_deflated_header_size(end)
        if self.position < self.buffer_offset:
            self._reset_decompressor()
        while self.buffer_offset + len(self.buffer) < end and not self.decompressor.eof:
            discarded_count = min(max(self.position - _CHUNK_BYTES - self.buffer_offset, 0), len(self.buffer))
            del self.buffer[:discarded_count]
            self.buffer_offset += discarded_count
            deflated = self.decompressor.unconsumed_tail or self.file.read(_CHUNK_BYTES)
            inflated = self.decompressor.decompress(deflated, _CHUNK_BYTES)
            if not (deflated or inflated):
                break
            self.buffer += inflated
        data = bytes(memoryview(self.buffer)[self.position - self.buffer_offset : end - self.buffer_offset])
        self.position += len(data)
        return data


def open_deflated_dataset(file: BinaryIO) -> tuple[Dataset, BinaryIO] | None:
    """The header and an inflated stream at the pixel data element. None, with `file` rewound, if not deflated."""
    read_preamble(file, force=True)
    file_meta = FileMetaDataset(read_dataset(file, False, True, stop_when=lambda tag, *_: tag.group != 2))
    if file_meta.get("TransferSyntaxUID") != uid.DeflatedExplicitVRLittleEndian:
        file.seek(0)
        return None
    stream = _InflatingStream(file)
    header = read_dataset(cast(BinaryIO, stream), False, True, stop_when=lambda tag, *_: tag in _PIXEL_DATA_TAGS)
    header.file_meta, stream.is_in_header = file_meta, False
    return header, cast(BinaryIO, stream)
