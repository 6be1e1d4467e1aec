"""U-Net, BE-UNet, FD-UNet and BEFD-UNet on DRIVE and on ICA: compact networks, equal steps, three seeds."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
from monai.inferers import sliding_window_inference
from numpy.typing import NDArray

from delineo.api import Segmenter
from delineo.evaluation.scoring import compute_means, score_cases
from delineo.studies.common import Study
from delineo.training.settings import merge_recursively

SEEDS = (0, 1, 2)
PATCH_SIZE = 112
SETS: dict[str, tuple[str, dict[str, Any]]] = {
    "DRIVE": (
        "retinal-vessels",
        {"epochs": 6, "augmentation": {"paint": {"rim": 0}}, "recipe": {"preprocessing": {"grid": (640, 640)}}},
    ),
    "ICA": ("coronary-vessels", {"epochs": 3, "recipe": {"preprocessing": {"grid": (256, 256)}}}),
}
VARIANTS = ("unet", "be-unet", "fd-unet", "befd-unet")
PARTS = tuple(SETS)


def _predict_in_tiles(model: Segmenter[Any], images: NDArray[np.float32]) -> Any:
    """The network on overlapping tiles of the training size, where denoising sees the statistics that it learnt on."""
    return sliding_window_inference(
        torch.from_numpy(images),
        (PATCH_SIZE, PATCH_SIZE),
        16,
        lambda tiles: model.predictor(tiles.numpy()),
        0.4,
        "gaussian",
    )


def _train_and_score(study: Study, source: str, variant: str, seed: int) -> dict[str, float]:
    task, overrides = SETS[source]
    settings = {
        "sets": [source],
        "seed": seed,
        "samples": 800,
        "batch_size": 8,
        "patch": (PATCH_SIZE, PATCH_SIZE),
        **overrides,
    }
    settings = merge_recursively({"region_loss": "bce+dice", "recipe": {"threshold": 0.5}}, settings)
    model = study.load_or_train(f"{source}-{variant}-{seed}", task, settings, preset=variant)
    validation, test = (study.find_cases(task, split, [source]) for split in ("validation", "test"))
    validation_rows = score_cases(model.pipeline, model.predictor, validation)
    test_means = compute_means(score_cases(model.pipeline, model.predictor, test))
    tiled_means = compute_means(score_cases(model.pipeline, partial(_predict_in_tiles, model), validation[:12]))
    return {
        "validation F1": compute_means(validation_rows)["f1_fov"],
        **{f"test {name}": test_means[name] for name in ("f1_fov", "auc_fov", "sensitivity_fov", "f1_thin", "cldice")},
        "F1 gained by tiles": tiled_means["f1_fov"] - compute_means(validation_rows[:12])["f1_fov"],
    }


def run(study: Study, parts: Sequence[str]) -> None:
    for source in parts:
        rows = []
        for variant in VARIANTS:
            runs = [
                study.load_or_compute(f"{source}-{variant}-{s}", partial(_train_and_score, study, source, variant, s))
                for s in SEEDS
            ]
            values = {name: [run[name] for run in runs] for name in runs[0]}
            rows.append(
                {"network": variant} | {k: f"{np.mean(v):.4f} ± {np.std(v, ddof=1):.4f}" for k, v in values.items()}
            )
        study.report_table(f"ablation-{source}", rows)
