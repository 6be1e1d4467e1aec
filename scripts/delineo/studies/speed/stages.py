"""The time of each stage of the pipeline, on one thread."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from delineo.api import Segmenter
from delineo.evaluation.scoring import Row
from delineo.io.images import read_frames
from delineo.io.masks import encode_png
from delineo.report.preview import encode_overlay, encode_preview
from delineo.studies.common import Study
from delineo.studies.speed.inputs import write_images
from delineo.studies.speed.timing import StageTimer
from delineo.tasks import SHIPPED_TASKS

STAGES = ("read", "prepare", "network", "outline, measure, check", "encode")


def _measure_task(task: str, paths: Sequence[Path]) -> Row:
    segmenter, timer = Segmenter[Any](task, threads=1), StageTimer()
    read, prepare, network, postprocess, encode = STAGES

    def run_network(images: NDArray[np.float32]) -> Any:
        with timer.measure_stage(network):
            return segmenter.predictor(images)

    segmenter(paths[0])
    for path in paths:
        with timer.measure_stage(read):
            (frame,) = read_frames(path)
        with timer.measure_stage(prepare):
            predictions = segmenter.pipeline.predict_batch([frame], run_network)
        with timer.measure_stage(postprocess):
            (result,) = segmenter.pipeline.postprocess_predictions(predictions)
        with timer.measure_stage(encode):
            for mask in (result.mask, *result.masks.values()):
                encode_png(mask)
            encode_preview(frame.pixels)
            encode_overlay(result.mask, result.contours, result.masks, result.class_contours)
    timer.totals[prepare] -= timer.totals[network]
    return {"task": task} | {stage: round(1000 * timer.totals[stage] / len(paths), 1) for stage in STAGES}


def measure_stages(study: Study, tasks: Sequence[str] = SHIPPED_TASKS, count: int = 20) -> list[Row]:
    """Milliseconds an image, at the data set's size."""
    return [_measure_task(task, sorted(write_images(study, task, count).iterdir())) for task in tasks]
