"""Everything that users wait for, timed beside its peers, on the published sets' test images."""

import os
import platform
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

from delineo.evaluation.scoring import Row
from delineo.studies import gpu
from delineo.studies.common import Study
from delineo.studies.speed import interfaces, peers, review, stages, training

TABLES: dict[str, Callable[..., list[Row]]] = {
    "peers": peers.measure_peers,
    "bundle": interfaces.measure_bundle,
    "fundus": interfaces.measure_fundus,
    "review": review.measure_review,
    "training": training.measure_training,
    "stages": stages.measure_stages,
    "folders": interfaces.measure_directories,
    "large": interfaces.measure_large_images,
    "cine": interfaces.measure_cine_loop,
    "evaluation": interfaces.measure_evaluation,
    "gpu": gpu.measure_rates,
}
PARTS = tuple(TABLES)


def run(study: Study, parts: Sequence[str], baseline: Path | None = None) -> None:
    """`baseline` is a checkout of another version, with which the table `training` compares."""
    print(f"{platform.machine()}, {os.cpu_count()} cores, Python {platform.python_version()}")
    tables = TABLES | {"training": partial(TABLES["training"], baseline=baseline)}
    for part in parts:
        study.report_table(f"speed-{part}", study.load_or_compute(f"speed-{part}", partial(tables[part], study)))
