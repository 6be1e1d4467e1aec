"""Reads NIfTI-1 and NIfTI-2, with or without gzip, one slice at a time."""

import math
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from nibabel import Nifti1Header, Nifti2Header
from nibabel.arrayproxy import ArrayProxy
from numpy.lib.recfunctions import structured_to_unstructured
from numpy.typing import NDArray

from delineo.core.errors import InputError
from delineo.core.frame import Frame
from delineo.io.decoder_errors import translate_read_errors
from delineo.io.formats import open_decompressed
from delineo.io.header_spacing import (
    HeaderSpacing,
    convert_slice_spacing,
    create_header_spacing,
    is_close_spacing,
    reconcile_spacings,
)
from delineo.io.limits import MAX_VOLUME_BYTES, validate_frame_count, validate_frame_shape
from delineo.io.nifti_layout import NiftiLayout, find_layout
from delineo.io.pixels import convert_to_uint8_image
from delineo.io.samples import StoredSamples

_MM_PER_UNIT = {1: 1000.0, 2: 1.0, 3: 0.001}  # By the low three bits of xyzt_units.


def count_frames(path: Path) -> int:
    """The number of slices that the header states."""
    return read_header(path)[1].slice_count


def read_frames(path: Path) -> Iterator[Frame]:
    """Each slice, with its pixel size if the header states a unit."""
    header, layout = read_header(path)
    steps = _read_voxel_steps(header)
    in_plane_steps = steps[:, [layout.column_axis, layout.row_axis]].tolist()
    aspect = next((y / x for x, y in in_plane_steps if x != y and 0 < x < math.inf and 0 < y < math.inf), 1.0)
    spacing, slice_mm = HeaderSpacing(), None
    if unit := _MM_PER_UNIT.get(int(header["xyzt_units"]) & 0b111):
        spacing = reconcile_spacings(
            *(
                create_header_spacing(x, y, source, mm_per_unit=unit)
                for (x, y), source in zip(in_plane_steps, ("NIfTI header", "NIfTI sform"), strict=False)
            )
        )
        if layout.slice_axis < 3 and layout.slice_count > 1:
            slice_steps = [
                mm for step in steps[:, layout.slice_axis].tolist() if (mm := convert_slice_spacing(step, unit))
            ]
            slice_mm = slice_steps[0] if slice_steps and is_close_spacing(slice_steps[0], slice_steps[-1]) else None
    for index, samples in enumerate(read_stored_samples(path)):
        pixels = convert_to_uint8_image(samples.values)
        yield Frame(pixels, spacing.size, index, spacing.review_reasons, stated_aspect=aspect, slice_mm=slice_mm)


def read_stored_samples(path: Path) -> Iterator[StoredSamples]:
    """Each slice's values, after the header's slope and intercept."""
    header, layout = read_header(path)
    with translate_read_errors("The NIfTI file's voxel data", quote=False), open_decompressed(path) as file:
        proxy = ArrayProxy(file, header, mmap=False).reshape(layout.shape)
        voxels = proxy if _is_streamed(layout) else np.asarray(proxy)
        for index in range(layout.slice_count):
            plane = layout.orient_slice(voxels[layout.get_slice_index(index)])
            yield StoredSamples(structured_to_unstructured(plane) if plane.dtype.names else plane)


def read_header(path: Path) -> tuple[Nifti1Header, NiftiLayout]:
    """The header of a file that is within the limits, as stored: nibabel's repairs would turn a step of 0 into 1."""
    with translate_read_errors("The NIfTI file's header", quote=False), open_decompressed(path) as file:
        block = file.read(Nifti2Header.sizeof_hdr)
        header_class = Nifti2Header if block[4:7] == b"n+2" else Nifti1Header
        header = header_class(block[: header_class.sizeof_hdr], check=False)
        layout = find_layout(header)
        dtype = header.get_data_dtype()
        is_rescaled = header.get_slope_inter() not in ((None, None), (1, 0))
    validate_frame_shape(layout.shape[layout.row_axis], layout.shape[layout.column_axis])
    validate_frame_count(layout.slice_count)
    if np.issubdtype(dtype, np.complexfloating):
        raise InputError("The NIfTI file holds complex numbers. Save their magnitude instead.")
    voxel_bytes = 8 if is_rescaled else dtype.itemsize
    if not _is_streamed(layout) and math.prod(layout.shape) * voxel_bytes > MAX_VOLUME_BYTES:
        raise InputError(
            f"The NIfTI volume is over the limit of {MAX_VOLUME_BYTES // 2**30} GiB for slices that do not lie "
            "along its last axis. Split it."
        )
    return header, layout


def _read_voxel_steps(header: Nifti1Header) -> NDArray[np.float64]:
    """The steps along the three spatial axes in the header's unit: a row from pixdim, and one from the sform if set."""
    steps = [np.abs(header["pixdim"][1:4])]
    if header["sform_code"]:
        steps.append(np.linalg.norm(header.get_sform()[:3, :3], axis=0))
    # The header has 32-bit floats: their shortest decimal form restores the 0.1 that was written.
    return np.array(steps, np.float32).astype(str).astype(np.float64)


def _is_streamed(layout: NiftiLayout) -> bool:
    """Whether each slice is contiguous. Otherwise every slice would cost a pass through the whole file."""
    return layout.slice_axis > max(layout.row_axis, layout.column_axis)
