import numpy as np
import pytest
from pydicom import Dataset, uid


@pytest.fixture
def scan():
    """A greyscale image without symmetry, which spans only part of the 8-bit range."""
    return np.random.default_rng(0).integers(3, 240, (24, 40), dtype=np.uint8)


def _create_dataset(attributes):
    dataset = Dataset()
    for keyword, value in attributes.items():
        if isinstance(value, dict):
            value = [value]
        is_sequence = isinstance(value, list) and value and isinstance(value[0], dict)
        setattr(dataset, keyword, list(map(_create_dataset, value)) if is_sequence else value)
    return dataset


@pytest.fixture
def write_dicom(tmp_path):
    """Saves pixels as ultrasound DICOM without a suffix. A dictionary among `attributes` is a sequence item."""

    def write_file(pixels, photometric="MONOCHROME2", bits=None, compression=None, **attributes):
        dataset = Dataset()
        dataset.SOPClassUID = uid.UltrasoundMultiFrameImageStorage
        dataset.Modality = "US"
        dataset.StudyInstanceUID, dataset.SeriesInstanceUID = uid.generate_uid(), uid.generate_uid()
        dataset.set_pixel_data(pixels, photometric, bits or 8 * pixels.itemsize)
        if "NumberOfFrames" not in dataset:
            dataset.SOPClassUID = uid.UltrasoundImageStorage
        if compression:
            dataset.compress(compression)
        dataset.update(_create_dataset(attributes))
        dataset.save_as(tmp_path / "IM0001", enforce_file_format=True)
        return tmp_path / "IM0001"

    return write_file


@pytest.fixture
def write_oct_dicom(scan, write_dicom):
    """Saves one B-scan at each position along y in millimetres, rotated about the beam by each angle in degrees."""

    def write_file(positions, angles=None, **attributes):
        frame_groups = [
            {
                "PlanePositionSequence": {"ImagePositionPatient": [0, position, 0]},
                "PlaneOrientationSequence": {
                    "ImageOrientationPatient": [round(np.cos(angle), 6), round(np.sin(angle), 6), 0, 0, 0, -1]
                },
            }
            for position, angle in zip(positions, np.radians(angles or [0] * len(positions)), strict=True)
        ]
        return write_dicom(
            np.stack([scan] * len(positions)),
            SOPClassUID=uid.OphthalmicTomographyImageStorage,
            Modality="OPT",
            FrameOfReferenceUID="1.2.3",
            SharedFunctionalGroupsSequence={
                "PixelMeasuresSequence": {"PixelSpacing": [0.004, 0.012], "SliceThickness": 0.014}
            },
            PerFrameFunctionalGroupsSequence=frame_groups,
            **attributes,
        )

    return write_file
