"""Training the modality classifier of `delineo.quality.modality`."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path

import cv2
import numpy as np
import skimage.data
import torch
from numpy.random import Generator
from numpy.typing import NDArray
from torch import nn
from tqdm import trange

from delineo.datasets.catalogue import find_cases
from delineo.datasets.phantoms import head_phantom
from delineo.geometry.grid import Box, resize_image
from delineo.io.images import read_frames
from delineo.models.graph import save_auxiliary_network
from delineo.models.torch_backend import move_to_device
from delineo.preprocessing.foreground import find_foregrounds, get_image_box
from delineo.preprocessing.intensity import compute_channel_statistics
from delineo.quality.modality import INPUT_SIZE, MODALITIES, create_thumbnail
from delineo.training.modality_augmentation import THUMBNAIL_SIZE, augment_thumbnail, generate_abstract_image
from delineo.training.optimiser import Muon

SOURCES = {
    "ultrasound": ("HC18", "FETAL_PLANES"),
    "fundus": (
        *("DRIVE", "CHASE_DB1", "HRF-AV", "LES-AV", "DR-HAGIS", "ORVS", "DRIONS-DB", "IDRiD-fovea", "PALM", "G1020"),
        *("PAPILA", "RIM-ONE-r3", "DeepDRiD"),
    ),
    "wide-field": ("DeepDRiD-wide-field",),
    "angiogram": ("ICA", "ARCADE"),
    "oct": ("OCT-fluid", "Duke-DME", "Kermany", "OCTDL"),
}
OTHER_PICTURES = (
    *("astronaut", "brick", "camera", "checkerboard", "clock", "coffee", "grass", "gravel", "hubble_deep_field"),
    *("immunohistochemistry", "moon", "page", "shepp_logan_phantom"),
)
"""These ship with scikit-image."""
IMAGES_PER_MODALITY = 1400
BATCH_MODALITIES = 4 * (*MODALITIES, "fundus", "fundus", "ultrasound", "angiogram", "oct", "other")

type Image = NDArray[np.uint8]


def _build_network() -> nn.Module:
    layers: list[nn.Module] = []
    for in_channels, out_channels in pairwise((1, 16, 32, 48, 64, 64)):
        layers += [nn.Conv2d(in_channels, out_channels, 3, 2, 1, bias=False), nn.BatchNorm2d(out_channels), nn.ReLU()]
    return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(64, len(MODALITIES)))


def read_split_images(data: Path, source: str, split: str, max_count: int) -> Iterator[Image]:
    """Up to `max_count` evenly spaced images of a `split` of the set `source` in the directory `data`."""
    if paths := sorted((data / source / split / "images").glob("*")):
        yield from (next(read_frames(path)).pixels for path in paths[:: -(-len(paths) // max_count)])
    else:
        cases = [case for case in find_cases(data, [source])[0] if case.part == split]
        yield from (case.load().frame.pixels for case in cases[:: max(-(-len(cases) // max_count), 1)])


def _crop_brightest_region(pixels: Image, box: Box, rng: Generator) -> Image:
    """A square around the brightest area of a fundus photograph, which is usually the optic disc."""
    x, y = cv2.minMaxLoc(cv2.blur(create_thumbnail(pixels, box), (9, 9)))[3]
    centre = (np.array([x, y]) + 0.5) * box.size / INPUT_SIZE + box[:2]
    radius = max(box.size) * rng.uniform(0.13, 0.3)
    edges = np.clip([*(centre - radius), *(centre + radius)], box[:2] * 2, box[2:] * 2)
    return resize_image(pixels[Box(*edges.astype(int).tolist()).slices], (THUMBNAIL_SIZE, THUMBNAIL_SIZE))


def load_thumbnails(data: Path, rng: Generator) -> dict[str, list[list[Image]]]:
    """For each modality, a list of thumbnails for each source. Only training splits are read."""
    pools: dict[str, list[list[Image]]] = defaultdict(list)
    close_ups = []
    for modality, sources in SOURCES.items():
        for source in sources:
            pools[modality].append(pool := [])
            for pixels in read_split_images(data, source, "training", IMAGES_PER_MODALITY // len(sources)):
                box = find_foregrounds(pixels, has_circular_fov=modality in ("fundus", "wide-field"))[0].box
                pool.append(resize_image(pixels[box.slices], (THUMBNAIL_SIZE, THUMBNAIL_SIZE)))
                if modality == "fundus":
                    close_ups.append(_crop_brightest_region(pixels, box, rng))
    pools["fundus"] += [close_ups] * 3
    phantoms = [head_phantom(seed).frame.pixels for seed in range(1000, 1040)]
    pools["ultrasound"].append(
        [create_thumbnail(item, find_foregrounds(item)[0].box, THUMBNAIL_SIZE) for item in phantoms]
    )
    pictures = [getattr(skimage.data, name)() for name in OTHER_PICTURES]
    pictures = [(picture * (255 / picture.max())).astype(np.uint8) for picture in pictures]
    pools["other"].append([create_thumbnail(picture, get_image_box(picture), THUMBNAIL_SIZE) for picture in pictures])
    return pools


def _sample_input(pools: dict[str, list[list[Image]]], modality: str, rng: Generator) -> NDArray[np.float32]:
    """A standardised (1, rows, columns) input. A source is drawn in proportion to the square root of its size."""
    if modality == "other" and rng.random() < 0.4:
        thumbnail = generate_abstract_image(rng)
    else:
        weights = np.sqrt([len(pool) for pool in pools[modality]])
        pool = pools[modality][rng.choice(len(weights), p=weights / weights.sum())]
        thumbnail = pool[rng.integers(len(pool))]
    grey = augment_thumbnail(thumbnail, modality, rng)
    return compute_channel_statistics(grey).standardise(grey)


def train_modality_classifier(data: Path, output_directory: Path, *, steps: int = 4000) -> None:
    """Train on the training splits of `SOURCES` in the directory `data`, and write the model."""
    rng = np.random.default_rng(0)
    pools = load_thumbnails(data, rng)
    torch.manual_seed(0)
    network = move_to_device(_build_network(), torch.device("cpu"))
    optimiser = Muon(network.parameters(), lr=0.01, weight_decay=0.05)
    schedule = torch.optim.lr_scheduler.LinearLR(optimiser, 1, 0, steps)
    labels = torch.tensor([list(MODALITIES).index(modality) for modality in BATCH_MODALITIES])
    for _ in trange(steps, disable=None):
        images = torch.from_numpy(np.stack([_sample_input(pools, modality, rng) for modality in BATCH_MODALITIES]))
        optimiser.zero_grad()
        nn.functional.cross_entropy(network(images), labels, label_smoothing=0.02).backward()
        optimiser.step()
        schedule.step()
    save_auxiliary_network(output_directory, network, in_channels=1, labels=list(MODALITIES))
