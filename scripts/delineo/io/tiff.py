"""Reads TIFF with tifffile, including ImageJ hyperstacks and OME-TIFF."""

import logging
import math
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from tifffile import PHOTOMETRIC, PLANARCONFIG, TIFF, TiffFile

from delineo.core.errors import InputError
from delineo.core.frame import Frame
from delineo.io.decoder_errors import translate_read_errors
from delineo.io.limits import MAX_FRAMES, validate_frame_count, validate_frame_shape
from delineo.io.pixels import convert_to_uint8_image
from delineo.io.raster import decode_page, open_image
from delineo.io.samples import StoredSamples, apply_orientation
from delineo.io.tiff_calibration import find_ome_images, read_calibrations

_PLAIN_PHOTOMETRICS = (PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.MINISWHITE, PHOTOMETRIC.RGB)
_NO_VOLUME = "The file's frames include several channels, time points or images, so they form no single volume."

logging.getLogger("tifffile").setLevel(logging.CRITICAL + 1)  # Its messages quote header values.


class _FrameSource(NamedTuple):
    pages: list[Any]
    """One page, or one each for red, green and blue."""
    series_index: int = 0
    slice_problem: str = ""


def count_frames(path: Path) -> int:
    """The number of frames, excluding previews. Three channels are one frame."""
    with _open_tiff(path) as (_, sources):
        return len(sources)


def read_frames(path: Path) -> Iterator[Frame]:
    """Each frame, with the calibration of an ImageJ or OME file."""
    with _open_tiff(path) as (tiff, sources):
        calibrations = read_calibrations(tiff)
        for index, (source, samples) in enumerate(zip(sources, _decode_frames(path, sources), strict=True)):
            spacing, slice_mm = calibrations[source.series_index]
            pixels = convert_to_uint8_image(samples.apply_palette())
            yield Frame(
                pixels,
                spacing.size,
                index,
                spacing.review_reasons,
                slice_mm=slice_mm,
                slice_problem=source.slice_problem,
            )


def read_stored_samples(path: Path) -> Iterator[StoredSamples]:
    """Each frame's stored values. Those of a page in which white is zero are inverted."""
    with _open_tiff(path) as (_, sources):
        yield from _decode_frames(path, sources)


@contextmanager
def _open_tiff(path: Path) -> Iterator[tuple[TiffFile, list[_FrameSource]]]:
    # By default, tifffile would also read the other files that OME metadata refers to.
    with translate_read_errors("The TIFF file", quote=False), TiffFile(path, _multifile=False) as tiff:
        pages: list[Any] = list(islice(tiff.pages, 3 * MAX_FRAMES + 1))
        validate_frame_count(math.ceil(len(pages) / 3) or 1)
        tiff.filehandle.seek(tiff.pages.next_page_offset or 0)
        if tiff.filehandle.read(tiff.tiff.offsetsize) != bytes(tiff.tiff.offsetsize):
            raise EOFError  # tifffile omits the pages that follow a truncation.
        for page in pages:
            validate_frame_shape(page.keyframe.imagelength * page.keyframe.imagedepth, page.keyframe.imagewidth)
        if tiff.is_imagej or tiff.is_ome or (tiff.is_shaped and '"axes"' in pages[0].description):
            sources = list(_list_series_frames(tiff))
        else:
            main_pages = [page for page in pages if not (page.keyframe.is_reduced or page.keyframe.is_mask)]
            if not main_pages and pages[0].subifds:
                raise InputError("The file has only preview pages, as a camera's raw file does. Export it as TIFF.")
            sources = [_FrameSource([page]) for page in main_pages or pages[:1]]
        validate_frame_count(len(sources))
        yield tiff, sources


