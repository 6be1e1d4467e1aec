"""Reads PNG, JPEG, BMP, GIF, WebP and PPM with Pillow."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image, ImageFile, UnidentifiedImageError

from delineo.core.errors import InputError
from delineo.core.frame import Frame
from delineo.io.decoder_errors import translate_read_errors
from delineo.io.limits import PIXEL_LIMIT_MESSAGE, validate_frame_count, validate_frame_shape
from delineo.io.pixels import convert_to_uint8_image
from delineo.io.samples import StoredSamples, apply_orientation

_FORMATS = ("PNG", "JPEG", "BMP", "GIF", "PPM", "TIFF", "WEBP")
_ARRAY_MODES = ("1", "L", "LA", "P", "RGB", "RGBA", "I", "I;16", "I;16L", "I;16B", "F")


def count_frames(path: Path) -> int:
    """The number of pages, excluding previews."""
    with open_image(path) as image:
        return _count_pages(image, path)


def read_frames(path: Path) -> Iterator[Frame]:
    """Each page. These formats state no pixel size: their resolution describes a print, not the patient."""
    for index, samples in enumerate(read_stored_samples(path)):
        yield Frame(convert_to_uint8_image(samples.apply_palette()), index=index)


def read_stored_samples(path: Path) -> Iterator[StoredSamples]:
    """Each page's stored values."""
    with open_image(path) as image:
        for page_index in range(_count_pages(image, path)):
            values, palette = decode_page(image, path, page_index)
            yield StoredSamples(apply_orientation(values, image.getexif().get(ExifTags.Base.Orientation, 1)), palette)


@contextmanager
def open_image(path: Path) -> Iterator[ImageFile.ImageFile]:
    """Open a file with Pillow, and report every error in the block as an `InputError`."""
    with translate_read_errors("The image"), path.open("rb") as file:
        try:
            with Image.open(file, formats=_FORMATS) as image:
                yield image
        except UnidentifiedImageError:
            raise InputError("The image's header is damaged or truncated, or its encoding is unsupported.") from None
        except Image.DecompressionBombError:
            raise InputError(f"The image is {PIXEL_LIMIT_MESSAGE}") from None


def decode_page(image: ImageFile.ImageFile, path: Path, page_index: int) -> StoredSamples:
    """One page of `image`, which was opened from `path`. Only a TIFF page has its orientation tag applied."""
    if page_index != image.tell():
        image.seek(page_index)
    if _has_deep_channels(image):
        return StoredSamples(_decode_deep_channels(path, page_index))
    if image.mode not in _ARRAY_MODES:
        return StoredSamples(np.asarray(image.convert("RGBA" if image.has_transparency_data else "RGB")))
    values = np.asarray(image)
    if image.mode != "P":
        return StoredSamples(values)
    # Converting an image of all indices applies the palette's transparency as well.
    all_indices = image.crop((0, 0, 256, 1))
    all_indices.putdata(range(256))
    return StoredSamples(values, np.asarray(all_indices.convert("RGBA" if image.has_transparency_data else "RGB"))[0])


def _count_pages(image: ImageFile.ImageFile, path: Path) -> int:
    validate_frame_shape(image.height, image.width)
    # A camera's JPEG may append previews or a depth map to the photograph.
    page_count = 1 if image.format == "MPO" else getattr(image, "n_frames", 1)
    validate_frame_count(page_count)
    if image.format == "GIF" and not _has_gif_trailer(path):  # Pillow would count fewer frames without an error.
        raise InputError("The image is damaged or truncated.")
    return page_count


def _has_gif_trailer(path: Path) -> bool:
    return np.memmap(path, mode="r")[-512:].tobytes().rstrip(b"\0\r\n").endswith(b"\0;")


def _has_deep_channels(image: ImageFile.ImageFile) -> bool:
    """Whether this is colour of over 8 bits. Pillow keeps only its high byte, which is 4 bits of a 12-bit scan."""
    if image.mode not in ("RGB", "RGBA") or not image.tile:
        return False
    decoder_arguments = image.tile[0].args
    if image.format == "PPM":
        return isinstance(decoder_arguments, tuple) and decoder_arguments[-1] > 255
    return image.format in ("PNG", "TIFF") and ";16" in str(decoder_arguments)


def _decode_deep_channels(path: Path, page_index: int) -> NDArray:
    import cv2

    page_range = page_index, page_index + 1
    is_decoded, pages = cv2.imdecodemulti(np.memmap(path, mode="r"), cv2.IMREAD_UNCHANGED, range=page_range)
    if not is_decoded:
        raise InputError("The image is damaged or truncated.")
    return pages[0][..., [2, 1, 0, 3][: pages[0].shape[2]]]
