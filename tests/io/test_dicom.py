import logging
import struct
import subprocess
import sys
import traceback
import zlib

import numpy as np
import pydicom
import pytest
from pydicom import Dataset, examples, uid
from pydicom.encaps import encapsulate
from pydicom.pixels import convert_color_space

from delineo.core.errors import InputError
from delineo.io.formats import detect_file_format
from delineo.io.images import count_frames, read_frames, read_stored_samples


def save_deflated(path, **attributes):
    dataset = pydicom.dcmread(path)
    dataset.update(attributes)
    dataset.file_meta.TransferSyntaxUID = uid.DeflatedExplicitVRLittleEndian
    dataset.save_as(path.with_name("deflated"))
    return path.with_name("deflated")


def test_real_ybr_cine_loop():
    path = examples.get_path("ybr_color")
    frames = list(read_frames(path))
    assert count_frames(path) == len(frames) == 30
    assert np.median(frames[0].pixels[-20:, :20]) < 10  # Black: YBR read as RGB would be teal.


@pytest.mark.parametrize("compression", [None, uid.RLELossless, uid.JPEG2000Lossless])
def test_storage_does_not_change_the_pixels(scan, write_dicom, compression):
    scan = np.tile(scan, (2, 1))
    for stored, options in [
        (scan, {}),
        (255 - scan, {"photometric": "MONOCHROME1"}),
        (4095 - scan.astype(np.uint16) * 16, {"photometric": "MONOCHROME1", "bits": 12}),
        (255 - scan, {"RescaleSlope": -1, "RescaleIntercept": 255}),
        (np.dstack([scan] * 3), {"photometric": "RGB"}),
    ]:
        (frame,) = read_frames(write_dicom(stored, compression=compression, **options))
        np.testing.assert_array_equal(frame.pixels, scan)


def test_deflated_files_and_files_without_a_preamble(scan, write_dicom, tmp_path):
    dataset = pydicom.dcmread(write_dicom(scan))
    save_deflated(write_dicom(scan))
    Dataset(dict(dataset.items())).save_as(tmp_path / "bare", implicit_vr=True)
    for name in ("deflated", "bare"):
        assert detect_file_format(tmp_path / name) == "dicom"
        np.testing.assert_array_equal(next(read_frames(tmp_path / name)).pixels, scan)


@pytest.mark.parametrize(
    ("shape", "dtype", "photometric"),
    [
        ((5, 7, 9), np.uint8, "MONOCHROME2"),
        ((4, 301, 333), np.uint16, "MONOCHROME1"),
        ((3, 201, 333, 3), np.uint8, "RGB"),
    ],
)
def test_a_deflated_loop_equals_the_plain_one(write_dicom, shape, dtype, photometric):
    pixels = np.random.default_rng(0).integers(0, np.iinfo(dtype).max, shape, dtype)
    plain = write_dicom(pixels, photometric, PixelSpacing=[0.2, 0.1], ICCProfile=bytes(200_000))
    for actual, expected in zip(read_frames(save_deflated(plain)), read_frames(plain), strict=True):
        np.testing.assert_array_equal(actual.pixels, expected.pixels)
        assert actual.pixel_size == expected.pixel_size


def test_a_deflated_file_with_too_few_pixels_is_damaged(scan, write_dicom):
    path = save_deflated(write_dicom(scan), NumberOfFrames=2, DataSetTrailingPadding=bytes(scan.size))
    original_bytes = path.read_bytes()
    for content in (original_bytes, original_bytes[:-500]):
        path.write_bytes(content)
        with pytest.raises(InputError, match="damaged or truncated"):
            list(read_frames(path))


