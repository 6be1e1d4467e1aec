import csv
from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from PIL import Image
from pydicom import Dataset, uid

from delineo.datasets.phantoms import head_phantom
from delineo.inference.pipeline import Pipeline


@pytest.fixture(scope="session")
def get_head_pixels():
    """A phantom's pixels by seed, at half size."""
    return cache(lambda seed: np.ascontiguousarray(head_phantom(seed).frame.pixels[::2, ::2]))


@pytest.fixture
def save_phantom(get_head_pixels):
    """Saves one phantom, or several as pages."""

    def write_file(path, *seeds):
        path.parent.mkdir(parents=True, exist_ok=True)
        first, *others = (Image.fromarray(get_head_pixels(seed)) for seed in seeds)
        first.save(path, **({"save_all": True, "append_images": others} if others else {}))
        return path

    return write_file


@pytest.fixture
def input_directory(tmp_path, save_phantom):
    save_phantom(tmp_path / "scans/a.png", 0)
    save_phantom(tmp_path / "scans/b.png", 1)
    return tmp_path / "scans"


@pytest.fixture
def output_directory(tmp_path):
    return tmp_path / "out"


@pytest.fixture
def read_table(output_directory):
    """Reads one of the output's tables."""

    def read_rows(name="results.csv", directory=output_directory):
        with (directory / name).open(encoding="utf-8", newline="") as file:
            return list(csv.DictReader(file))

    return read_rows


@pytest.fixture
def read_contents():
    """Every file below a directory except the database and its lock, with its bytes."""
    return lambda directory: {
        path.relative_to(directory).as_posix(): path.read_bytes()
        for path in directory.rglob("*")
        if path.is_file() and not path.name.startswith(".delineo")
    }


@pytest.fixture
def predicted_indices(monkeypatch):
    """The index of each frame that reaches the network."""
    calls, predict_batch = [], Pipeline.predict_batch

    def record_call(self, frames, *arguments):
        calls.extend(frame.index for frame in frames)
        return predict_batch(self, frames, *arguments)

    monkeypatch.setattr(Pipeline, "predict_batch", record_call)
    return calls


@pytest.fixture
def save_dicom():
    def write_file(path, pixels, **attributes):
        dataset = Dataset()
        dataset.SOPClassUID = uid.UltrasoundMultiFrameImageStorage if pixels.ndim == 3 else uid.UltrasoundImageStorage
        dataset.Modality, dataset.PatientName, dataset.PatientID = "US", "Secret^Name", "SECRET77"
        dataset.StudyInstanceUID, dataset.SeriesInstanceUID = uid.generate_uid(), uid.generate_uid()
        dataset.set_pixel_data(pixels, "MONOCHROME2", 8)
        dataset.update(attributes)
        dataset.save_as(path, enforce_file_format=True)
        return path

    return write_file


@pytest.fixture
def create_circle():
    """Returns a contour (256, 2) of `radius` pixels, whose length is known."""

    def create_contour(radius, centre=(200, 135)):
        angles = np.linspace(0, 2 * np.pi, 256, endpoint=False)
        return np.stack([np.cos(angles), np.sin(angles)], 1) * radius + centre

    return create_contour


@pytest.fixture
def read_backups(output_directory):
    """Returns the content of each backup of an output."""
    return lambda name, directory=output_directory: [
        path.read_bytes() for path in sorted(directory.glob(f"result_backups/*/{name}"))
    ]


@pytest.fixture
def install_new_model(monkeypatch):
    """Returns a function after whose call the model has another digest, and gives contours 3 pixels to the right."""
    postprocess_predictions = Pipeline.postprocess_predictions

    def shift_results(self, *arguments, **options):
        return [
            replace(result, mask=np.roll(result.mask, 3, 1), contours=tuple(np.add(result.contours, (3, 0))))
            for result in postprocess_predictions(self, *arguments, **options)
        ]

    def install_model():
        monkeypatch.setattr(Pipeline, "digest", "f" * 64)
        monkeypatch.setattr(Pipeline, "postprocess_predictions", shift_results)

    return install_model
