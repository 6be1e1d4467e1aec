"""The files to time: a task's test images, repeated or enlarged. They are written once to the study's output."""

from itertools import cycle, islice
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from pydicom import Dataset
from pydicom.uid import UltrasoundMultiFrameImageStorage, generate_uid

from delineo.io.atomic import create_atomic_path, write_atomically
from delineo.studies.common import Study

DATASETS = {
    "fetal-head": "HC18",
    "retinal-vessels": "DRIVE",
    "coronary-vessels": "ICA",
    "optic-disc": "DRIONS-DB",
    "oct-fluid": "OCT-fluid",
    "fundus": "IDRiD",
}
MAX_DISTINCT_IMAGES = 100


def load_test_images(study: Study, task: str, count: int) -> list[NDArray[np.uint8]]:
    """At most `count` test images of the task's data set."""
    cases = study.find_cases("optic-disc" if task == "fundus" else task, "test", [DATASETS[task]])
    return [case.load().frame.pixels for case in cases[:count]]


def write_images(study: Study, task: str, count: int, megapixels: float | None = None) -> Path:
    """A directory of `count` files: PNGs at the data set's size, or JPEGs of `megapixels`, as cameras write them."""
    directory = study.output / "inputs" / f"{task}-{count}-{megapixels or 'original'}"
    paths = [directory / f"{index:04}{'.jpg' if megapixels else '.png'}" for index in range(count)]
    if paths[-1].exists():
        return directory
    images = load_test_images(study, task, min(count, MAX_DISTINCT_IMAGES))
    for path, image in zip(paths, map(Image.fromarray, images), strict=False):
        scale = (megapixels * 1e6 / (image.width * image.height)) ** 0.5 if megapixels else 1
        with create_atomic_path(path) as temporary_path:
            image.resize((round(image.width * scale), round(image.height * scale))).save(temporary_path, quality=92)
    for path, source_path in zip(paths[len(images) :], cycle(paths[: len(images)])):
        write_atomically(path, source_path.read_bytes())
    return directory


def write_cine_loop(study: Study, frame_count: int) -> Path:
    """A directory with one uncompressed multi-frame DICOM file of fetal scans."""
    images = load_test_images(study, "fetal-head", frame_count)
    scans = [pixels for pixels in images if pixels.shape == images[0].shape]
    dataset = Dataset()
    dataset.SOPClassUID, dataset.SOPInstanceUID = UltrasoundMultiFrameImageStorage, generate_uid()
    dataset.Modality, dataset.PixelSpacing = "US", [0.15, 0.15]
    dataset.set_pixel_data(np.stack(list(islice(cycle(scans), frame_count))), "MONOCHROME2", 8)
    path = study.output / "inputs" / "cine" / "loop.dcm"
    with create_atomic_path(path) as temporary_path:
        dataset.save_as(temporary_path, enforce_file_format=True)
    return path.parent