@pytest.mark.skipif(sys.platform != "linux", reason="Needs Linux's address-space limit.")
def test_deflated_files_are_refused_or_read_in_less_memory_than_they_inflate_to(scan, write_dicom, tmp_path):
    compressor = zlib.compressobj(wbits=-zlib.MAX_WBITS)
    mebibyte = compressor.compress(bytes(2**20)) + compressor.flush(zlib.Z_FULL_FLUSH)
    for name, tag, attributes in [
        ("pixels", (0x7FE0, 0x10), {"Rows": 2**15, "Columns": 2**15}),
        ("frames", (0x7FE0, 0x10), {"NumberOfFrames": 10**6}),
        ("header", (0x7FD1, 0x1000), {}),
        ("allowed", (0x7FE0, 0x10), {"Rows": 1024, "Columns": 1024, "NumberOfFrames": 100}),
    ]:
        content = save_deflated(write_dicom(scan), **attributes).read_bytes()
        body = 144 + int.from_bytes(content[140:144], "little")
        header = zlib.decompress(content[body:], -zlib.MAX_WBITS)[: -12 - scan.size]
        # The last element holds a gibibyte of zeros.
        start = compressor.compress(header + struct.pack("<HH2s2xL", *tag, b"OB", 2**30)) + compressor.flush(
            zlib.Z_FULL_FLUSH
        )
        (tmp_path / name).write_bytes(content[:body] + start + 1024 * mebibyte + compressor.copy().flush())
    script = """
import resource
from pathlib import Path
from delineo.io.dicom.header import InputError
from delineo.io.dicom.reader import read_frames
limit = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize() + 50 * 2**20
resource.setrlimit(resource.RLIMIT_AS, (limit, limit))
for name in ("pixels", "frames", "header", "allowed"):
    try:
        print(sum(1 for _ in read_frames(Path(name))))
    except InputError as error:
        print(error)
"""
    run = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True, check=True)
    expected = ["limit of 80 megapixels", "limit of 10,000 frames", "limit of 32 MiB", "100"]
    for line, fragment in zip(run.stdout.splitlines(), expected, strict=True):
        assert fragment in line


def test_damage_anywhere_leaks_no_name(scan, write_dicom, recwarn, caplog):
    caplog.set_level(logging.DEBUG)
    name = "Doe^Jane"
    path = write_dicom(scan, PatientName=name, PixelSpacing=["0.10", "0.1"], NumberOfFrames="10000001")
    original_bytes = path.read_bytes()
    messages = []
    for damaged in (
        original_bytes.replace(b"10000001", name.encode()),
        *(
            original_bytes.replace(b"10000001", b"1       ")[:length]
            for length in range(140, len(original_bytes) - 2, 17)
        ),
    ):
        path.write_bytes(damaged)
        with pytest.raises(InputError) as error_info:
            list(read_frames(path))
        messages += traceback.format_exception(error_info.value)
    assert name not in " ".join([*messages, caplog.text, *(str(warning.message) for warning in recwarn)])


def test_lossless_jpeg_and_its_damage(tmp_path):
    directory = examples.get_path("ct").parent
    original_bytes = (directory / "SC_rgb_jpeg_gdcm.dcm").read_bytes()
    (frame,) = read_frames(directory / "SC_rgb_jpeg_gdcm.dcm")
    np.testing.assert_array_equal(frame.pixels, next(read_frames(directory / "SC_rgb_rle.dcm")).pixels)
    (tmp_path / "a").write_bytes(original_bytes.replace(b"\xff\xc3\x00\x11", b"\x00\xc3\x00\x11"))
    with pytest.raises(InputError, match="damaged"):
        list(read_frames(tmp_path / "a"))


@pytest.mark.parametrize("is_subsampled", [False, True])
def test_every_frame_of_a_ybr_422_loop(write_dicom, is_subsampled):
    rgb = np.random.default_rng(0).integers(30, 220, (3, 6, 4, 3), np.uint8).repeat(2, axis=2)
    ybr = convert_color_space(rgb, "RGB", "YBR_FULL")
    stored = ybr.reshape(-1, 6)[:, [0, 3, 1, 2]] if is_subsampled else ybr
    path = write_dicom(ybr, "YBR_FULL", PhotometricInterpretation="YBR_FULL_422", PixelData=stored.tobytes())
    np.testing.assert_allclose([frame.pixels.astype(int) for frame in read_frames(path)], rgb, atol=2)


