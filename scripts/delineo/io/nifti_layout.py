"""Maps a NIfTI file's voxels to slices in display orientation, for reading images and for writing masks."""

from dataclasses import dataclass

import numpy as np
from nibabel import Nifti1Header
from nibabel.orientations import io_orientation
from numpy.typing import NDArray

from delineo.core.errors import InputError

_SCANNER_COORDINATES = 1


@dataclass(frozen=True)
class NiftiLayout:
    """The indices of the file's slice, row and column axes, and the flips that give display orientation."""

    shape: tuple[int, ...]
    """The file's shape, padded to at least three axes."""
    slice_axis: int
    row_axis: int
    column_axis: int
    flip_rows: bool
    flip_columns: bool

    @property
    def slice_count(self) -> int:
        """The number of slices."""
        return self.shape[self.slice_axis]

    def get_slice_index(self, index: int) -> tuple[int | slice, ...]:
        """The index expression that selects one slice of an array of `shape`."""
        return tuple(
            slice(None) if axis in (self.row_axis, self.column_axis) else index if axis == self.slice_axis else 0
            for axis in range(len(self.shape))
        )

    def orient_slice(self, plane: NDArray) -> NDArray:
        """A (rows, columns) view of a selected slice. Writing to the view writes to the slice."""
        plane = plane.T if self.row_axis > self.column_axis else plane
        return plane[:: -1 if self.flip_rows else 1, :: -1 if self.flip_columns else 1]


def find_layout(header: Nifti1Header) -> NiftiLayout:
    """Choose the slice axis, then let the affine order the other two."""
    shape = tuple(int(length) for length in header.get_data_shape())
    non_singleton_axes = [axis for axis, length in enumerate(shape) if length != 1]
    if not 2 <= len(non_singleton_axes) <= 3 or non_singleton_axes[1] > 2:
        raise InputError(f"Expected a NIfTI image or one stack of slices, but its shape is {shape}.")
    shape += (1,) * (3 - len(shape))
    if len(non_singleton_axes) == 2:
        slice_axis = 3 - sum(non_singleton_axes)
    else:
        slice_axis = non_singleton_axes[2] if non_singleton_axes[2] > 2 else _select_slice_axis(header, shape)
    column_axis, row_axis = (axis for axis in non_singleton_axes if axis != slice_axis)

    code = int(header["sform_code"] or header["qform_code"])
    affine = header.get_best_affine() if code else np.eye(4)
    world_axis, direction = io_orientation(np.nan_to_num(affine)).T
    if world_axis[column_axis] > world_axis[row_axis]:
        column_axis, row_axis = row_axis, column_axis
    # On a radiologist's screen both axes run towards left, posterior or inferior: against NIfTI's. Any affine but
    # a scanner's is usually a script's identity matrix, which states no orientation.
    flips = (direction > 0) & (code == _SCANNER_COORDINATES)
    return NiftiLayout(shape, slice_axis, row_axis, column_axis, bool(flips[row_axis]), bool(flips[column_axis]))


def _select_slice_axis(header: Nifti1Header, shape: tuple[int, ...]) -> int:
    """The axis that the header names, else one that is clearly coarsest, else clearly shortest, else the third."""
    if (stated_axis := header.get_dim_info()[2]) is not None:
        return int(stated_axis)
    for score in (np.abs(header["pixdim"][1:4]), 1 / np.maximum(shape[:3], 1)):
        _, second, best = np.argsort(score)
        if score[best] >= 2 * score[second] > 0:
            return int(best)
    return 2
