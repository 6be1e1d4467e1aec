"""Every method of the GVF-Net paper, with compact networks at equal steps, and its fine-tuning experiment."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from itertools import product
from typing import Any

import numpy as np
from msgspec import structs

from delineo.api import Segmenter
from delineo.contours.classic import compute_classic_gvf, compute_image_edges, compute_vfc
from delineo.datasets.cases import Case, LabelledImage, LoadedCase, Split
from delineo.datasets.label_parsers import load_case
from delineo.evaluation.scoring import REGION_PREFIX, Row, compute_means, score_batch, score_cases
from delineo.geometry.ellipse import fit_moment_ellipse
from delineo.geometry.polygons import rasterise_polygons
from delineo.inference.pipeline import Pipeline
from delineo.inference.prediction import Prediction
from delineo.measures.summary import compute_fractions_above
from delineo.studies import cameras
from delineo.studies.common import Study
from delineo.training.settings import merge_recursively

SETS = {"optic-disc": cameras.SETS["optic-disc"], "oct-fluid": ("OCT-fluid",), "fetal-head": ("HC18",)}
PARTS = (*SETS, "fine-tuning")
SPLITS: tuple[Split, ...] = ("test", "validation", "training")
SETTINGS = {"epochs": 4, "samples": 640, "batch_size": 8}
PRESETS = {"optic-disc": "gentle"}
"""With the disc's full augmentation, so few steps leave every network missing many discs."""
CLASSIC_FORCES: dict[str, tuple[Callable[..., Any], tuple[int, ...]]] = {
    "classic GVF": (compute_classic_gvf, (20, 80)),
    "VFC": (compute_vfc, (8, 24)),
}
"""Each force, with the values of its range parameter that are tried."""
SIGMAS, ALPHAS = (1.0, 2.0, 4.0), (0.1, 0.7, 5.0)
TUNING_IMAGE_COUNT = 16
REPORTED_METRICS = ("aol", "dsc", "adf_mm", "hd_mm", "called_dry")

type PredictedBatch = tuple[list[Prediction], list[LoadedCase]]


def _predict_with_octagons(model: Segmenter[Any], cases: Sequence[Case]) -> PredictedBatch:
    """Predictions whose initial contours are octagons 10% wider than the moment ellipses of their regions."""
    batch, predictions = [load_case(case, model.task.label_type) for case in cases], []
    for loaded in batch:
        prediction = model.pipeline.predict_batch([loaded.reference.frame], model.predictor)[0]
        contours = model.pipeline.run_snakes(prediction)[1].initial_contours
        ellipses = (fit_moment_ellipse(rasterise_polygons([c], prediction.transform.shape)) for c in contours)
        octagons = (replace(e, a=1.1 * e.a, b=1.1 * e.b).sample_points(8) for e in ellipses)
        polygons = tuple(map(prediction.transform.map_to_image, octagons))
        predictions.append(replace(prediction, input=prediction.input._replace(polygons=polygons)))
    return predictions, batch


def _score_classic_force(
    pipeline: Pipeline[Any], compute_force: Callable[..., Any], predicted: PredictedBatch, parameters: Sequence[Any]
) -> list[Row]:
    (sigma, force_range, alpha), predictions = parameters, []
    for prediction in predicted[0]:
        field = compute_force(compute_image_edges(prediction.image.pixels.mean(2), sigma), force_range)
        # Scaled so that strong forces match the network's, because the snake's softness is an absolute value.
        field /= np.percentile(np.hypot(*field), 95) + 1e-9
        predictions.append(replace(prediction, fields=dict.fromkeys(prediction.fields, field)))
    config = structs.replace(pipeline.config, snake=structs.replace(pipeline.config.snake, alpha=alpha))
    return score_batch(Pipeline(pipeline.task, config), predictions, predicted[1], region_too=False)