@pytest.mark.parametrize("name", ["SC_rgb_jpeg.dcm", "ExplVR_BigEnd.dcm", "SC_ybr_full_422_uncompressed.dcm"])
def test_sample_files_equal_pixel_array(name):
    path = examples.get_path("ct").parent / name
    np.testing.assert_array_equal(next(read_stored_samples(path)).values, pydicom.dcmread(path).pixel_array)


def test_signed_jpeg_ls_with_unused_bits(tmp_path):
    dataset = pydicom.dcmread(examples.get_path("ct").parent / "MR_small_jpeg_ls_lossless.dcm")
    expected = dataset.pixel_array
    dataset.BitsStored, dataset.HighBit, dataset.NumberOfFrames = 15, 14, 2
    dataset.PixelData = encapsulate([*pydicom.encaps.generate_frames(dataset.PixelData)] * 2)
    dataset.save_as(tmp_path / "a")
    np.testing.assert_array_equal([samples.values for samples in read_stored_samples(tmp_path / "a")], [expected] * 2)


WINDOW = {"WindowCenter": 1756, "WindowWidth": 512}


@pytest.mark.parametrize(
    "attributes",
    [
        WINDOW,
        {"WindowCenter": [1756, 40], "WindowWidth": [512, 400]},
        {"RescaleSlope": 2, "RescaleIntercept": -3000, "WindowCenter": 512, "WindowWidth": 1024},
        {"SharedFunctionalGroupsSequence": {"FrameVOILUTSequence": WINDOW}},
        {"VOILUTSequence": {"LUTDescriptor": [512, 1500, 8], "LUTData": (np.arange(512, dtype="<u2") // 2).tobytes()}},
        {
            "ModalityLUTSequence": {"LUTDescriptor": [512, 1500, 16], "LUTData": np.arange(512, dtype="<u2").tobytes()},
            "WindowCenter": 256,
            "WindowWidth": 512,
        },
    ],
)
@pytest.mark.parametrize("photometric", ["MONOCHROME1", "MONOCHROME2"])
def test_modality_and_voi_transforms(scan, write_dicom, attributes, photometric):
    stored = scan.astype(np.uint16) * 2 + 1500
    stored[0], stored[1] = 0, 4095
    path = write_dicom(stored, photometric, 12, **attributes)
    expected = scan if photometric == "MONOCHROME2" else 255 - scan
    np.testing.assert_allclose(next(read_frames(path)).pixels[2:].astype(int), expected[2:], atol=1)
    np.testing.assert_array_equal(next(read_stored_samples(path)).values, stored)


@pytest.mark.parametrize(("centre", "width"), [(32768, 65536), (128, 256), (9000, 100), (100, 0), (100, 0.5)])
def test_a_window_that_does_not_fit_the_pixels_is_ignored(scan, write_dicom, centre, width):
    path = write_dicom(scan.astype(np.uint16) * 16, WindowCenter=centre, WindowWidth=width)
    np.testing.assert_array_equal(next(read_frames(path)).pixels, scan)


def test_palette_indices_and_colours():
    path = examples.get_path("palette_color")
    (samples,), (frame,) = read_stored_samples(path), read_frames(path)
    np.testing.assert_array_equal(samples.values, pydicom.dcmread(path).pixel_array)
    np.testing.assert_array_equal(samples.apply_palette(), frame.pixels)


@pytest.mark.parametrize(("modality", "expected"), [("XA", "XA"), ("OT", None), ("", None), ("DOE JANE", None)])
def test_modality(scan, write_dicom, modality, expected):
    assert next(read_frames(write_dicom(scan, Modality=modality))).modality == expected


@pytest.mark.parametrize("first_import", ["sys", "nibabel"])
def test_a_directory_named_dl_has_no_effect(scan, write_dicom, tmp_path, first_import):
    (tmp_path / "dl").mkdir()
    script = f"""
import {first_import}
from pathlib import Path
from delineo.io.images import count_frames
print(count_frames(Path("IM0001")))
import dl
"""
    write_dicom(scan)
    assert subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True).strip() == "1"
