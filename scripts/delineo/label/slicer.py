"""An image as 3D Slicer holds it: the voxels in the file's own order, with ITK's geometry."""

from pathlib import Path

import numpy as np
import SimpleITK as sitk
from numpy.typing import NDArray
from PIL import ExifTags, Image, ImageOps

from delineo.core.errors import InputError
from delineo.io.decoder_errors import translate_read_errors
from delineo.io.formats import detect_file_format
from delineo.io.nifti import read_header

VOLUME_SUFFIXES = (".nrrd", ".nii", ".nii.gz")

sitk.ProcessObject.SetGlobalWarningDisplay(False)  # ITK's warnings may quote a header.


def _read_itk_header(path: Path, subject: str) -> sitk.ImageFileReader:
    reader = sitk.ImageFileReader()
    reader.SetFileName(str(path))
    with translate_read_errors(subject, problem="is damaged, or not in a format that 3D Slicer opens", quote=False):
        reader.ReadImageInformation()
    return reader


def _create_volume(voxels: NDArray[np.uint8], header: sitk.ImageFileReader) -> sitk.Image:
    """Voxels in three dimensions, with the geometry of a header and nothing else of it."""
    if (count := header.GetDimension()) > 3:
        raise InputError(f"Expected a file of two or three dimensions, but it has {count}.")
    volume = sitk.GetImageFromArray(voxels.reshape((*header.GetSize(), 1)[2::-1]), isVector=False)
    direction = np.eye(3)
    direction[:count, :count] = np.reshape(header.GetDirection(), (count, count))
    volume.SetDirection(direction.ravel().tolist())
    volume.SetOrigin((*header.GetOrigin(), 0)[:3])
    volume.SetSpacing((*header.GetSpacing(), 1)[:3])
    return volume


def _orient_voxels(path: Path, stored: NDArray[np.int32]) -> NDArray[np.int32]:
    """Reorient (k, j, i) voxels as `delineo.io` reorients the file, into (rows, columns)."""
    if (file_format := detect_file_format(path)) == "nifti":
        layout = read_header(path)[1]
        return layout.orient_slice(stored.T.reshape(layout.shape)[layout.get_slice_index(0)])
    if file_format == "dicom":
        return stored[0]
    plane = Image.fromarray(stored[0])
    with Image.open(path) as image:
        orientation = plane.getexif()[ExifTags.Base.Orientation] = image.getexif().get(ExifTags.Base.Orientation, 1)
        if image.format == "TIFF" and orientation != 1:
            raise InputError("Viewers disagree on how to orient this TIFF: use PNG masks, or save the image upright.")
    return np.asarray(ImageOps.exif_transpose(plane))


class VoxelIndexMap:
    """Maps between the voxels of a file with one frame and its upright (rows, columns)."""

    def __init__(self, path: Path) -> None:
        self.header = _read_itk_header(path, "The image")
        count = int(np.prod(self.header.GetSize()))
        self.empty_volume = _create_volume(np.zeros(count, np.uint8), self.header)
        self.shape = self.empty_volume.GetSize()[::-1]
        self.voxel_indices = _orient_voxels(path, np.arange(count, dtype=np.int32).reshape(self.shape))
        """For each upright pixel, its flat voxel index."""

    def write_mask(self, mask: NDArray[np.bool_], path: Path) -> None:
        """Save an upright mask as 0 and 1, with the image's geometry."""
        voxels = np.zeros(mask.size, np.uint8)
        voxels[self.voxel_indices] = mask
        sitk.WriteImage(_create_volume(voxels, self.header), str(path), useCompression=True)

    def read_label_map(self, path: Path) -> NDArray[np.uint8]:
        """The upright values of a label map that covers the image."""
        header = _read_itk_header(path, "The label")
        if header.HasMetaDataKey("Segment0_ID") or header.GetNumberOfComponents() > 1:
            raise InputError("Expected a plain label map: in 3D Slicer, set the file extension to .nrrd or .nii.gz.")
        image_size, label_size = ("×".join(map(str, item.GetSize())) for item in (self.header, header))
        geometry_error = InputError(
            f"The label does not lie on the image: it has {label_size} voxels, and the image {image_size}."
        )
        if np.prod(header.GetSize()) != self.voxel_indices.size:
            raise geometry_error
        with translate_read_errors("The label", quote=False):
            values = sitk.GetArrayFromImage(header.Execute())
        if not np.isin(values, np.arange(256)).all():
            raise InputError("A label map holds integers from 0 to 255.")
        label = _create_volume(values.astype(np.uint8), header)
        if label.GetSize() != self.empty_volume.GetSize() or not np.allclose(
            label.GetDirection(), self.empty_volume.GetDirection(), atol=1e-3
        ):
            label = sitk.Resample(
                label, self.empty_volume, sitk.Transform(), sitk.sitkNearestNeighbor, -1, sitk.sitkInt16
            )
        if (voxels := sitk.GetArrayFromImage(label)).min() < 0:
            raise geometry_error
        return voxels.ravel()[self.voxel_indices].astype(np.uint8)

    def map_to_pixels(self, voxels: NDArray[np.float64]) -> NDArray[np.float64]:
        """Upright (x, y) for (points, 3) of (i, j, k)."""
        origin, next_column, next_row = np.transpose(
            np.unravel_index(self.voxel_indices[[0, 0, 1], [0, 1, 0]], self.shape)
        )[:, ::-1]
        return (voxels - origin) @ np.array([next_column - origin, next_row - origin]).T
