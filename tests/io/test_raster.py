import struct
import subprocess
import sys
import zlib

import cv2
import numpy as np
import pytest
import tifffile
from PIL import Image, ImageOps

from delineo.core.errors import InputError
from delineo.core.frame import PixelSize
from delineo.io.formats import detect_file_format
from delineo.io.images import count_frames, read_frames, read_stored_samples


def read_pixels(path):
    (frame,) = read_frames(path)
    return frame.pixels


@pytest.mark.parametrize(
    ("file_format", "mode"),
    [
        *(("PNG", mode) for mode in ("L", "LA", "P", "RGB", "RGBA")),
        *(("TIFF", mode) for mode in ("L", "P", "RGB", "CMYK", "I", "F")),
        *[("BMP", "L"), ("BMP", "RGB"), ("GIF", "L"), ("PPM", "L"), ("PPM", "RGB")],
    ],
)
def test_one_scan_gives_the_same_pixels_in_any_format_under_any_name(tmp_path, scan, file_format, mode):
    path = tmp_path / "scan.DAT"
    Image.fromarray(scan).convert(mode).save(path, file_format, dpi=(300, 300))
    (frame,) = read_frames(path)
    assert (detect_file_format(path), frame.pixel_size) == ("tiff" if file_format == "TIFF" else "raster", None)
    np.testing.assert_array_equal(frame.pixels, scan, strict=True)


