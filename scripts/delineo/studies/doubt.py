"""Calibrate each shipped model's checks on validation splits, and measure on test splits how well they work.

A task's part writes `models/<task>/recipe.json`, to replace the shipped one. The part `test` scores what ships.
"""

import json
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import msgspec
import numpy as np
import skimage.data
from scipy.stats import mannwhitneyu

from delineo.api import Segmenter
from delineo.datasets.cases import Case
from delineo.datasets.label_parsers import load_case
from delineo.evaluation.metrics import get_scored_mask
from delineo.evaluation.scoring import Row
from delineo.geometry.polygons import compute_dice
from delineo.inference.pipeline import Pipeline
from delineo.io.atomic import write_atomically
from delineo.models.store import CONFIG_FILE
from delineo.studies.common import Study
from delineo.tasks import SHIPPED_TASKS
from delineo.training.calibration import degrade_image, fit_calibration
from delineo.training.modality_classifier import SOURCES, read_split_images

PARTS = (*SHIPPED_TASKS, "test")
MAX_GROUP_SIZE = 100
"""Validation images of one data set and category."""
DEGRADED_COPY_COUNT = 120
EXCLUDED_PERCENTILE = 2
"""Validation results below this percentile of Dice need not pass."""
NON_TARGET_CATEGORIES = ("abdomen", "thorax", "femur", "cervix", "other", "brain-other")
UNSEEN_PICTURES = ("chelsea", "coins", "colorwheel", "horse", "logo", "rocket", "text", "cell")
"""These ship with scikit-image, and the modality classifier was not trained on them."""
IMAGES_PER_WRONG_SOURCE = 4
MIN_RANKED_COUNT = 30
"""A group with this many outlines also gets an AUC of its own."""


def _get_group_name(case: Case) -> str:
    return ", ".join(filter(None, (case.source, case.category)))


def _score_case(pipeline: Pipeline[Any], predictor: Any, case: Case, rng: np.random.Generator | None = None) -> Row:
    """The checks and Dice of `case`, degraded if `rng` is given. Dice is None if unlabelled or if both are empty."""
    reference = load_case(case, pipeline.task.label_type).reference
    frame = replace(reference.frame, pixels=degrade_image(reference.frame.pixels, rng)) if rng else reference.frame
    result = pipeline.segment_frames([frame], predictor)[0]
    mask, is_labelled = get_scored_mask(result, reference), reference.has_background_label or reference.scored_class
    is_scored = is_labelled and case.category not in NON_TARGET_CATEGORIES and (mask.any() or reference.mask.any())
    return {
        "group": _get_group_name(case),
        "dice": compute_dice(mask, reference.mask) if is_scored else None,
        **{name: getattr(result, name) for name in ("status", "doubt", "predicted_dice", "checks")},
    }


