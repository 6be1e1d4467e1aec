"""Train the fundus image quality model that ships as `models/image-quality`, and score it on the validation splits."""

from collections.abc import Iterator, Sequence

import numpy as np
from safetensors.numpy import save

from delineo.datasets.cases import Case, Split
from delineo.evaluation.scoring import Row
from delineo.io.atomic import write_atomically
from delineo.quality.image_quality import (
    MIN_IMAGE_QUALITY,
    MODEL_NAME,
    WEIGHTS_FILE,
    Weights,
    create_working_image,
    predict_quality,
)
from delineo.studies.common import Study
from delineo.tasks import get_task
from delineo.training.image_quality import (
    DEGRADATIONS,
    Grade,
    QualitySample,
    Variant,
    create_samples,
    fit_quality_model,
)

PARTS = (MODEL_NAME,)
GRADED_SET = "DeepDRiD"
UNGRADED_SETS = (
    "DRIVE",
    "CHASE_DB1",
    "HRF-AV",
    "LES-AV",
    "DR-HAGIS",
    "ORVS",
    "DRIONS-DB",
    "IDRiD",
    "PALM",
    "PAPILA",
    "G1020",
    "RIM-ONE-r3",
)
MAX_UNGRADED_COUNT = 60
"""Photographs of each ungraded set and split."""
VARIANTS: dict[Grade, tuple[Variant, ...]] = {
    "ungraded": ("original", "resaved", "resaved", "close-up", "defocused", *DEGRADATIONS),
    "good": ("original", "resaved", "close-up", *DEGRADATIONS),
    "rejected": ("original", "resaved"),
    "unusable": ("original", "resaved"),
}


def get_grade(case: Case) -> Grade:
    """DeepDRiD grades clarity from 1 (worst) to 10, and artefacts from 0 to 10 (worst)."""
    if case.source != GRADED_SET:
        return "ungraded"
    if case.attributes["overall_quality"] == "1":
        return "good"
    return "unusable" if int(case.attributes["clarity"]) <= 4 or case.attributes["artifact"] == "10" else "rejected"


def iterate_samples(study: Study, source: str, split: Split) -> Iterator[QualitySample]:
    task, generator, cases = get_task("fundus"), np.random.default_rng(0), study.find_cases("fundus", split, [source])
    if source != GRADED_SET and len(cases) > MAX_UNGRADED_COUNT:
        cases = [cases[index] for index in generator.choice(len(cases), MAX_UNGRADED_COUNT, replace=False)]
    for case in cases:
        labelled, grade = case.load(), get_grade(case)
        foreground = task.find_foreground(labelled.frame)
        disc_area = np.count_nonzero(labelled.mask) if source in get_task("optic-disc").datasets else 0
        disc_fraction = 2 * np.sqrt(disc_area / np.pi) / max(foreground.box.size)
        green, fov_mask = create_working_image(labelled.frame, foreground, disc_fraction)
        yield from create_samples(green, fov_mask, VARIANTS[grade], generator, grade=grade)


def score_quality_model(study: Study, weights: Weights, split: Split) -> list[Row]:
    """For each set, the fraction of each variant of its good photographs that passes, and the AUC of the grades."""
    rows = []
    for source in (GRADED_SET, *UNGRADED_SETS):
        if not (samples := list(iterate_samples(study, source, split))):
            continue
        quality = predict_quality(weights, np.array([sample.features for sample in samples]))
        grades, variants = np.array([(sample.grade, sample.variant) for sample in samples]).T
        is_good, is_original = np.isin(grades, ("good", "ungraded")), variants == "original"
        row: Row = {"set": source, "images": int(is_original.sum())}
        for variant in dict.fromkeys(VARIANTS["ungraded"]):
            row[f"{variant} passed"] = float(np.mean(quality[is_good & (variants == variant)] >= MIN_IMAGE_QUALITY))
        if source == GRADED_SET:
            row["auc"] = float(np.mean(quality[is_original & is_good, None] > quality[is_original & ~is_good]))
        rows.append(row)
    return rows


def run(study: Study, parts: Sequence[str]) -> None:
    sources = (GRADED_SET, *UNGRADED_SETS)
    weights = fit_quality_model([sample for name in sources for sample in iterate_samples(study, name, "training")])
    write_atomically(study.output / "models" / MODEL_NAME / WEIGHTS_FILE, save(dict(weights)))
    study.report_table("quality-validation", score_quality_model(study, weights, "validation"))