@pytest.mark.parametrize("suffix", [".png", ".tif", ".pnm"])
@pytest.mark.parametrize("factor", [1, 16, 256, 257])
@pytest.mark.parametrize("colour", [False, True])
def test_8_bit_values_in_a_deep_file_are_restored(tmp_path, scan, suffix, factor, colour):
    image = np.dstack([scan, scan // 2, scan // 3]) if colour else scan
    path = tmp_path / f"deep{suffix}"
    cv2.imwrite(str(path), (image[..., ::-1] if colour else image).astype(np.uint16) * factor)
    np.testing.assert_array_equal(read_pixels(path), image)


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("file_format", ["PNG", "TIFF"])
def test_exif_rotation(tmp_path, scan, orientation, file_format):
    image = Image.fromarray(scan)
    image.getexif()[274] = orientation
    expected = np.asarray(ImageOps.exif_transpose(image))
    Image.fromarray(scan).save(tmp_path / "a", file_format, exif=image.getexif())
    np.testing.assert_array_equal(read_pixels(tmp_path / "a"), expected)


@pytest.mark.parametrize("file_format", ["TIFF", "GIF", "PNG"])
def test_pages(tmp_path, scan, file_format):
    pages = [scan, 255 - scan, scan // 2]
    first, *other_pages = map(Image.fromarray, pages)
    first.save(tmp_path / "a", file_format, save_all=True, append_images=other_pages)
    frames = list(read_frames(tmp_path / "a", pixel_size=PixelSize(0.1, 0.2)))
    assert count_frames(tmp_path / "a") == 3
    assert [(frame.index, frame.aspect) for frame in frames] == [(0, 2), (1, 2), (2, 2)]
    np.testing.assert_array_equal([frame.pixels for frame in frames], pages)


def test_previews_are_not_frames(tmp_path, scan):
    image = Image.fromarray(scan).convert("RGB")
    image.save(tmp_path / "a.jpg", "MPO", save_all=True, append_images=[image.reduce(2)])
    with tifffile.TiffWriter(tmp_path / "a.tif") as writer:
        writer.write(scan[::2, ::2], subfiletype=1)
        writer.write(scan)
    assert read_pixels(tmp_path / "a.jpg").shape == read_pixels(tmp_path / "a.tif").shape == scan.shape


def test_cmyk_jpeg(tmp_path):
    Image.new("RGB", (16, 16), (200, 90, 30)).convert("CMYK").save(tmp_path / "a.jpg", quality=100)
    np.testing.assert_allclose(read_pixels(tmp_path / "a.jpg")[8, 8], (200, 90, 30), atol=3)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(
    ("file_format", "pages"),
    [("PNG", 1), ("JPEG", 1), ("BMP", 1), ("PPM", 1), ("GIF", 1), ("TIFF", 1), ("TIFF", 3), ("GIF", 3)],
)
def test_a_truncated_file_fails_without_its_path(tmp_path, scan, file_format, pages):
    path = tmp_path / "a"
    options = {"save_all": True, "append_images": [Image.fromarray(scan // n) for n in (2, 3)]} if pages > 1 else {}
    Image.fromarray(scan).save(path, file_format, **options)
    original_bytes = path.read_bytes()
    for length in range(0, len(original_bytes) - 30, 23):
        path.write_bytes(original_bytes[:length])
        with pytest.raises(InputError, match=r"empty|damaged") as error_info:
            list(read_frames(path))
        assert str(tmp_path) not in str(error_info.value)


def test_missing_file(tmp_path):
    with pytest.raises(InputError, match=r"^The file cannot be opened: No such file or directory\.$"):
        count_frames(tmp_path / "a.png")


@pytest.mark.skipif(sys.platform != "linux", reason="Needs Linux's address-space limit.")
def test_limits_hold_under_a_memory_limit_and_a_png_needs_no_heavy_import(tmp_path, scan, write_dicom):
    import nibabel

    Image.fromarray(scan).save(tmp_path / "small", "PNG")
    png = (tmp_path / "small").read_bytes()
    for side in (9_000, 60_000):
        chunk = b"IHDR" + struct.pack(">II", side, side) + png[24:29]
        (tmp_path / f"huge{side}").write_bytes(png[:12] + chunk + struct.pack(">I", zlib.crc32(chunk)) + png[33:])
    write_dicom(scan, Rows=60_000, Columns=60_000).rename(tmp_path / "huge_dicom")
    write_dicom(scan, NumberOfFrames=10**9).rename(tmp_path / "huge_cine")
    for shape in [(30_000, 30_000), (8_000, 1_000, 8_000), (30_000, 30_000, 30_000)]:
        header = nibabel.Nifti1Header()
        header.set_data_shape(shape)
        (tmp_path / f"huge{shape}").write_bytes(header.binaryblock + bytes(4))
    script = """
import resource, sys
from pathlib import Path
from delineo.io.images import InputError, read_frames
list(read_frames(Path("small")))
print(sorted({"cv2", "monai", "nibabel", "pydicom", "scipy", "torch"} & set(sys.modules)))
import delineo.io.dicom.reader, delineo.io.nifti
limit = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize() + 50 * 2**20
resource.setrlimit(resource.RLIMIT_AS, (limit, limit))
for path in Path().glob("huge*"):
    try:
        list(read_frames(path))
    except InputError as error:
        print("over the limit" in str(error))
"""
    run = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True, check=True)
    assert run.stdout.split() == ["[]"] + ["True"] * 7


@pytest.mark.parametrize("file_format", ["PNG", "TIFF", "BMP"])
def test_palette_image_keeps_its_indices(tmp_path, scan, file_format):
    palette = np.uint8([[9, 9, 9], [255, 0, 0], [0, 200, 0], [0, 0, 100]])
    image = Image.fromarray(scan % 4)
    image.putpalette(palette.tobytes())
    image.save(tmp_path / "a", file_format)
    (samples,) = read_stored_samples(tmp_path / "a")
    np.testing.assert_array_equal(samples.values, scan % 4)
    np.testing.assert_array_equal(samples.palette[:4], palette)
    np.testing.assert_array_equal(read_pixels(tmp_path / "a"), palette[scan % 4])


def test_transparent_palette_entry_becomes_black(tmp_path):
    image = Image.fromarray(np.uint8([[0, 1]]))
    image.putpalette([255, 255, 255, 90, 90, 90])
    image.save(tmp_path / "a.png", transparency=0)
    assert read_pixels(tmp_path / "a.png").tolist() == [[0, 90]]


def test_deep_label_keeps_its_values(tmp_path, scan):
    label = np.uint16([0, 1, 300])[scan % 3]
    Image.fromarray(label).save(tmp_path / "a.png")
    np.testing.assert_array_equal(next(read_stored_samples(tmp_path / "a.png")).values, label, strict=True)


def test_lossless_webp(tmp_path, scan):
    Image.fromarray(scan).save(tmp_path / "a.webp", lossless=True)
    np.testing.assert_array_equal(read_pixels(tmp_path / "a.webp"), scan)
