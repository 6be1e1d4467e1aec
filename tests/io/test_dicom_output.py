import shutil
import subprocess

import numpy as np
import pydicom
import pytest
from pydicom import examples, uid
from pydicom.sr.codedict import codes

from delineo.core.errors import InputError
from delineo.io.images import count_frames

hd = pytest.importorskip("highdicom")

from delineo.io.dicom.codes import get_measurement_codes, get_segment_codes  # noqa: E402
from delineo.io.dicom.derivation import open_source_header  # noqa: E402
from delineo.io.dicom.measurement_report import FrameReport, write_measurement_report  # noqa: E402
from delineo.io.dicom.segmentation import write_segmentation  # noqa: E402

OPTIONS = {"task": "fetal-head", "version": "1.2", "snomed_keywords": {"head": "Head"}}
PLANE = {
    "FrameOfReferenceUID": "1.2.3",
    "ImagePositionPatient": [0, 0, 0],
    "ImageOrientationPatient": [1, 0, 0, 0, 1, 0],
}
SINGLE_FRAME_ATTRIBUTES = {
    "anonymised": {"PatientSex": "U", "PatientID": ["a", "b"]},
    "latin-1": {"SpecificCharacterSet": "ISO_IR 100", "PatientName": "Müller^Zoë"},
    "slice": {"PixelSpacing": [0.1, 0.1], "SliceThickness": 2, **PLANE},
    "slice without spacing": PLANE,
    "capture": {"SOPClassUID": uid.SecondaryCaptureImageStorage, "PixelSpacing": [0.1, 0.1]},
    "angiogram": {"SOPClassUID": uid.XRayAngiographicImageStorage, "Modality": "XA"},
    "private class": {"SOPClassUID": "1.2.3.4"},
}
OCT_GEOMETRIES = {
    "raster": ([0.2, 0.1, 0],),
    "irregular": ([0, 0.4, 0.1],),
    "radial": ([0, 0, 0], [0, 60, 120]),
    "repeated": ([0, 0, 0],),
}


@pytest.fixture(params=["palette_color", "cine loop", *SINGLE_FRAME_ATTRIBUTES, *OCT_GEOMETRIES])
def source(request, scan, write_dicom, write_oct_dicom):
    if request.param in SINGLE_FRAME_ATTRIBUTES:
        return write_dicom(scan[:23, :39], **SINGLE_FRAME_ATTRIBUTES[request.param])
    if request.param in OCT_GEOMETRIES:
        return write_oct_dicom(*OCT_GEOMETRIES[request.param])
    if request.param == "cine loop":
        return write_dicom(np.stack([scan[:23, :39]] * 3), FrameOfReferenceUID="1.2.3")
    return examples.get_path(request.param)


def create_masks(source, class_names, foreground_fraction=0.3):
    header = pydicom.dcmread(source)
    shape = (len(class_names), count_frames(source), header.Rows, header.Columns)
    return dict(zip(class_names, np.random.default_rng(0).random(shape) < foreground_fraction, strict=True))


@pytest.mark.parametrize(("class_names", "foreground_fraction"), [(["head"], 0), (["head", "Höhle\\左"], 0.3)])
def test_segmentation_round_trip(source, tmp_path, class_names, foreground_fraction):
    header, masks = pydicom.dcmread(source), create_masks(source, class_names, foreground_fraction)
    write_segmentation(source, masks, tmp_path / "seg.dcm", **OPTIONS)
    segmentation = hd.seg.segread(tmp_path / "seg.dcm")
    assert segmentation.get_source_image_uids() == [
        (header.StudyInstanceUID, header.SeriesInstanceUID, header.SOPInstanceUID)
    ]
    if "NumberOfFrames" in header:
        actual = segmentation.get_pixels_by_source_frame(header.SOPInstanceUID, [1, 2, 3])
    else:
        actual = segmentation.get_pixels_by_source_instance([header.SOPInstanceUID])
    np.testing.assert_array_equal(np.moveaxis(actual, -1, 0), list(masks.values()))
    assert [segment.SegmentLabel for segment in segmentation.SegmentSequence] == ["head", "Höhle 左"][: len(masks)]
    assert segmentation.PatientName == header.get("PatientName", "")


def test_parallel_slices_keep_their_geometry_and_corrections_are_semiautomatic(write_oct_dicom, tmp_path):
    source = write_oct_dicom([0, 0.1, 0.2])
    write_segmentation(source, create_masks(source, ["head"]), tmp_path / "seg.dcm", is_corrected=True, **OPTIONS)
    segmentation = hd.seg.segread(tmp_path / "seg.dcm")
    assert segmentation.get_volume_geometry().spacing == pytest.approx((0.1, 0.004, 0.012))
    assert segmentation.SegmentSequence[0].SegmentAlgorithmType == "SEMIAUTOMATIC"


