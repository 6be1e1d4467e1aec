"""Size limits for inputs. Readers validate a file's header against them before they decode anything."""

from delineo.core.errors import InputError

MAX_PIXELS = 80_000_000
"""In one frame."""
MAX_FRAMES = 10_000
"""In one file."""
MAX_VOLUME_BYTES = 2**31
"""In a volume that must be loaded completely."""
MAX_DEFLATED_HEADER_BYTES = 2**25
"""Before the pixel data of a deflated DICOM file, after decompression."""
MAX_TABLE_BYTES = 2**27
"""In a table or polygon file, after decompression."""
PIXEL_LIMIT_MESSAGE = f"over the limit of {MAX_PIXELS // 10**6} megapixels. Crop it or scale it down."


def validate_frame_shape(row_count: int, column_count: int) -> None:
    """Raise `InputError` for a frame that is empty or has more than `MAX_PIXELS`."""
    if row_count < 1 or column_count < 1:
        raise InputError(f"The image has no pixels: its size is {column_count} × {row_count}.")
    if row_count * column_count > MAX_PIXELS:
        raise InputError(f"The image has {column_count} × {row_count} pixels, {PIXEL_LIMIT_MESSAGE}")


def validate_frame_count(frame_count: int) -> None:
    """Raise `InputError` for a file with no frames or more than `MAX_FRAMES`."""
    if frame_count < 1:
        raise InputError("The file holds no frames.")
    if frame_count > MAX_FRAMES:
        raise InputError(f"The file is over the limit of {MAX_FRAMES:,} frames. Split it.")


def validate_deflated_header_size(byte_count: int) -> None:
    """Raise `InputError` for a header that inflates to more than `MAX_DEFLATED_HEADER_BYTES`."""
    if byte_count > MAX_DEFLATED_HEADER_BYTES:
        raise InputError(
            f"The deflated DICOM file's header is over the limit of {MAX_DEFLATED_HEADER_BYTES // 2**20} MiB. "
            "Export it uncompressed."
        )


def validate_table_size(file_name: str, byte_count: int) -> None:
    """Raise `InputError` for a table of more than `MAX_TABLE_BYTES`."""
    if byte_count > MAX_TABLE_BYTES:
        raise InputError(
            f"{file_name} holds {byte_count // 2**20} MiB, over the limit of {MAX_TABLE_BYTES // 2**20} MiB."
        )
