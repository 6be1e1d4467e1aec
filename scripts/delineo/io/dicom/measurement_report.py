"""Writes a DICOM measurement report (template TID 1500) with one measurement group for each frame."""

import math
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from pydicom import Dataset
from pydicom.sr.codedict import codes
from pydicom.uid import generate_uid

from delineo.io.dicom.codes import create_private_code, get_measurement_codes, get_segment_codes
from delineo.io.dicom.derivation import (
    SOFTWARE_NAME,
    create_series_options,
    derive_from_plain_image,
    hd,
    open_source_header,
    save_dataset,
)

_DEVICE_UID = generate_uid(entropy_srcs=[SOFTWARE_NAME])


class FrameReport(NamedTuple):
    """One frame's entry in the report."""

    measurements: Mapping[str, float | str | None]
    """By column. A column's suffix gives its unit, as in `bpd_mm`. None, NaN and empty text are omitted."""
    status: str
    message: str
    """The reason for a `status` other than ok."""
    decision: str = ""
    """A reviewer's decision: accepted, corrected or rejected."""


def write_measurement_report(
    source: Path,
    frames: Sequence[FrameReport],
    target: Path,
    *,
    task: str,
    version: str,
    class_name: str,
    snomed_keywords: Mapping[str, str] = {},
) -> None:
    """Write an unverified report on the class `class_name`, from one `FrameReport` for each frame of `source`."""
    with open_source_header(source, len(frames)) as header:
        group_options = {
            "finding_type": get_segment_codes(class_name, snomed_keywords.get(class_name))[1],
            "algorithm_id": hd.sr.AlgorithmIdentification(name=SOFTWARE_NAME, version=version),
        }
        device = hd.sr.ObserverContext(
            observer_type=codes.DCM.Device,
            observer_identifying_attributes=hd.sr.DeviceObserverIdentifyingAttributes(_DEVICE_UID, SOFTWARE_NAME),
        )
        content = hd.sr.MeasurementReport(
            observation_context=hd.sr.ObservationContext(observer_device_context=device),
            procedure_reported=codes.cid100.ImagingProcedure,
            imaging_measurements=[
                _create_group(header, number, frame, task, group_options) for number, frame in enumerate(frames, 1)
            ],
            title=codes.DCM.ImagingMeasurementReport,
        )
        needs_review = any(frame.status != "ok" and frame.decision in ("", "automatic") for frame in frames)
        description = f"{task} measurements{' (needs review)' if needs_review else ''}"
        series_options = create_series_options(902, description, version)
        create_report = partial(hd.sr.ComprehensiveSR, content=content[0], is_complete=True, **series_options)
        save_dataset(derive_from_plain_image(create_report, header), target)


def _create_group(header: Dataset, frame_number: int, frame: FrameReport, task: str, options: dict[str, Any]) -> Any:
    measurements, texts = [], [(codes.DCM.Comment, frame.message)]
    for column, value in frame.measurements.items():
        name, unit = get_measurement_codes(column)
        if isinstance(value, str):
            texts.append((name, value))
        elif value is not None and math.isfinite(value):
            measurements.append(hd.sr.Measurement(name=name, value=float(value), unit=unit))
    frame_numbers = [frame_number] if "NumberOfFrames" in header else None
    group = hd.sr.MeasurementsAndQualitativeEvaluations(
        tracking_identifier=hd.sr.TrackingIdentifier(uid=generate_uid(None), identifier=f"{task} frame {frame_number}"),
        measurements=measurements or None,
        qualitative_evaluations=[
            hd.sr.QualitativeEvaluation(create_private_code(name), create_private_code(value))
            for name, value in (("status", frame.status), ("decision", frame.decision))
            if value
        ],
        source_images=[hd.sr.SourceImageForMeasurementGroup(header.SOPClassUID, header.SOPInstanceUID, frame_numbers)],
        **options,
    )
    group[0].ContentSequence.extend([hd.sr.TextContentItem(name, text, "CONTAINS") for name, text in texts if text])
    return group