def test_report_round_trip(source, tmp_path):
    frame_count = count_frames(source)
    row = {"head_circumference_mm": 175.123456789012345, "head_circumference_px": 900, "bpd_mm": None, "tilt": 0.5}
    frames = [FrameReport(row, "ok", "")] + [FrameReport({}, "ok", "")] * (frame_count - 1)
    write_measurement_report(source, frames, tmp_path / "sr.dcm", class_name="head", **OPTIONS)
    groups = hd.sr.srread(tmp_path / "sr.dcm").content.get_image_measurement_groups()
    measurements = groups[0].get_measurements()
    assert [(measurement.value, measurement.unit.value) for measurement in measurements] == [
        (pytest.approx(175.123456789), "mm"),
        (900, "{pixels}"),
        (0.5, "1"),
    ]
    assert [measurement.name == codes.LN.HeadCircumference for measurement in measurements] == [True, False, False]
    assert len(groups) == frame_count
    (reference,) = groups[-1].source_images
    assert reference.referenced_sop_instance_uid == pydicom.dcmread(source).SOPInstanceUID
    assert reference.referenced_frame_numbers == ([frame_count] if frame_count > 1 else None)


@pytest.mark.parametrize("decision", ["", "accepted"])
def test_report_states_status_reason_and_decision(scan, write_dicom, tmp_path, decision):
    frame = FrameReport({"laterality": "left"}, "review", "The size is 0.1 × 0.2 mm.", decision)
    write_measurement_report(write_dicom(scan), [frame], tmp_path / "sr.dcm", class_name="head", **OPTIONS)
    report = hd.sr.srread(tmp_path / "sr.dcm")
    (group,) = report.content.get_image_measurement_groups()
    evaluations = {item.name.meaning: item.value.meaning for item in group.get_qualitative_evaluations()}
    texts = {item.name.meaning: item.value for item in group[0].ContentSequence if item.ValueType == "TEXT"}
    assert (evaluations["status"], evaluations.get("decision", "")) == ("review", decision)
    assert (texts["Comment"], texts["laterality"]) == (frame.message, "left")
    assert ("needs review" in report.SeriesDescription) == (not decision)


@pytest.mark.skipif(not shutil.which("dciodvfy"), reason="Needs dciodvfy from dicom3tools.")
def test_dciodvfy_reports_no_error(source, tmp_path):
    frames = [FrameReport({"area_um": 1 / 3, "side": "left"}, "review", "0.1 × 0.2", "accepted")] * count_frames(source)
    write_segmentation(source, create_masks(source, ["head", "Höhle"]), tmp_path / "seg.dcm", **OPTIONS)
    write_measurement_report(source, frames, tmp_path / "sr.dcm", class_name="Höhle", **OPTIONS)
    for name in ("seg.dcm", "sr.dcm"):
        output = subprocess.run(["dciodvfy", tmp_path / name], capture_output=True, text=True, errors="replace").stderr
        assert [line for line in output.splitlines() if line.startswith("Error")] == []


def test_codes():
    assert get_segment_codes("fluid", "Edema") == (codes.SCT.MorphologicallyAbnormalStructure, codes.SCT.Edema)
    assert get_segment_codes("vein", "Vein") == (codes.SCT.AnatomicalStructure, codes.SCT.Vein)
    private_code = get_segment_codes("left_kidney", None)[1]
    assert (private_code.scheme_designator, private_code.meaning) == ("99DELINEO", "left kidney")
    assert get_measurement_codes("crae_um")[1] == codes.UCUM.Micrometer


def test_a_refusal_names_the_element_and_no_value(scan, write_dicom, tmp_path):
    with pytest.raises(InputError, match="StudyInstanceUID"):
        write_segmentation(write_dicom(scan, StudyInstanceUID=""), {"head": [scan > 9]}, tmp_path / "a", **OPTIONS)
    with pytest.raises(InputError, match="1 DICOM frames, but got 2"):
        write_segmentation(write_dicom(scan), {"head": [scan > 9] * 2}, tmp_path / "a", **OPTIONS)
    with pytest.raises(InputError, match=r"file: its PatientName is missing or invalid\.$"):  # noqa: SIM117
        with open_source_header(write_dicom(scan), 1):
            raise ValueError("Invalid PatientName 'Doe^Jane'")
