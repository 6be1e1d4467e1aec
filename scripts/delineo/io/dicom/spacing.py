"""Determines a DICOM frame's pixel size at the patient, from the attributes that can state it."""

import math

from pydicom import Dataset

from delineo.core.frame import PixelSize
from delineo.io.dicom.header import get_frame_numbers, get_functional_group, get_numbers
from delineo.io.header_spacing import (
    PIXEL_SIZE_HINT,
    HeaderSpacing,
    create_header_spacing,
    is_close_size,
    reconcile_spacings,
)

_SPATIAL_FORMAT_2D = 1
_UNIT_CENTIMETRES = 3
_PROJECTION_MODALITIES = ("XA", "RF", "CR", "DX", "MG", "IO", "PX")
_MAX_MAGNIFICATION = 5
_MAGNIFICATION_TOLERANCE = 0.05
"""The relative difference allowed between the stated factor and the ratio of the source distances."""


def read_frame_spacing(header: Dataset, frame_index: int) -> HeaderSpacing:
    """The pixel size on which the ultrasound regions and the spacing attributes agree."""
    pixel_measures = get_functional_group(header, frame_index, "PixelMeasuresSequence")
    is_calibrated = bool(header.get("PixelSpacingCalibrationType"))
    spacing = reconcile_spacings(
        _read_spacing(pixel_measures, "PixelSpacing", "DICOM functional groups"),
        _read_spacing(header, "PixelSpacing", is_measured=is_calibrated),
    )
    spacing = _correct_magnification(spacing, header, frame_index)
    spacing = reconcile_spacings(*_read_region_spacings(header), spacing)
    aspect = read_aspect_ratio(header)
    # Converters write the ratio 1:1 by default, so only another ratio can contradict a size.
    if spacing.size and aspect != 1 and not math.isclose(aspect, spacing.size.y / spacing.size.x, rel_tol=0.02):
        reason = f"PixelAspectRatio and {spacing.size.source} disagree on the pixel's shape. {PIXEL_SIZE_HINT}"
        return HeaderSpacing(review_reasons=(reason,))
    return spacing


def read_aspect_ratio(header: Dataset) -> float:
    """The pixel height divided by the pixel width, from PixelAspectRatio."""
    ratio = get_numbers(header, "PixelAspectRatio")
    return ratio[0] / ratio[1] if len(ratio) == 2 and min(ratio) > 0 else 1.0


def _read_spacing(item: Dataset, keyword: str, source: str = "", *, is_measured: bool = False) -> HeaderSpacing:
    if not (values := get_numbers(item, keyword)):  # The row spacing, then the column spacing.
        return HeaderSpacing()
    return create_header_spacing(values[-1], values[0], source or f"DICOM {keyword}", is_measured=is_measured)


def _correct_magnification(spacing: HeaderSpacing, header: Dataset, frame_index: int) -> HeaderSpacing:
    """The size at the patient in a projection image, or the size at the detector with a reason for review."""
    calibration = get_functional_group(header, frame_index, "ProjectionPixelCalibrationSequence") or header
    object_spacing = _read_spacing(calibration, "ObjectPixelSpacingInCenterOfBeam", is_measured=True)
    if object_spacing.size:
        return object_spacing
    properties = get_functional_group(header, frame_index, "FramePixelDataPropertiesSequence")
    detector_item = properties if "ImagerPixelSpacing" in properties else header
    detector_spacing = _read_spacing(detector_item, "ImagerPixelSpacing", is_measured=True)
    size, detector_size = spacing.size, detector_spacing.size
    if not detector_size:
        is_projection = header.get("Modality") in _PROJECTION_MODALITIES or "NominalScannedPixelSpacing" in header
        if size and is_projection and not header.get("PixelSpacingCalibrationType"):
            return _flag_size(size, "The header does not state whether PixelSpacing is at the patient or the detector.")
        return reconcile_spacings(spacing, detector_spacing)
    if size and not is_close_size(size, detector_size):
        # The standard defines a PixelSpacing that differs as calibrated. A projection can only magnify.
        return spacing if size.x < detector_size.x else reconcile_spacings(spacing, detector_spacing)
    factors = _read_magnification_factors(header, frame_index)
    if not factors:
        return _flag_size(detector_size, "The pixel size is at the detector, and the header states no magnification.")
    size = PixelSize(
        detector_size.x / factors[0], detector_size.y / factors[0], f"{detector_size.source} / magnification"
    )
    if not math.isclose(factors[0], factors[-1], rel_tol=_MAGNIFICATION_TOLERANCE):
        return _flag_size(size, f"The header states two magnifications, {factors[0]:.3g} and {factors[-1]:.3g}.")
    return HeaderSpacing(size)


def _read_magnification_factors(header: Dataset, frame_index: int) -> list[float]:
    """The stated factor and the ratio of the source distances, where they are physically possible."""
    stated_factors, detector_mm, patient_mm, isocentre_mm = (
        get_frame_numbers(header, frame_index, "XRayGeometrySequence", keyword)
        for keyword in (
            "EstimatedRadiographicMagnificationFactor",
            "DistanceSourceToDetector",
            "DistanceSourceToPatient",
            "DistanceSourceToIsocenter",
        )
    )
    ratios = [far / near for far, near in zip(detector_mm, patient_mm or isocentre_mm, strict=False) if near > 0]
    return [factor for factor in (*stated_factors, *ratios) if 1 < factor <= _MAX_MAGNIFICATION]


def _flag_size(size: PixelSize, problem: str) -> HeaderSpacing:
    return HeaderSpacing(size, (f"{problem} Give the pixel size at the patient.",))


def _read_region_spacings(header: Dataset) -> list[HeaderSpacing]:
    """The scale of each 2D ultrasound region. Doppler and M-mode traces have time on one axis."""
    regions = header.get("SequenceOfUltrasoundRegions") or ()
    boxes = [_read_region_box(region) for region in regions]
    # Scanners write the inclusive maximum as the image size minus one, or as the image size.
    is_resized = any(box and (box[2] > header.Columns + 1 or box[3] > header.Rows + 1) for box in boxes)
    reason = "An ultrasound region extends beyond the image, which was resized or cropped. Check the pixel size."
    spacings = []
    for region, box in zip(regions, boxes, strict=True):
        units = region.get("PhysicalUnitsXDirection"), region.get("PhysicalUnitsYDirection")
        if (
            region.get("RegionSpatialFormat", _SPATIAL_FORMAT_2D) == _SPATIAL_FORMAT_2D
            and units == (_UNIT_CENTIMETRES,) * 2
        ):
            x, y = (10 * abs(region.get(f"PhysicalDelta{axis}") or 0) for axis in "XY")
            spacing = create_header_spacing(x, y, "DICOM ultrasound region", is_measured=True)
            if spacing.size:
                spacing = HeaderSpacing(spacing.size, (reason,) if is_resized else (), (box,) if box else ())
            spacings.append(spacing)
    return spacings


def _read_region_box(region: Dataset) -> tuple[int, int, int, int] | None:
    """(left, top, right, bottom) with exclusive ends, or None if the region states no extent."""
    left, top, right, bottom = (
        int(region.get(f"RegionLocation{corner}") or 0) for corner in ("MinX0", "MinY0", "MaxX1", "MaxY1")
    )
    return (left, top, right + 1, bottom + 1) if right > left and bottom > top else None
