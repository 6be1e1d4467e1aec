"""The work that needs a GPU: its scores beside the CPU's, its rate, longer training, and the papers' presets.

Without a GPU, torch on the CPU takes its place, and the column `device` says so.
"""

import time
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from itertools import batched
from typing import Any

import numpy as np
import torch
from torch import Tensor

from delineo.bundle.handlers import METRIC_NAMES, SnakeEvaluationHandler
from delineo.bundle.validation import REPORTED_METRICS, create_grid_batch
from delineo.datasets.cases import Case, LoadedCase
from delineo.datasets.label_parsers import load_case
from delineo.evaluation.scoring import Row, compute_means, score_batch, score_cases
from delineo.inference.pipeline import Pipeline
from delineo.models.torch_backend import load_network, move_to_device
from delineo.studies.common import Study
from delineo.tasks import SHIPPED_TASKS, get_task, load_pipeline
from delineo.training.cuda_graph import CudaGraphCallable

DEVICE = "cuda" if torch.cuda.is_available() else "cpu:0"
MAX_IMAGE_COUNT = 128
BATCH_SIZES = (256, 1024) if DEVICE == "cuda" else (2,)
LONGER_TRAINING = {"epochs": 300, "samples": 2048, "batch_size": 32, "learning_rate": 0.003, "validation_interval": 20}
PAPER_RUNS = (
    ("fetal-head", "HC18", "paper"),
    ("retinal-vessels", "DRIVE", "paper,befd-unet"),
    ("retinal-vessels", "DRIVE", "paper,unet"),
)


def _get_device_name() -> str:
    return f"{torch.cuda.get_device_name() if DEVICE == 'cuda' else 'CPU (no GPU)'}, torch {torch.__version__}"