def _list_series_frames(tiff: TiffFile) -> Iterator[_FrameSource]:
    """The frames of a file whose metadata arranges its pages along axes such as time, depth (Z) and channel (C)."""
    for element in find_ome_images(tiff):  # tifffile allocates a list of all the planes that an image declares.
        validate_frame_count(math.ceil(math.prod(int(element.get(f"Size{axis}", 1)) for axis in "ZCT") / 3))
    for series_index, series in enumerate(tiff.series):
        axes = series.axes[: series.ndim - series.keyframe.ndim]
        if series.is_truncated:
            raise InputError("The TIFF file stores its stack without pages, as ImageJ does above 4 GB. Split it.")
        pages = list(series.pages)
        if any(page is None for page in pages):
            raise InputError("The TIFF file lacks some of the pages that its metadata declares.")
        page_indices = np.arange(len(pages)).reshape(series.shape[: len(axes)])
        if "C" in axes and series.shape[axes.index("C")] == 3 and series.keyframe.ndim == 2:
            groups = np.moveaxis(page_indices, axes.index("C"), -1).reshape(-1, 3)[:, _get_channel_order(tiff)]
            axes = axes.replace("C", "")
        else:
            groups = page_indices.reshape(-1, 1)
        problem = _NO_VOLUME if len(axes) > 1 or len(tiff.series) > 1 else ""
        yield from (_FrameSource([pages[index] for index in group], series_index, problem) for group in groups)


def _get_channel_order(tiff: TiffFile) -> list[int]:
    """The indices of the red, green and blue channel, from ImageJ's lookup tables if they are primary colours."""
    colours = np.array([table[:, -1] > 0 for table in (tiff.imagej_metadata or {}).get("LUTs", ())])
    is_permutation = colours.shape == (3, 3) and (colours.sum(axis=0) == 1).all() and (colours.sum(axis=1) == 1).all()
    return colours.argmax(axis=0).tolist() if is_permutation else [0, 1, 2]


def _decode_frames(path: Path, sources: list[_FrameSource]) -> Iterator[StoredSamples]:
    with ExitStack() as stack:
        needs_pillow = not all(_is_plain_page(source.pages[0].keyframe) for source in sources)
        image = stack.enter_context(open_image(path)) if needs_pillow else None
        for source in sources:
            channels = [_decode_tiff_page(page, image, path) for page in source.pages]
            yield channels[0] if len(channels) == 1 else StoredSamples(np.dstack([values for values, _ in channels]))


def _is_plain_page(tags: Any) -> bool:
    """Whether tifffile decodes this page to grey or RGB without its optional package imagecodecs."""
    has_codec = tags.compression in TIFF.DECOMPRESSORS and tags.predictor in (1, 2)
    return has_codec and tags.photometric in _PLAIN_PHOTOMETRICS and tags.bitspersample in (8, 16, 32, 64)


def _decode_tiff_page(page: Any, image: Any, path: Path) -> StoredSamples:
    tags = page.keyframe
    is_planar = tags.planarconfig == PLANARCONFIG.SEPARATE and tags.samplesperpixel > 1
    is_inverted = tags.photometric == PHOTOMETRIC.MINISWHITE
    if tags.samplesperpixel > 4 or tags.imagedepth > 1 or tags.dtype.kind == "c":
        raise InputError(f"A TIFF page must be grey or RGB; got the shape {tags.shape} and the dtype {tags.dtype}.")
    if _is_plain_page(tags):
        values = np.moveaxis(page.asarray(), 0, -1) if is_planar else page.asarray()
        values = apply_orientation(values, tags.tags.valueof("Orientation", 1))
    elif is_planar and tags.bitspersample > 8:
        raise InputError("The TIFF file's compression cannot be decoded for deep colour planes. Save it uncompressed.")
    else:
        values, palette = decode_page(image, path, page.index)
        if tags.bitspersample <= 8:  # Pillow has inverted these.
            return StoredSamples(values, palette)
    if is_inverted:
        values = ~values if values.dtype.kind == "u" else -values
    return StoredSamples(values)
