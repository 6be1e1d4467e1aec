"""Random crops of cached images. A sample depends only on the seed, the epoch and its index, so runs can resume."""

import math
import os
from collections import Counter
from collections.abc import Sequence
from typing import Any

import cv2
import numpy as np
import torch
from numpy.random import Generator
from numpy.typing import NDArray
from torch.utils.data import Dataset

from delineo.datasets.cases import Case
from delineo.preprocessing.intensity import ChannelStatistics, compute_channel_statistics
from delineo.training.artifacts import ARTIFACTS, add_artifacts
from delineo.training.augmentation import RANDOM_VALUE_COUNT
from delineo.training.cache import OVERSAMPLING, CachedCase, CachedImage
from delineo.training.settings import AugmentationConfig, TrainingConfig

type Sample = dict[str, NDArray[Any]]

MAX_CROP_MARGIN = 0.1
"""A crop exceeds the patch by at most this fraction on each side. Rotation leaves under 3% of a patch empty."""


def compute_crop_shape(settings: TrainingConfig) -> tuple[int, int]:
    """The (rows, columns) of a crop, which `RandAffineBatchd` reduces to the patch."""
    config = settings.augmentation
    margin = min(math.radians(config.rotate) / 4 + config.stretch / 4, MAX_CROP_MARGIN) if config else 0
    rows, columns = (side + 2 * round(side * margin) for side in settings.patch)
    return rows, columns


def _draw_crop_matrix(image: CachedImage, settings: TrainingConfig, rng: Generator) -> NDArray[np.float64]:
    """The affine map (2, 3) from a crop's pixels to the cached image's."""
    config, patch_size = settings.augmentation, np.array(settings.patch[::-1])
    max_offset = np.maximum(np.subtract(image.grid_shape[::-1], patch_size), 0) / 2
    max_offset += config.shift * patch_size if config else 0
    scale = OVERSAMPLING * math.exp(rng.uniform(-1, 1) * config.zoom if config else 0)
    centre = (np.array(image.pixels.shape[1::-1]) - 1) / 2 + rng.uniform(-max_offset, max_offset) * OVERSAMPLING
    return np.column_stack([np.eye(2) * scale, centre - scale * (np.array(compute_crop_shape(settings)[::-1]) - 1) / 2])


def _update_statistics(
    view: ChannelStatistics, before: ChannelStatistics, after: ChannelStatistics, fraction: float
) -> ChannelStatistics:
    """A view's statistics after those of a crop, which is `fraction` of it, changed from `before` to `after`."""
    mean = view.mean + fraction * (after.mean - before.mean)
    variance_before, variance_after = (crop.deviation**2 + (crop.mean - mean) ** 2 for crop in (before, after))
    variance = view.deviation**2 + (view.mean - mean) ** 2 + fraction * (variance_after - variance_before)
    return ChannelStatistics(mean.clip(0), np.sqrt(np.maximum(variance, view.deviation**2 / 9)))


def _draw_artifacts(config: AugmentationConfig | None, rng: Generator) -> list[str]:
    probabilities: dict[str, float] = dict(config.paint or {}) if config else {}  # type: ignore[arg-type]
    return [name for name in ARTIFACTS if rng.random() < probabilities.get(name, 0)]


def sample_crop(image: CachedImage, settings: TrainingConfig, rng: Generator) -> Sample:
    """A crop at a random position and zoom, with synthetic artifacts.

    Returns:
        `image`: (channels, rows, columns) of uint8.
        `label`: (classes, rows, columns) of float32 from 0 to 1, and −1 where a class is unlabelled.
        `mean`, `deviation`: (channels,), by which the image is to be standardised.
        `random`: uniform values in [0, 1), which decide the batch augmentations of this sample.
    """
    matrix, shape = _draw_crop_matrix(image, settings, rng), compute_crop_shape(settings)

    def crop_array(array: NDArray[np.uint8]) -> NDArray[Any]:
        if array.size == 1:
            return np.broadcast_to(array, shape)
        return cv2.warpAffine(array, matrix, shape[::-1], flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP)

    pixels, statistics = np.atleast_3d(crop_array(image.pixels)), image.statistics
    label = np.array([crop_array(label.coverage) for label in image.labels], np.float32) * np.float32(1 / 255)
    unknown = np.array([crop_array(label.unknown) for label in image.labels]) > 127
    if artifacts := _draw_artifacts(settings.augmentation, rng):
        before, painted = compute_channel_statistics(pixels), pixels.astype(np.float32)
        add_artifacts(artifacts, painted, label, settings.recipe.classes, rng, is_labelled=not unknown[0].any())
        pixels = np.atleast_3d(cv2.convertScaleAbs(np.maximum(painted, 0, out=painted))).view(np.uint8)
        fraction = min(math.prod(shape) / math.prod(image.grid_shape), 1)
        statistics = _update_statistics(statistics, before, compute_channel_statistics(pixels), fraction)
    np.copyto(label, -1, where=unknown)
    return {
        "image": np.ascontiguousarray(pixels.transpose(2, 0, 1)),
        "label": label,
        "mean": statistics.mean,
        "deviation": statistics.deviation,
        "random": rng.random(RANDOM_VALUE_COUNT, np.float32),
    }