def _select_validation_cases(study: Study, task: str, sets: Sequence[str] | None = None) -> list[Case]:
    """Empty if the data directory holds none of the task's sets."""
    sets = [name for name in sets or get_task(task).datasets if (study.data / name).is_dir()]
    cases = study.find_cases(task, "validation", sets) if sets else []
    return cases[:: len(cases) // MAX_IMAGE_COUNT + 1]


def _compare_scores(work: str, metric: str, expected: Any, actual: Any) -> Row:
    expected, actual = np.array(expected, float), np.array(actual, float)
    return {
        "work": work,
        "metric": metric,
        "images": int(np.isfinite(expected).sum()),
        "CPU": float(np.nanmean(expected)),
        "on the device": float(np.nanmean(actual)),
        "largest difference": float(np.nanmax(abs(actual - expected))),
        "device": _get_device_name(),
    }


class HeadBatch:
    """HC18 scans on the network's grid, and the function from them to their scores."""

    def __init__(self, study: Study) -> None:
        self.pipeline = pipeline = load_pipeline("fetal-head")
        cases, config = _select_validation_cases(study, "fetal-head", ["HC18"]), pipeline.config
        self.scans = [load_case(case, pipeline.task.label_type) for case in cases]
        predictions = pipeline.predict_batch([scan.reference.frame for scan in self.scans], pipeline.create_predictor())
        items: list[dict[str, Any]] = [
            {"prediction": prediction.overview or prediction, "reference": scan.reference}
            for prediction, scan in zip(predictions, self.scans, strict=True)
        ]
        images, grid_batch = (
            np.stack([item["prediction"].image.standardise() for item in items]),
            create_grid_batch(items),
        )
        self.tensors = torch.from_numpy(images), grid_batch["label"], grid_batch["pixel_size"]
        self.handler = SnakeEvaluationHandler(
            config.snake, threshold=config.threshold, min_area=config.min_area, fit_ellipse=True
        )

    def create_scorer(self, device: str, dtype: torch.dtype = torch.float32) -> Callable[..., Tensor]:
        """A function from `tensors` on `device` to scores (metrics, batch). `dtype` is the network's."""
        network = move_to_device(load_network(self.pipeline.models[0]), torch.device(device)).to(dtype)

        @torch.no_grad()
        def score_images(images: Tensor, labels: Tensor, pixel_sizes: Tensor) -> Tensor:
            pred = network(images.to(dtype, memory_format=torch.channels_last))
            return torch.stack([*self.handler.compute_scores(pred, labels, pixel_sizes).values()])

        return score_images


def compare_devices(study: Study) -> list[Row]:
    """Each shipped model's validation scores in float32, through the pipeline and through the handler."""
    rows = []
    for task in SHIPPED_TASKS:
        if cases := _select_validation_cases(study, task):
            pipeline = load_pipeline(task)
            predictors = (pipeline.create_predictor(device, precision="float32") for device in ("cpu", DEVICE))
            tables = [score_cases(pipeline, predictor, cases, region_too=False) for predictor in predictors]
            for name in (name for name in compute_means(tables[0]) if name in REPORTED_METRICS):
                rows.append(_compare_scores(task, name, *([row.get(name) for row in table] for table in tables)))
    batch = HeadBatch(study)
    expected = batch.create_scorer("cpu")(*batch.tensors)
    for dtype in (torch.float32, torch.float16) if DEVICE == "cuda" else (torch.float32,):
        actual = batch.create_scorer(DEVICE, dtype)(*(tensor.to(DEVICE) for tensor in batch.tensors)).cpu()
        for name, *scores in zip(METRIC_NAMES, expected.tolist(), actual.tolist(), strict=True):
            rows += [_compare_scores(f"handler, {dtype}", name, *scores)] if name in REPORTED_METRICS else []
    return rows


def _measure_rate(function: Callable[[], Any], scan_count: int, repeat_count: int) -> int:
    """Scans a second, after one call to warm up."""
    synchronise = torch.cuda.synchronize if DEVICE == "cuda" else torch.cpu.synchronize
    function()
    synchronise()
    start_time = time.perf_counter()
    for _ in range(repeat_count):
        function()
    synchronise()
    return round(scan_count * repeat_count / (time.perf_counter() - start_time))


def _score_decoded_scans(pipeline: Pipeline[Any], predictor: Any, scans: Sequence[LoadedCase]) -> None:
    for batch in batched(scans, 32):
        predictions = pipeline.predict_batch([scan.reference.frame for scan in batch], predictor)
        score_batch(pipeline, predictions, batch, region_too=False)


def measure_rates(study: Study) -> list[Row]:
    """Fetal scans a second: from grids on the device to scores, and from decoded files through the whole pipeline."""
    batch, rows = HeadBatch(study), list[Row]()
    for dtype in (torch.float32, torch.float16) if DEVICE == "cuda" else (torch.float32,):
        for size in BATCH_SIZES:
            scorer = batch.create_scorer(DEVICE, dtype)
            tensors = [tensor[torch.arange(size) % len(tensor)].to(DEVICE) for tensor in batch.tensors]
            functions: dict[str, Any] = {"scans a second": scorer, "as a CUDA graph": CudaGraphCallable(scorer)}
            rates = {name: _measure_rate(partial(function, *tensors), size, 5) for name, function in functions.items()}
            rows.append({"work": f"Network in {dtype}, snakes and metrics", "batch": size, **rates})
    score_scans = partial(_score_decoded_scans, batch.pipeline, batch.pipeline.create_predictor(DEVICE), batch.scans)
    rate = _measure_rate(score_scans, len(batch.scans), 1)
    rows.append({"work": "Decoded scans through the pipeline", "batch": 32, "scans a second": rate})
    return [row | {"device": _get_device_name()} for row in rows]


def _score_model(name: str, pipeline: Pipeline[Any], cases: Sequence[Case]) -> Row:
    means = compute_means(score_cases(pipeline, pipeline.create_predictor(DEVICE), cases, region_too=False))
    scores = {key: mean for key, mean in means.items() if key in REPORTED_METRICS or key.endswith("_dsc")}
    return {"task": pipeline.task.name, "model": name, "images": len(cases), **scores}


def train_longer(study: Study, settings: Mapping[str, Any] = LONGER_TRAINING) -> list[Row]:
    """Continues the training of each shipped model, and scores both on validation images."""
    rows = []
    for task in SHIPPED_TASKS:
        if cases := _select_validation_cases(study, task):
            model = study.load_or_train(f"{task}-longer", task, settings, from_model="shipped")
            rows += [_score_model("shipped", load_pipeline(task), cases), _score_model("longer", model.pipeline, cases)]
    return rows


def train_paper_presets(study: Study, settings: Mapping[str, Any] | None = None) -> list[Row]:
    """The papers' networks at full size, scored on the test splits."""
    rows = []
    for task, dataset, preset in PAPER_RUNS:
        if (study.data / dataset).is_dir():
            run_settings = {"sets": [dataset], "validation_interval": 10, **(settings or {})}
            model = study.load_or_train(f"{task}-{preset.replace(',', '-')}", task, run_settings, preset=preset)
            rows.append(_score_model(preset, model.pipeline, study.find_cases(task, "test", [dataset])))
    return rows


TABLES: dict[str, Callable[[Study], list[Row]]] = {
    "scores": compare_devices,
    "rates": measure_rates,
    "longer": train_longer,
    "paper": train_paper_presets,
}
PARTS = tuple(TABLES)


def run(study: Study, parts: Sequence[str]) -> None:
    for part in parts:
        study.report_table(f"gpu-{part}", study.load_or_compute(f"gpu-{part}", partial(TABLES[part], study)))
