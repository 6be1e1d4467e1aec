import cv2
import numpy as np
import pytest
import tifffile
from PIL import Image

from delineo.core.errors import InputError
from delineo.io.images import count_frames, read_frames, read_stored_samples


@pytest.fixture
def photograph(scan):
    return np.dstack([scan, scan // 2, scan // 3])


@pytest.fixture
def read_tiff(tmp_path):
    def write_and_read(data, **options):
        tifffile.imwrite(tmp_path / "a.tif", data, **options)
        frames = list(read_frames(tmp_path / "a.tif"))
        assert count_frames(tmp_path / "a.tif") == len(frames)
        return frames

    return write_and_read


@pytest.mark.parametrize("dtype", ["f4", "f8", "i2", ">u2", "u4"])
@pytest.mark.parametrize("options", [{}, {"compression": "zlib"}, {"tile": (16, 16)}, {"bigtiff": True}])
def test_sample_types_and_layouts(read_tiff, scan, dtype, options):
    (frame,) = read_tiff((scan / 255 if dtype[0] == "f" else scan).astype(dtype), **options)
    np.testing.assert_array_equal(frame.pixels, scan)


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
def test_white_is_zero(read_tiff, scan, dtype):
    (frame,) = read_tiff(~scan.astype(dtype), photometric="miniswhite")
    np.testing.assert_array_equal(frame.pixels, scan)


@pytest.mark.parametrize("compression", ["tiff_lzw", "packbits"])
def test_compressed_pages(tmp_path, scan, compression):
    pages = [scan.astype(np.uint16) * 16, (scan // 2).astype(np.uint16) * 16]
    first_page, second_page = map(Image.fromarray, pages)
    first_page.save(tmp_path / "a.tif", compression=compression, save_all=True, append_images=[second_page])
    np.testing.assert_array_equal([samples.values for samples in read_stored_samples(tmp_path / "a.tif")], pages)


def test_deep_colour_with_lzw(tmp_path, photograph):
    cv2.imwrite(tmp_path / "a.tif", photograph[..., ::-1].astype(np.uint16) * 16, [cv2.IMWRITE_TIFF_COMPRESSION, 5])
    np.testing.assert_array_equal(next(read_frames(tmp_path / "a.tif")).pixels, photograph)


@pytest.mark.parametrize(
    "options",
    [
        {"photometric": "rgb", "planarconfig": "separate"},
        {"imagej": True, "metadata": {"axes": "CYX", "mode": "composite"}},
        {"ome": True, "photometric": "minisblack", "metadata": {"axes": "CYX"}},
        {"photometric": "minisblack", "metadata": {"axes": "CYX"}},
    ],
)
def test_colour_planes_are_one_frame(read_tiff, photograph, options):
    (frame,) = read_tiff(photograph.transpose(2, 0, 1).astype(np.uint16) * 257, **options)
    np.testing.assert_array_equal(frame.pixels, photograph)


def test_hyperstack_with_reordered_channels(read_tiff, photograph):
    tables = list(np.eye(3, dtype=np.uint8)[[1, 2, 0], :, None] * np.arange(256, dtype=np.uint8))
    slices = np.stack([photograph, 255 - photograph])
    metadata = {"axes": "ZCYX", "mode": "composite", "LUTs": tables}
    frames = read_tiff(slices[..., [1, 2, 0]].transpose(0, 3, 1, 2), imagej=True, metadata=metadata)
    np.testing.assert_array_equal([frame.pixels for frame in frames], slices)
    assert frames[0].slice_problem == ""


@pytest.mark.parametrize(
    "options",
    [
        {"imagej": True, "resolution": (100, 250), "metadata": {"unit": "mm", "spacing": 0.12}},
        {"imagej": True, "resolution": (0.1, 0.25), "metadata": {"unit": "\\u00B5m", "spacing": 120}},
        {"imagej": True, "resolution": (0.1, 250), "metadata": {"unit": "micron", "yunit": "mm", "spacing": 120}},
        {"ome": True, "metadata": {"PhysicalSizeX": 10, "PhysicalSizeY": 4, "PhysicalSizeZ": 120}},
        {
            "ome": True,
            "metadata": {"PhysicalSizeX": 0.01, "PhysicalSizeXUnit": "mm", "PhysicalSizeY": 4, "PhysicalSizeZ": 120},
        },
    ],
)
def test_calibrated_stack(read_tiff, scan, options):
    options = options | {"metadata": options["metadata"] | {"axes": "ZYX"}}
    frames = read_tiff(np.stack([scan] * 3), photometric="minisblack", **options)
    assert len(frames) == 3
    assert (frames[2].pixel_size.x, frames[2].pixel_size.y, frames[2].slice_mm) == pytest.approx((0.01, 0.004, 0.12))


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({"resolution": (100, 100), "resolutionunit": "centimeter"}, None),
        ({"imagej": True, "resolution": (300, 300), "metadata": {"unit": "inch"}}, None),
        ({"imagej": True, "metadata": {"unit": "pixel"}}, None),
        ({"ome": True}, None),
        ({"imagej": True, "resolution": (118.11, 118.11), "metadata": {"unit": "cm"}}, "300 dots per inch"),
        ({"ome": True, "metadata": {"PhysicalSizeX": 1, "PhysicalSizeY": 1}}, "placeholder"),
    ],
)
def test_print_resolutions_and_placeholders_give_no_size(read_tiff, scan, options, reason):
    (frame,) = read_tiff(scan, **options)
    assert frame.pixel_size is None
    assert reason in frame.review_reasons[0] if reason else not frame.review_reasons


def test_slices_of_several_time_points_form_no_volume(read_tiff, scan):
    frames = read_tiff(np.tile(scan, (2, 2, 1, 1)), imagej=True, metadata={"axes": "TZYX", "unit": "mm", "spacing": 2})
    assert len(frames) == 4
    assert "no single volume" in frames[0].slice_problem


def test_stack_without_pages_is_rejected(read_tiff, scan):
    with pytest.raises(InputError, match="without pages"):
        read_tiff(np.stack([scan] * 2), imagej=True, truncate=True)


def test_raw_file_is_not_read_as_its_thumbnail(tmp_path, scan):
    with tifffile.TiffWriter(tmp_path / "a.dng") as writer:
        writer.write(scan[::4, ::4], subfiletype=1, subifds=1)
        writer.write(scan)
    with pytest.raises(InputError, match="preview"):
        count_frames(tmp_path / "a.dng")


def test_ome_file_of_a_multi_file_set_gives_only_its_own_pages(tmp_path, scan):
    planes = "".join(
        f'<TiffData FirstZ="{z}" PlaneCount="1"><UUID FileName="{z}.tif">urn:uuid:{z}</UUID></TiffData>' for z in (0, 1)
    )
    for z in (0, 1):
        description = (
            f'<?xml version="1.0"?><OME xmlns="http://www.openmicroscopy.org/Schemas/OME/2016-06" UUID="urn:uuid:{z}">'
            '<Image><Pixels DimensionOrder="XYZCT" Type="uint8" SizeX="40" SizeY="24" SizeZ="2" SizeC="1" SizeT="1" '
            f'PhysicalSizeX="10" PhysicalSizeY="4">{planes}</Pixels></Image></OME>'
        )
        tifffile.imwrite(tmp_path / f"{z}.tif", scan + z, description=description, metadata=None)
    (frame,) = read_frames(tmp_path / "1.tif")
    np.testing.assert_array_equal(frame.pixels, scan + 1)
    assert frame.pixel_size.x == pytest.approx(0.01)
    tifffile.tiffcomment(tmp_path / "1.tif", description.replace('SizeT="1"', 'SizeT="1000000000"'))
    with pytest.raises(InputError, match="over the limit"):
        count_frames(tmp_path / "1.tif")