def score_snakes(model: Segmenter[Any], test: Sequence[Case], validation: Sequence[Case]) -> dict[str, list[Row]]:
    """One network's snakes from each initial contour, and snakes on classic forces tuned on `validation`."""
    task, config = model.task, structs.replace(model.pipeline.config, check_kind=False)
    pipeline = Pipeline(task, config)
    rows = {"GVF-Net, from its region": score_cases(pipeline, model.predictor, test)}
    for start in ("circle", "ellipse"):
        variant = Pipeline(task, config.with_initial_contour(start))
        rows[f"GVF-Net, from the paper's {start}"] = score_cases(variant, model.predictor, test, region_too=False)
    predicted = _predict_with_octagons(model, test)
    rows["GVF-Net, from an octagon"] = score_batch(pipeline, *predicted, region_too=False)
    labelled = [case for case in validation if case.load().mask.any()]
    tuning = _predict_with_octagons(model, labelled[:: max(len(labelled) // TUNING_IMAGE_COUNT, 1)])
    for name, (compute_force, force_ranges) in CLASSIC_FORCES.items():
        score = partial(_score_classic_force, pipeline, compute_force)
        candidates = list(product(SIGMAS, force_ranges, ALPHAS))
        best = candidates[np.argmax([compute_means(score(tuning, parameters))["aol"] for parameters in candidates])]
        rows[f"{name} (σ, range, α = {best}), from an octagon"] = score(predicted, best)
    return rows


def _summarise_method(method: str, rows: Sequence[Row], prefix: str = "") -> Row:
    means = compute_means(rows)
    summary = {"method": method} | {name: means[prefix + name] for name in REPORTED_METRICS if prefix + name in means}
    if single_pockets := [row for row in rows if row["group"] == "one large pocket"]:
        summary["dsc, one large pocket"] = compute_means(single_pockets)[prefix + "dsc"]
    return summary


def _load_main_class(case: Case) -> LabelledImage:
    return replace(case.load(), class_masks={}, ignore_masks={})


def compare_methods(study: Study, task: str) -> None:
    """Every network learns the main class alone, as in the paper."""
    test, validation, training = (study.find_cases(task, split, SETS[task]) for split in SPLITS)
    cases = [replace(case, load=partial(_load_main_class, case), class_names=()) for case in training + validation]
    train = partial(study.load_or_train, preset=PRESETS.get(task), cases=cases)
    gvf_net = train(f"{task}-gvf-net", task, SETTINGS)
    rows = study.load_or_compute(f"{task}-snakes", partial(score_snakes, gvf_net, test, validation))
    summaries = [_summarise_method(method, method_rows) for method, method_rows in rows.items()]
    summaries.insert(1, _summarise_method("GVF-Net's region alone", rows["GVF-Net, from its region"], REGION_PREFIX))
    region_only = {"recipe": {"network": {"outputs": "region"}}}
    variants: dict[str, tuple[dict[str, Any], Any]] = {
        "cascade": ({"recipe": {"network": {"cascade": True}}, "learning_rate": 0.01}, gvf_net.model.directory),
        "unet-dice": ({**region_only, "region_loss": "dice"}, None),
        "unet-mse": ({**region_only, "region_loss": "mse"}, None),
    }
    for name, (overrides, parent) in variants.items():
        model = train(f"{task}-{name}", task, merge_recursively(SETTINGS, overrides), from_model=parent)
        summaries.append(_summarise_method(name, study.load_or_score(f"{task}-{name}", model, test)))
    study.report_table(f"comparison-{task}", summaries)


def compare_fine_tuning(study: Study) -> None:
    """A disc model that was trained without DRIONS-DB, before and after tuning on 22 of its 110 images."""
    task, source = "optic-disc", "DRIONS-DB"
    test, validation, training = (study.find_cases(task, split, [source]) for split in SPLITS)
    before = cameras.train_without(study, task, source)
    options = {"from_model": before.model.directory, "cases": training[:22] + validation}
    after = study.load_or_train(f"{task}-tuned", task, {"validation_interval": 1}, **options)
    summaries = []
    for stage, name, model in (("before", f"{task}-without-{source}", before), ("after", f"{task}-tuned", after)):
        rows = study.load_or_score(name, model, test)
        fractions = compute_fractions_above([row["aol"] for row in rows])
        summaries.append(_summarise_method(stage, rows) | {f"above {key}": value for key, value in fractions.items()})
    study.report_table("fine-tuning", summaries)


def run(study: Study, parts: Sequence[str]) -> None:
    for part in parts:
        if part == "fine-tuning":
            compare_fine_tuning(study)
        else:
            compare_methods(study, part)