def compute_sampling_weights(
    cases: Sequence[Case], cached_cases: Sequence[CachedCase], settings: TrainingConfig
) -> NDArray[np.float64]:
    """Each case's relative frequency. A stratum is sampled in proportion to the square root of its size."""
    strata = []
    for case, cached in zip(cases, cached_cases, strict=True):
        main_area, *other_areas = (float(label.coverage.mean()) for label in cached.full_view.labels)
        size_bin = round(math.log2(main_area + 1)) if settings.balance_sizes else 0
        has_ratio = settings.balance_ratios and main_area and other_areas
        strata.append(
            (case.source, case.category, size_bin, has_ratio and int(7 * (other_areas[0] / main_area) ** 0.5))
        )
    counts, factors = Counter(strata), settings.set_weights
    weights = [counts[key] ** -0.5 * factors.get(key[0], 1) * factors.get(key[1] or "", 1) for key in strata]
    is_unlabelled = [all(label.unknown.all() for label in cached.full_view.labels) for cached in cached_cases]
    return np.where(is_unlabelled, 0, weights)


class PatchDataset(Dataset[Sample]):
    """The samples of one epoch for process `rank` of `world_size`. Set `epoch` before each."""

    def __init__(
        self,
        cases: Sequence[Case],
        cached_cases: Sequence[CachedCase],
        settings: TrainingConfig,
        *,
        rank: int = 0,
        world_size: int = 1,
    ) -> None:
        self.cached_cases, self.settings, self.rank, self.world_size = cached_cases, settings, rank, world_size
        weights = compute_sampling_weights(cases, cached_cases, settings)
        self.cumulative_weights = np.cumsum(weights) / weights.sum()
        self.shared_epoch = torch.zeros((), dtype=torch.int64)
        self._order: tuple[int, NDArray[np.intp]] | None = None

    @property
    def epoch(self) -> int:
        return int(self.shared_epoch)

    @epoch.setter
    def epoch(self, epoch: int) -> None:
        self.shared_epoch.fill_(epoch)

    def __len__(self) -> int:
        step_size = self.settings.batch_size * self.world_size
        return max(round((self.settings.samples or len(self.cached_cases)) / step_size), 1) * self.settings.batch_size

    def _get_case_indices(self, epoch: int) -> NDArray[np.intp]:
        """Systematic sampling in a shuffled order, which gives each case its expected count in every epoch."""
        if self._order is None or self._order[0] != epoch:
            rng, sample_count = np.random.default_rng([self.settings.seed, epoch]), len(self) * self.world_size
            quantiles = (rng.random() + rng.permutation(sample_count)) / sample_count
            self._order = epoch, np.searchsorted(self.cumulative_weights, quantiles)
        return self._order[1]

    def __getitem__(self, index: int) -> Sample:
        if not 0 <= index < len(self):
            raise IndexError(index)
        settings, epoch, index = self.settings, self.epoch, index * self.world_size + self.rank
        cached = self.cached_cases[self._get_case_indices(epoch)[index]]
        rng = np.random.default_rng([settings.seed, epoch, index])
        view_draw = rng.random()
        roi_view = cached.hard_negative if view_draw > 1 - settings.decoy_share else cached.roi_view
        return sample_crop(
            roi_view if roi_view and view_draw >= settings.far_share else cached.full_view, settings, rng
        )


def disable_opencv_threads(_worker_id: int) -> None:
    cv2.setNumThreads(0)


def get_default_worker_count(device: torch.device | str) -> int:
    """The number of data loader processes: none on the CPU, where the network needs every core."""
    if torch.device(device).type == "cpu":
        return 0
    return min((os.cpu_count() or 1) // int(os.environ.get("LOCAL_WORLD_SIZE", 1)) // 2, 8)
