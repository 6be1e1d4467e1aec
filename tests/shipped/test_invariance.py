"""However one scan is stored or framed, the shipped model gives one circumference, within 0.5%."""

import cv2
import nibabel
import numpy as np
import pydicom
import pytest
from PIL import Image
from pydicom.uid import RLELossless, UltrasoundImageStorage, generate_uid

from delineo import Segmenter
from delineo.datasets.phantoms import head_phantom

PIXEL_SIZE_MM = 0.15


@pytest.fixture(scope="module")
def segmenter():
    return Segmenter("fetal-head")


@pytest.fixture(scope="module", params=[5000, 5003])
def scan(request, segmenter):
    pixels = head_phantom(request.param).frame.pixels
    return pixels, segmenter(pixels, pixel_size=PIXEL_SIZE_MM).measurements


def write_dicom(pixels, path, photometric="MONOCHROME2", spacing=(PIXEL_SIZE_MM, PIXEL_SIZE_MM), compress=False):
    dataset = pydicom.Dataset()
    dataset.SOPClassUID, dataset.SOPInstanceUID, dataset.PixelSpacing = (
        UltrasoundImageStorage,
        generate_uid(),
        list(spacing),
    )
    dataset.set_pixel_data(pixels, photometric, 8 * pixels.itemsize)
    if compress:
        dataset.compress(RLELossless)
    dataset.save_as(path, enforce_file_format=True)


def write_nifti(pixels, path):
    image = nibabel.Nifti1Image(pixels.T[..., None], np.diag([-1000 * PIXEL_SIZE_MM, -1000 * PIXEL_SIZE_MM, 1000, 1]))
    image.header.set_xyzt_units("micron")
    nibabel.save(image, path)


def write_rotated_jpeg(pixels, path):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(np.rot90(pixels)).save(path, exif=exif, quality=95)


WRITERS = {
    "scan.JPG": lambda pixels, path: Image.fromarray(pixels).save(path, quality=85),
    "rotated.jpeg": write_rotated_jpeg,
    "palette.gif": lambda pixels, path: Image.fromarray(pixels).convert("RGB").quantize(256).save(path),
    "alpha.png": lambda pixels, path: Image.fromarray(pixels).convert("RGBA").save(path),
    "twelve-bit.tif": lambda pixels, path: Image.fromarray(pixels.astype(np.uint16) * 16).save(path),
    "IM0001": lambda pixels, path: write_dicom(pixels, path, compress=True),
    "inverted.dcm": lambda pixels, path: write_dicom(255 - pixels, path, "MONOCHROME1"),
    "unequal.dcm": lambda pixels, path: write_dicom(
        cv2.resize(pixels, (800, 810)), path, spacing=(PIXEL_SIZE_MM / 1.5, PIXEL_SIZE_MM)
    ),
    "scan.nii.gz": write_nifti,
}


@pytest.mark.parametrize("name", WRITERS)
def test_the_file_format_does_not_change_the_circumference(segmenter, scan, tmp_path, name):
    pixels, expected = scan
    WRITERS[name](pixels, tmp_path / name)
    states_size = name.endswith(("0001", ".dcm", ".gz"))
    actual = segmenter(tmp_path / name, pixel_size=None if states_size else PIXEL_SIZE_MM).measurements
    assert actual.head_circumference_mm == pytest.approx(expected.head_circumference_mm, rel=0.005)


def test_borders_text_and_rulers_do_not_move_the_outline(segmenter, scan):
    pixels, expected = scan
    screen = np.pad(pixels, ((300, 200), (500, 400)))
    for line, text in enumerate(["C5-2  OB  MI 1.1  TIB 0.3", "Gn 60  DR 70  32 Hz", "14.0 cm"]):
        cv2.putText(screen, text, (430, 290 + 34 * line), cv2.FONT_HERSHEY_SIMPLEX, 0.7, 255, 2)
    screen[310:840:40, 1310:1325] = 255
    actual = segmenter(screen, pixel_size=PIXEL_SIZE_MM).measurements
    assert actual.head_circumference_mm == pytest.approx(expected.head_circumference_mm, rel=0.005)
    assert (actual.center_x_px - 500, actual.center_y_px - 300) == pytest.approx(
        (expected.center_x_px, expected.center_y_px), abs=2
    )


@pytest.mark.parametrize("level", [45, 128, 255])
def test_a_margin_does_not_change_the_circumference(segmenter, scan, level):
    pixels, expected = scan
    actual = segmenter(np.pad(pixels, 150, constant_values=level), pixel_size=PIXEL_SIZE_MM).measurements
    assert actual.head_circumference_mm == pytest.approx(expected.head_circumference_mm, rel=0.005)