def _score_validation_split(study: Study, segmenter: Segmenter[Any]) -> dict[str, list[Row]]:
    """Rows of the uncalibrated model: `clean` images that should pass, and `degraded` copies of labelled ones."""
    pipeline = Pipeline(segmenter.task, msgspec.structs.replace(segmenter.pipeline.config, calibration=None))
    groups, rng = defaultdict(list), np.random.default_rng(0)
    for case in study.find_cases(segmenter.task.name, "validation"):
        if case.category not in NON_TARGET_CATEGORIES:
            groups[_get_group_name(case)].append(case)
    cases = [case for group in groups.values() for case in group[:: -(-len(group) // MAX_GROUP_SIZE)]]
    clean = [_score_case(pipeline, segmenter.predictor, case) for case in cases]
    labelled = [case for case, row in zip(cases, clean, strict=True) if row["dice"]]
    indices = np.resize(rng.permutation(len(labelled)), min(DEGRADED_COPY_COUNT, 2 * len(labelled)))
    return {"clean": clean, "degraded": [_score_case(pipeline, segmenter.predictor, labelled[i], rng) for i in indices]}


def calibrate_model(study: Study, task: str) -> None:
    segmenter = Segmenter[Any](task)
    rows = study.load_or_compute(f"doubt-validation-{task}", partial(_score_validation_split, study, segmenter))
    scored = [
        row for row in rows["clean"] + rows["degraded"] if row["dice"] is not None and "no_object" not in row["checks"]
    ]
    min_dice = np.percentile([row["dice"] for row in rows["clean"] if row["dice"] is not None], EXCLUDED_PERCENTILE)
    passing = [row["checks"] for row in rows["clean"] if row["dice"] is None or row["dice"] > min_dice]
    calibration = fit_calibration([row["checks"] for row in scored], [row["dice"] for row in scored], passing)
    recipe = json.loads((segmenter.model.directory / CONFIG_FILE).read_bytes())
    recipe["calibration"] = msgspec.to_builtins(calibration)
    write_atomically(study.output / "models" / task / CONFIG_FILE, (json.dumps(recipe, indent=4) + "\n").encode())


def summarise_ranking(rows: Sequence[Row]) -> Row:
    """The area under the ROC curve (AUC) of `doubt` for the worst tenth by Dice, and the error of `predicted_dice`."""
    scored = [row for row in rows if row["dice"] is not None]
    dice, doubt = (np.array([row[key] for row in scored]) for key in ("dice", "doubt"))
    is_worst = dice <= np.percentile(dice, 10)
    pair_count = np.count_nonzero(is_worst) * np.count_nonzero(~is_worst)
    errors = [abs(row["predicted_dice"] - row["dice"]) for row in scored if row["predicted_dice"] is not None]
    return {
        "outlines": len(scored),
        "AUC of doubt": float(mannwhitneyu(doubt[is_worst], doubt[~is_worst]).statistic / pair_count)
        if pair_count
        else None,
        "mean absolute error of predicted_dice": float(np.mean(errors)) if errors else None,
    }


def _generate_wrong_images(study: Study, modality: str) -> Iterator[tuple[str, Any]]:
    """Test images of other modalities, blanks, noise and unseen pictures, each with its group's name."""
    for other, sources in SOURCES.items():
        count = 100 if (modality, other) == ("fundus", "wide-field") else IMAGES_PER_WRONG_SOURCE
        for source in sources[:4] if other != modality else ():
            yield from ((other, pixels) for pixels in read_split_images(study.data, source, "test", count))
    rng = np.random.default_rng(0)
    pictures: list[Any] = [np.full((540, 800), level, np.uint8) for level in (0, 128, 255)]
    pictures += [rng.random((540, 800)), rng.normal(size=(512, 512)), rng.rayleigh(size=(600, 600, 3))]
    pictures += [getattr(skimage.data, name)() for name in UNSEEN_PICTURES]
    yield from (("blank, noise and other pictures", pixels) for pixels in pictures)


def _score_test_split(study: Study, task: str) -> list[Row]:
    segmenter = Segmenter[Any](task)
    return [_score_case(segmenter.pipeline, segmenter.predictor, case) for case in study.find_cases(task, "test")] + [
        {"group": f"wrong input: {group}", "dice": None, "status": segmenter(pixels).status}
        for group, pixels in _generate_wrong_images(study, segmenter.task.modality)
    ]


def report_test_splits(study: Study) -> None:
    rankings, rates = [], []
    for task in SHIPPED_TASKS:
        rows = study.load_or_compute(f"doubt-test-{task}", partial(_score_test_split, study, task))
        rankings.append({"task": task, "images": "all", **summarise_ranking(rows)})
        for group in dict.fromkeys(row["group"] for row in rows):
            members = [row for row in rows if row["group"] == group]
            if sum(bool(row["dice"]) for row in members) >= MIN_RANKED_COUNT:
                rankings.append({"task": task, "images": group, **summarise_ranking(members)})
            is_ok = [row["status"] == "ok" for row in members]
            rates.append({"task": task, "images": group, "ok": f"{sum(is_ok)} of {len(is_ok)} ({np.mean(is_ok):.1%})"})
    study.report_table("doubt", rankings)
    study.report_table("doubt-ok-rates", rates)


def run(study: Study, parts: Sequence[str]) -> None:
    for part in parts:
        if part == "test":
            report_test_splits(study)
        else:
            calibrate_model(study, part)
