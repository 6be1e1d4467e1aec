import numpy as np
import pytest
from pydicom import examples

from delineo.core.frame import PixelSize
from delineo.io.images import read_frames

DETECTOR = {"Modality": "XA", "ImagerPixelSpacing": [0.28, 0.14]}
MAGNIFICATION = {"EstimatedRadiographicMagnificationFactor": 1.4}
DETECTOR_GROUP = {"FramePixelDataPropertiesSequence": {"ImagerPixelSpacing": [0.28, 0.14]}}


def create_region(x, y, box=(0, 0, 39, 23), spatial_format=1, x_units=3):
    corners = (f"RegionLocation{corner}" for corner in ("MinX0", "MinY0", "MaxX1", "MaxY1"))
    return dict(zip(corners, box, strict=True)) | {
        "RegionSpatialFormat": spatial_format,
        "PhysicalUnitsXDirection": x_units,
        "PhysicalUnitsYDirection": 3,
        "PhysicalDeltaX": x,
        "PhysicalDeltaY": y,
    }


@pytest.mark.parametrize(
    ("attributes", "source"),
    [
        ({"PixelSpacing": [0.2, 0.1], "PixelAspectRatio": [2, 1]}, "PixelSpacing"),
        ({**DETECTOR, "PixelSpacing": [0.2, 0.1]}, "PixelSpacing"),
        ({"Modality": "XA", "PixelSpacing": [0.2, 0.1], "PixelSpacingCalibrationType": "FIDUCIAL"}, "PixelSpacing"),
        (DETECTOR | MAGNIFICATION, "magnification"),
        ({**DETECTOR, **MAGNIFICATION, "PixelSpacing": [0.28, 0.14]}, "magnification"),
        ({**DETECTOR, "DistanceSourceToDetector": 1050, "DistanceSourceToPatient": 750}, "magnification"),
        (
            {
                "SharedFunctionalGroupsSequence": DETECTOR_GROUP
                | {"XRayGeometrySequence": {"DistanceSourceToDetector": 1050, "DistanceSourceToIsocenter": 750}}
            },
            "magnification",
        ),
        (
            {
                "SharedFunctionalGroupsSequence": DETECTOR_GROUP,
                "PerFrameFunctionalGroupsSequence": {
                    "ProjectionPixelCalibrationSequence": {"ObjectPixelSpacingInCenterOfBeam": [0.2, 0.1]}
                },
            },
            "ObjectPixelSpacingInCenterOfBeam",
        ),
        (
            {
                "SequenceOfUltrasoundRegions": [
                    create_region(0.004, 0.03, (0, 0, 9, 9), 2, 4),
                    create_region(0.01, 0.02),
                ]
            },
            "ultrasound region",
        ),
        ({"SequenceOfUltrasoundRegions": create_region(0.01, 0.02, (0, 0, 40, 24)), "PixelSpacing": [1, 1]}, "region"),
        ({"SharedFunctionalGroupsSequence": {"PixelMeasuresSequence": {"PixelSpacing": [0.2, 0.1]}}}, "groups"),
    ],
)
def test_pixel_size_at_the_patient(scan, write_dicom, attributes, source):
    (frame,) = read_frames(write_dicom(scan, **attributes))
    assert (frame.pixel_size.x, frame.pixel_size.y) == pytest.approx((0.1, 0.2))
    assert frame.pixel_size.source.endswith(source)
    assert frame.review_reasons == ()


@pytest.mark.parametrize(
    ("attributes", "cause", "has_size"),
    [
        ({"SequenceOfUltrasoundRegions": [create_region(0.01, 0.01), create_region(0.02, 0.02)]}, "disagree", False),
        ({"SequenceOfUltrasoundRegions": create_region(0.01, 0.01), "PixelSpacing": [0.3, 0.3]}, "disagree", False),
        ({"PixelSpacing": [0.3, 0.3], "ImagerPixelSpacing": [0.2, 0.2]}, "disagree", False),
        ({"PixelSpacing": [0, 0]}, "positive", False),
        ({"PixelSpacing": [1, 1]}, "placeholder", False),
        ({"SequenceOfUltrasoundRegions": create_region(0.0264583, 0.0264583)}, "print", False),
        *(({"PixelSpacing": [size] * 2}, "print", False) for size in (0.264583, 0.265, 0.3528, 0.0847, 0.169333)),
        ({"Modality": "XA", "ImagerPixelSpacing": [0.127, 0.127]}, "at the detector", True),
        ({"ImagerPixelSpacing": [0.2, 0.2], "EstimatedRadiographicMagnificationFactor": 1}, "at the detector", True),
        ({"Modality": "XA", "PixelSpacing": [0.2, 0.2]}, "or the detector", True),
        (
            {"ImagerPixelSpacing": [0.2, 0.2], "DistanceSourceToDetector": 900, "DistanceSourceToPatient": 750}
            | MAGNIFICATION,
            "1.4 and 1.2",
            True,
        ),
        ({"SequenceOfUltrasoundRegions": create_region(0.01, 0.01, (2, 2, 44, 20))}, "resized", True),
    ],
)
def test_unreliable_size_needs_review_until_overridden(scan, write_dicom, attributes, cause, has_size):
    path = write_dicom(scan, **attributes)
    (frame,) = read_frames(path)
    assert (frame.pixel_size is not None) == has_size
    assert cause in frame.review_reasons[0]
    assert next(read_frames(path, pixel_size=PixelSize(0.1, 0.1))).review_reasons == ()


