"""What a Segmentation and a measurement report have in common: the source's header, a new series and a file.

Both objects carry the source's patient and study, so that an archive stores them with it.
"""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from pydicom import Dataset
from pydicom.datadict import keyword_dict
from pydicom.uid import SecondaryCaptureImageStorage, generate_uid
from pydicom.valuerep import DA, TM

from delineo.core.errors import DelineoError, InputError
from delineo.io.atomic import create_atomic_path
from delineo.io.dicom.codes import format_long_string
from delineo.io.dicom.header import get_frame_count, read_header

try:
    import highdicom as hd
except ImportError:
    raise DelineoError("DICOM output needs highdicom. Install it with: pip install 'delineo[dicom-output]'") from None

SOFTWARE_NAME = "Delineo"
_REFERENCE_KEYWORDS = ("StudyInstanceUID", "SeriesInstanceUID", "SOPInstanceUID", "SOPClassUID")
_GEOMETRY_KEYWORDS = (
    *("FrameOfReferenceUID", "NumberOfFrames", "PixelSpacing"),
    *("SharedFunctionalGroupsSequence", "PerFrameFunctionalGroupsSequence"),
)
# Type 2 attributes must be present but may be empty. Anonymisers delete them or overwrite them with invalid values.
_TYPE_2_PARSERS: dict[str, Callable[[Any], object]] = {
    "PatientID": str,
    "PatientName": str,
    "PatientBirthDate": DA,
    "PatientSex": hd.PatientSexValues,
    "AccessionNumber": str,
    "StudyID": str,
    "StudyDate": DA,
    "StudyTime": TM,
    "ReferringPhysicianName": str,
    "SliceThickness": float,
}


@contextmanager
def open_source_header(source: Path, frame_count: int) -> Iterator[Dataset]:
    """Yield the header of `source`, repaired so that objects can be derived from it.

    An error inside the block becomes an `InputError` that names elements but no values, which may identify a patient.
    """
    header = read_header(source)
    if frame_count != get_frame_count(header):
        raise InputError(f"Expected results for {get_frame_count(header)} DICOM frames, but got {frame_count}.")
    _repair_header(header)
    if invalid := [keyword for keyword in _REFERENCE_KEYWORDS if keyword not in header or header[keyword].VM != 1]:
        raise InputError(f"The DICOM file has no valid {' or '.join(invalid)}, so no object can refer to it.")
    try:
        yield header
    except (DelineoError, MemoryError, OSError):
        raise
    except Exception as error:
        keywords = [word for word in re.findall(r"\w+", str(error)) if word in keyword_dict]
        cause = f"its {' or '.join(keywords)} is missing or invalid" if keywords else type(error).__name__
        raise InputError(f"No DICOM object can be derived from this file: {cause}.") from None


def derive_from_plain_image(create_object: Callable[[list[Dataset]], Dataset], header: Dataset) -> Dataset:
    """Call `create_object` with `header` reduced to a single Secondary Capture image without geometry.

    highdicom accepts that for every source, including retired and private SOP classes. The result's references get
    the source's own class back.
    """
    plain_image = Dataset({element.tag: element for element in header if element.keyword not in _GEOMETRY_KEYWORDS})
    del plain_image.SOPClassUID  # The element is shared with `header`.
    plain_image.SOPClassUID = SecondaryCaptureImageStorage
    dataset = create_object([plain_image])
    for element in dataset.iterall():
        if element.keyword == "ReferencedSOPClassUID" and element.value == SecondaryCaptureImageStorage:
            element.value = header.SOPClassUID
    return dataset


def create_series_options(series_number: int, description: str, version: str) -> dict[str, Any]:
    """The keyword arguments of a highdicom object that is the only instance of a new series."""
    return {
        "series_instance_uid": generate_uid(None),
        "series_number": series_number,
        "series_description": format_long_string(f"{SOFTWARE_NAME} {description}"),
        "sop_instance_uid": generate_uid(None),
        "instance_number": 1,
        "manufacturer": SOFTWARE_NAME,
        "manufacturer_model_name": SOFTWARE_NAME,
        "software_versions": version,
        "specific_character_set": "ISO_IR 192",  # UTF-8, for users' class names.
    }


def save_dataset(dataset: Dataset, target: Path) -> None:
    """Write `dataset` to `target` atomically."""
    with create_atomic_path(target) as temporary_path:
        dataset.save_as(temporary_path, enforce_file_format=True)


def _repair_header(header: Dataset) -> None:
    """Decode all text, delete elements that cannot be parsed, and reset invalid type 2 attributes to empty."""
    for tag in list(header.keys()):
        try:
            if header[tag].VR == "SQ":
                for item in header[tag].value:
                    item.decode()
        except Exception:  # pydicom's value parsers raise many types.
            del header[tag]
    for keyword, parse_value in _TYPE_2_PARSERS.items():
        try:
            parse_value(header[keyword].value)
            is_valid = header[keyword].VM <= 1
        except (KeyError, TypeError, ValueError):
            is_valid = False
        if not is_valid:
            header.pop(keyword, None)
            setattr(header, keyword, "")
