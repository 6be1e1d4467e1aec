"""Other cameras: train without one data set, and score on that set's test split."""

from collections.abc import Sequence
from typing import Any

from delineo.api import Segmenter
from delineo.evaluation.scoring import compute_means
from delineo.studies.common import Study
from delineo.tasks import get_task

SETS = {"retinal-vessels": ("DRIVE", "CHASE_DB1", "HRF"), "optic-disc": ("DRIONS-DB", "IDRiD", "PALM")}
PRESETS = {"optic-disc": "pretrained"}
EPOCHS = 20
PARTS = tuple(SETS)


def train_without(study: Study, task: str, source: str) -> Segmenter[Any]:
    settings = {"epochs": EPOCHS, "sets": [name for name in SETS[task] if name != source]}
    return study.load_or_train(f"{task}-without-{source}", task, settings, preset=PRESETS.get(task))


def run(study: Study, parts: Sequence[str]) -> None:
    for task in parts:
        rows, metric = [], get_task(task).key_metric
        for source in SETS[task]:
            cases, model = study.find_cases(task, "test", [source]), train_without(study, task, source)
            means = compute_means(study.load_or_score(f"{task}-without-{source}", model, cases))
            rows.append({"left out": source, "images": len(cases), metric: means[metric]})
        study.report_table(f"cameras-{task}", rows)