def test_each_frame_has_its_own_size(scan, write_dicom):
    groups = [{"PixelMeasuresSequence": {"PixelSpacing": [side, side]}} for side in (0.1, 0.3)]
    frames = read_frames(write_dicom(np.stack([scan, scan]), PerFrameFunctionalGroupsSequence=groups))
    assert [frame.pixel_size.x for frame in frames] == [0.1, 0.3]


def test_aspect_ratio(scan, write_dicom):
    path = write_dicom(scan, PixelAspectRatio=[3, 2])
    (frame,) = read_frames(path)
    assert (frame.pixel_size, frame.aspect) == (None, 1.5)
    assert "both sides" in next(read_frames(path, pixel_size=PixelSize(0.1, 0.1))).review_reasons[0]
    (frame,) = read_frames(write_dicom(scan, PixelAspectRatio=[3, 2], PixelSpacing=[0.1, 0.1]))
    assert (frame.pixel_size, "disagree" in frame.review_reasons[0]) == (None, True)


def test_calibrated_boxes(scan, write_dicom):
    regions = [create_region(0.01, 0.01, box) for box in ((0, 2, 19, 23), (20, 2, 39, 23))]
    path = write_dicom(scan, SequenceOfUltrasoundRegions=regions)
    assert next(read_frames(path)).calibrated_boxes == ((0, 2, 20, 24), (20, 2, 40, 24))
    assert next(read_frames(path, pixel_size=PixelSize(0.1, 0.1))).calibrated_boxes == ()


@pytest.mark.parametrize(("name", "size"), [("palette_color", 0.262288), ("ybr_color", 0.510497)])
def test_real_ultrasound_that_was_cropped_or_resized(name, size):
    frame = next(read_frames(examples.get_path(name)))
    assert (frame.modality, frame.pixel_size.x) == ("US", pytest.approx(size, rel=1e-5))
    assert "resized or cropped" in frame.review_reasons[0]


@pytest.mark.parametrize(
    ("positions", "attributes", "expected"),
    [
        ([0.24, 0.12, 0], {}, [0.12] * 3),
        ([0, 0.3, 0.1], {}, [0.1, 0.2, 0.15]),
        ([0, 0.12], {"SpacingBetweenSlices": 1}, [0.12] * 2),
        ([0, 0.12], {"SpacingBetweenSlices": 0.2}, [None] * 2),
        ([0, 1], {}, [None] * 2),
    ],
)
def test_slice_spacing_from_positions(write_oct_dicom, positions, attributes, expected):
    frames = list(read_frames(write_oct_dicom(positions, **attributes)))
    assert [(frame.slice_mm, frame.slice_problem) for frame in frames] == [(spacing, "") for spacing in expected]


@pytest.mark.parametrize(
    ("positions", "angles", "cause"), [([0, 0.1, 0.2], [0, 60, 120], "radial"), ([0, 0, 0.1, 0.1], None, "repeated")]
)
def test_radial_and_repeated_planes_form_no_volume(write_oct_dicom, positions, angles, cause):
    frame = next(read_frames(write_oct_dicom(positions, angles, SpacingBetweenSlices=0.1)))
    assert (frame.slice_mm, cause in frame.slice_problem) == (None, True)


@pytest.mark.parametrize(
    ("second_line", "cause"), [([60, 0, 60, 100], ""), ([0, 50, 100, 50], "radial"), ([50, 0, 50, 100], "repeated")]
)
def test_scan_pattern_on_the_localiser(scan, write_dicom, second_line, cause):
    lines = ([50, 0, 50, 100], second_line)
    groups = [{"OphthalmicFrameLocationSequence": {"ReferenceCoordinates": line}} for line in lines]
    path = write_dicom(np.stack([scan, scan]), PerFrameFunctionalGroupsSequence=groups, SpacingBetweenSlices=0.1)
    frame = next(read_frames(path))
    assert (frame.slice_mm, cause in frame.slice_problem) == (None if cause else 0.1, True)
