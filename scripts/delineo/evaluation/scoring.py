"""Scores results against their labels: a row for each image, and the summary of the rows."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from msgspec.structs import replace
from tqdm import tqdm

from delineo.core.result import Result
from delineo.datasets.cases import Case, LoadedCase
from delineo.datasets.label_parsers import load_case
from delineo.evaluation.metrics import compute_class_metrics, compute_main_metrics, get_case_category, get_scored_mask
from delineo.inference.pipeline import Pipeline
from delineo.inference.prediction import Prediction
from delineo.measures.summary import summarise_metrics

type Row = dict[str, Any]

DESCRIPTIVE_COLUMNS = (
    *("image", "source", "patient", "group", "status", "message", "doubt", "predicted_dice"),
    *("area_px2", "reference_area_px2", "reference_mm"),
)
REGION_PREFIX = "region_"


def score_result(result: Result[Any], loaded: LoadedCase, label_type: str) -> Row:
    """`result` must include its probabilities."""
    case, reference = loaded
    return {
        "image": case.name,
        "source": case.source,
        "patient": case.patient,
        "group": case.category or get_case_category(reference, label_type),
        "status": result.status,
        "message": result.message,
        "doubt": result.doubt,
        "predicted_dice": result.predicted_dice,
        "area_px2": int(np.count_nonzero(get_scored_mask(result, reference))),
        "reference_area_px2": int(np.count_nonzero(reference.mask)),
        **compute_main_metrics(result, reference, label_type),
        **compute_class_metrics(result, reference, case.class_names),
        "detected": float(result.mask.any()),
        "ok": float(result.status == "ok"),
    }


def score_batch(
    pipeline: Pipeline[Any], predictions: Sequence[Prediction], batch: Sequence[LoadedCase], *, region_too: bool
) -> list[Row]:
    """Postprocess a batch and score it. With `region_too`, also score a snake model's region channel alone."""
    label_type, config = pipeline.task.label_type, pipeline.config
    results = pipeline.postprocess_predictions(predictions, probability=True)
    rows = [score_result(result, loaded, label_type) for result, loaded in zip(results, batch, strict=True)]
    if region_too and config.network.outputs == "field+region":
        config = replace(config, start="region", check_kind=False, snake=replace(config.snake, max_steps=0))
        results = Pipeline(pipeline.task, config).postprocess_predictions(predictions)
        for row, result, (_, reference) in zip(rows, results, batch, strict=True):
            metrics = compute_main_metrics(result, reference, label_type)
            row |= {REGION_PREFIX + name: value for name, value in metrics.items()}
    return rows


def score_cases(
    pipeline: Pipeline[Any], predictor: Any, cases: Sequence[Case], *, region_too: bool = True
) -> list[Row]:
    """Read, segment and score cases one at a time, and return their rows in order of data set and name."""
    rows = []
    for case in tqdm(cases, unit="image", leave=False, disable=None):
        loaded = load_case(case, pipeline.task.label_type)
        predictions = pipeline.predict_batch([loaded.reference.frame], predictor)
        rows += score_batch(pipeline, predictions, [loaded], region_too=region_too)
    return sort_rows(rows)


def sort_rows(rows: Iterable[Row]) -> list[Row]:
    return sorted(rows, key=lambda row: (row["source"], row["image"]))


def list_metric_names(rows: Sequence[Row]) -> list[str]:
    """The metrics that apply to at least one row."""
    names = dict.fromkeys(name for row in rows for name, value in row.items() if value is not None)
    return [name for name in names if name.removeprefix(REGION_PREFIX) not in DESCRIPTIVE_COLUMNS]


def compute_means(rows: Sequence[Row]) -> dict[str, float]:
    return {
        name: float(np.mean([row[name] for row in rows if row.get(name) is not None]))
        for name in list_metric_names(rows)
    }


def compute_pooled_dice(rows: Sequence[Row]) -> float | None:
    """The Dice coefficient of all pixels of the rows together, or None if no row has one."""
    scored = [row for row in rows if row.get("dsc") is not None]
    weights = [row["area_px2"] + row["reference_area_px2"] for row in scored]
    return float(np.average([row["dsc"] for row in scored], weights=weights)) if scored else None


def group_rows(rows: Sequence[Row]) -> dict[str, list[Row]]:
    """All rows, and the rows of each data set and category where these vary.

    A category that occurs in several data sets is also split by data set.
    """
    groups, sources = defaultdict(list, all=list(rows)), defaultdict(set)
    for row in rows:
        sources[row["group"]].add(row["source"])
    for key in ("source", "group"):
        if len({row[key] for row in rows}) > 1:
            for row in (row for row in rows if row[key]):
                groups[row[key]].append(row)
                if key == "group" and len(sources[row[key]]) > 1:
                    groups[f"{row['source']}, {row[key]}"].append(row)
    return groups


def summarise_groups(rows: Sequence[Row]) -> dict[str, dict[str, dict[str, float]]]:
    """Each metric's mean, standard deviation and interval in each of `group_rows`."""
    return {name: summarise_metrics(members, list_metric_names(members)) for name, members in group_rows(rows).items()}
