import gzip
from itertools import permutations

import nibabel
import numpy as np
import pytest

from delineo.core.errors import InputError
from delineo.core.frame import PixelSize
from delineo.io.images import count_frames, read_frames, read_stored_samples
from delineo.io.masks import write_nifti_masks


def save_nifti(path, voxels, affine, unit="mm", code=2, image_class=nibabel.Nifti1Image):
    image = image_class(voxels, affine)
    image.set_sform(affine, code)
    image.header.set_xyzt_units(unit)
    image.header["descrip"] = "Doe^Jane"
    nibabel.save(image, path)
    return path


@pytest.mark.parametrize("order", list(permutations(range(3))))
@pytest.mark.parametrize("signs", [(-1, -1), (-1, 1), (1, 1)])
def test_slices_and_masks_round_trip_in_any_axis_order(tmp_path, scan, order, signs):
    slices = np.stack([scan, scan // 2, 255 - scan])
    voxels = slices.T[:: -signs[0], :: -signs[1]].transpose(order)
    affine = np.diag([10 * signs[0], 4 * signs[1], 120, 1])[:, [*order, 3]]
    path = save_nifti(tmp_path / "a.nii.gz", voxels, affine, "micron", code=1)
    frames = list(read_frames(path))
    np.testing.assert_array_equal([frame.pixels for frame in frames], slices)
    assert count_frames(path) == 3
    assert (frames[0].pixel_size, frames[0].slice_mm) == (PixelSize(0.01, 0.004, "NIfTI header"), 0.12)

    write_nifti_masks(path, (frame.pixels > 99 for frame in frames), tmp_path / "mask.nii.gz")
    mask = nibabel.load(tmp_path / "mask.nii.gz")
    np.testing.assert_array_equal(mask.dataobj, voxels > 99)
    np.testing.assert_array_equal(mask.affine, affine)
    assert b"Jane" not in gzip.decompress((tmp_path / "mask.nii.gz").read_bytes())


@pytest.mark.parametrize("image_class", [nibabel.Nifti1Image, nibabel.Nifti2Image])
@pytest.mark.parametrize("shape", [(40, 24), (40, 24, 1), (40, 1, 24), (40, 24, 1, 1)])
def test_single_image_without_a_unit(tmp_path, scan, shape, image_class):
    voxels = scan.T.reshape(shape).astype(np.float32)
    path = save_nifti(tmp_path / "a.nii", voxels, np.eye(4), "unknown", image_class=image_class).rename(
        tmp_path / "any name"
    )
    (frame,) = read_frames(path)
    np.testing.assert_array_equal(frame.pixels, scan)
    assert (frame.pixel_size, frame.slice_mm, frame.review_reasons) == (None, None, ())
    write_nifti_masks(path, [scan > 99], tmp_path / "mask.nii")
    np.testing.assert_array_equal(nibabel.load(tmp_path / "mask.nii").dataobj, voxels > 99)


def test_colour_and_time(tmp_path, scan):
    voxels = np.zeros((40, 24, 1, 2), [(channel, "u1") for channel in "RGB"])
    voxels["R"][:, :, 0, 1] = scan.T
    _, frame = read_frames(save_nifti(tmp_path / "a.nii", voxels, np.diag([0.1, 0.1, 1, 1])))
    np.testing.assert_array_equal(frame.pixels, np.dstack([scan, 0 * scan, 0 * scan]))
    assert (frame.pixel_size.x, frame.slice_mm) == (0.1, None)


@pytest.mark.parametrize("name", ["a.nii", "a.nii.gz"])
def test_truncated_file(tmp_path, scan, name):
    path = save_nifti(tmp_path / name, scan, np.eye(4))
    path.write_bytes(path.read_bytes()[:-99])
    with pytest.raises(InputError, match="truncated"):
        list(read_frames(path))


def test_four_dimensions(tmp_path):
    with pytest.raises(InputError, match=r"\(5, 5, 5, 5\)"):
        count_frames(save_nifti(tmp_path / "a.nii", np.zeros((5, 5, 5, 5), np.uint8), np.eye(4)))


@pytest.mark.parametrize(
    ("sform_steps", "pixdim_steps", "expected"),
    [
        ((0.12, 0.12, 0.2), (0.12, 0.12, 0.2), (0.12, 0.2, "")),
        ((0.12, 0.12, 1), (0.12, 0.12, 1), (0.12, None, "")),
        ((0.12, 0.12, 0.2), (0.12, 0.12, 0.3), (0.12, None, "")),
        ((1, 1, 1), (0.12, 0.12, 0.2), (0.12, 0.2, "")),
        ((0.12, 0.12, 0.2), (0.168, 0.168, 0.2), (None, 0.2, "disagree")),
        ((0.264583, 0.264583, 1), (0.264583, 0.264583, 1), (None, None, "print resolution")),
    ],
)
def test_sform_and_pixdim(tmp_path, scan, sform_steps, pixdim_steps, expected):
    image = nibabel.Nifti1Image(np.dstack([scan.T] * 2), np.diag([*sform_steps, 1]))
    image.header.set_xyzt_units("mm")
    image.header.set_zooms(pixdim_steps)
    image.header.set_dim_info(slice=2)
    nibabel.save(image, tmp_path / "a.nii")
    frame = next(read_frames(tmp_path / "a.nii"))
    assert (frame.pixel_size and frame.pixel_size.x, frame.slice_mm) == expected[:2]
    assert expected[2] in frame.review_reasons[0] if expected[2] else not frame.review_reasons


def test_label_keeps_its_values(tmp_path, scan):
    label = np.int16([0, 1, 300])[scan % 3]
    (samples,) = read_stored_samples(save_nifti(tmp_path / "a.nii.gz", label.T, np.eye(4)))
    np.testing.assert_array_equal(samples.values, label, strict=True)
