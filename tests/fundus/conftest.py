"""A drawn eye with known measurements, and pipelines whose models have all classes but no weights."""

from dataclasses import dataclass

import cv2
import numpy as np
import pytest

from delineo.core.annotation import Annotation
from delineo.core.config import ModelConfig, NetworkConfig, PreprocessingConfig
from delineo.core.frame import Frame, PixelSize
from delineo.geometry.polygons import rasterise_polygons
from delineo.inference.composite import CompositePipeline
from delineo.inference.pipeline import Pipeline
from delineo.tasks import get_task


@dataclass(frozen=True)
class DrawnEye:
    """Straight vessels radiate from the disc. Lengths are in pixel widths, and positions are x + iy."""

    aspect: float = 1.0
    scale: float = 1.0
    disc_centre: complex = 560 + 500j
    fovea_offset: complex = -240 + 32j
    artery_widths: tuple = (8, 8, 8, 8, 8, 8)
    vein_widths: tuple = (12, 12, 12, 12, 12, 12)
    pixel_size_mm: float | None = 0.013

    @property
    def shape(self):
        return round(1000 * self.scale / self.aspect), round(1000 * self.scale)

    def convert_points(self, points):
        return (np.column_stack([points.real, points.imag]) * self.scale + 0.5) / (1, self.aspect) - 0.5

    def create_ellipse(self, centre, x_radius, y_radius):
        angles = np.linspace(0, 2 * np.pi, 180, endpoint=False)
        return self.convert_points(centre + x_radius * np.cos(angles) + 1j * y_radius * np.sin(angles))

    def draw_vessels(self, widths, first_angle):
        rectangles = []
        for index, width in enumerate(widths):
            corners = np.array([70, 380, 380, 70]) + 0.5j * width * np.array([-1, -1, 1, 1])
            direction = np.exp(1j * np.radians(first_angle + 360 * index / len(widths)))
            rectangles.append(self.convert_points(self.disc_centre + corners * direction))
        return rasterise_polygons(rectangles, self.shape)

    def create_annotation(self):
        """A disc of radius 50, whose cup has radii 20 (x) and 30 (y) and lies 10 to the left of its centre."""
        contours = {
            "disc": [self.create_ellipse(self.disc_centre, 50, 50)],
            "cup": [self.create_ellipse(self.disc_centre - 10, 20, 30)],
            "fovea": [self.create_ellipse(self.disc_centre + self.fovea_offset, 50, 50)],
        }
        masks = {"artery": self.draw_vessels(self.artery_widths, 7), "vein": self.draw_vessels(self.vein_widths, 37)}
        return Annotation(contours, masks)

    def create_frame(self, *channel_masks):
        """A circular field of level 60, in which each RGB channel is 255 on its mask."""
        fov_mask = rasterise_polygons([self.create_ellipse(500 + 500j, 490, 490)], self.shape)
        pixels = np.dstack([fov_mask * np.uint8(60)] * 3)
        for channel, mask in enumerate(channel_masks):
            pixels[mask & fov_mask, channel] = 255
        size = self.pixel_size_mm and self.pixel_size_mm / self.scale
        return Frame(pixels, size and PixelSize(size, size * self.aspect), stated_aspect=self.aspect)


def create_pipeline(task_name, classes, **preprocessing):
    config = ModelConfig(
        task=task_name,
        classes=classes,
        network=NetworkConfig(in_channels=3),
        preprocessing=PreprocessingConfig(channel="rgb", **preprocessing),
        check_kind=False,
    )
    return Pipeline(get_task(task_name), config)


@pytest.fixture(scope="session")
def create_eye():
    return DrawnEye


@pytest.fixture(scope="session")
def disc_pipeline():
    return create_pipeline("optic-disc", ("disc", "cup", "fovea"), grid=(192, 192), close_grid=128, close_fill=0.55)


@pytest.fixture(scope="session")
def vessel_pipeline():
    return create_pipeline("retinal-vessels", ("vessel", "artery", "vein"), grid=(768, 768))


@pytest.fixture(scope="session")
def fundus_pipeline(disc_pipeline, vessel_pipeline):
    return CompositePipeline(get_task("fundus"), [disc_pipeline, vessel_pipeline])


@pytest.fixture(scope="session")
def predict_channels():
    """A predictor for `DrawnEye.create_frame`, whose RGB channels hold the masks of the three classes."""

    def compute_logits(images):
        background = np.median(images, axis=(2, 3), keepdims=True)
        contrast = np.maximum(images.max(axis=(2, 3), keepdims=True) - background, 1)
        return (8 * ((images - background) / contrast - 0.5))[:, ::-1].astype(np.float32)

    return compute_logits


@pytest.fixture(scope="session")
def retina():
    from skimage.data import retina

    return cv2.resize(retina(), (940, 940), interpolation=cv2.INTER_AREA)
