"""Plots the force field and the snakes of one prediction."""

from pathlib import Path
from typing import Any

from delineo.contours.snake import convert_to_numpy
from delineo.inference.pipeline import Pipeline
from delineo.inference.prediction import Prediction


def draw_field(pipeline: Pipeline[Any], prediction: Prediction, path: Path) -> None:
    """Write a PNG of the force field, its magnitude, and the initial and final contours, on the network's grid."""
    from delineo.report.plots import plot_force_field

    prediction, snakes = pipeline.run_snakes(prediction)
    image, field = prediction.image.pixels.squeeze() / 255, convert_to_numpy(prediction.field)
    plot_force_field(image, field, snakes.initial_contours, snakes.final_contours, path)
