"""Delineo beside what a researcher would otherwise run: large networks, scikit-image's snake and the plain GVF."""

from functools import partial
from statistics import median
from tempfile import TemporaryDirectory

import numpy as np
import torch
from monai.networks.nets import DynUNet
from skimage.segmentation import active_contour

from delineo.contours.gvf import compute_edge_map, compute_gvf, compute_gvf_target, compute_reference_gvf
from delineo.contours.snake import evolve_snakes
from delineo.core.config import SnakeConfig
from delineo.datasets.phantoms import head_phantom
from delineo.evaluation.scoring import Row
from delineo.geometry.ellipse import Ellipse
from delineo.models.onnx_backend import resolve_precision
from delineo.models.store import load_model
from delineo.networks import BEFDUNet
from delineo.runs.folder import segment_folder
from delineo.studies.common import Study
from delineo.studies.speed.inputs import write_images
from delineo.studies.speed.interfaces import measure_segmentation
from delineo.studies.speed.timing import measure_python, measure_seconds

SNAKE_COUNT = 64


def _create_row(work: str, seconds: float, peer: str, peer_seconds: float) -> Row:
    times = {"ours, ms": 1000 * seconds, "peer": peer, "peer, ms": 1000 * peer_seconds}
    return {"work": work, **times, "times faster": peer_seconds / seconds}


def compare_with_network(
    study: Study, task: str, count: int, peer: str, network: torch.nn.Module, shape: tuple[int, int]
) -> Row:
    """An image from its file to its output files, over `count` images, against one pass of `network` at `shape`."""
    directory = write_images(study, task, count)

    def segment_directory() -> None:
        with TemporaryDirectory() as output_directory:
            segment_folder(task, directory, output_directory)

    with torch.no_grad():
        peer_seconds = measure_seconds(partial(network.eval(), torch.randn(1, 1, *shape)), 2)
    work = f"{task} in {resolve_precision(load_model(task))}, file to files"
    return _create_row(work, measure_seconds(segment_directory) / count, peer, peer_seconds)


def _create_label() -> torch.Tensor:
    return torch.from_numpy(head_phantom(0).mask).float()[None, None]


def compare_snakes(step_count: int = 200) -> Row:
    """At a quarter of a scan's size, near the network's grid. The peer is slower still on the whole scan."""
    label = _create_label()[..., ::4, ::4]
    contour = Ellipse(100, 70, 55, 50, 0).sample_points(200)
    fields, contours = (
        compute_gvf_target(label).repeat(SNAKE_COUNT, 1, 1, 1).numpy(),
        np.tile(contour, (SNAKE_COUNT, 1, 1)),
    )
    config = SnakeConfig(points=200, max_steps=step_count, tolerance=0)
    run_peer = partial(active_contour, label[0, 0].numpy(), contour[:, ::-1], max_num_iter=step_count, convergence=0)
    seconds = measure_seconds(partial(evolve_snakes, fields, contours, config), 7) / SNAKE_COUNT
    return _create_row(f"A snake, in a batch of {SNAKE_COUNT}", seconds, "active_contour", measure_seconds(run_peer, 7))


def compare_gvf(step_count: int = 80) -> Row:
    edges = compute_edge_map(_create_label())
    seconds = measure_seconds(partial(compute_gvf, edges, steps=step_count))
    peer_seconds = measure_seconds(partial(compute_reference_gvf, edges[0, 0].numpy(), steps=step_count))
    return _create_row(f"GVF, {step_count} steps", seconds, "the plain iteration", peer_seconds)


def _compare_cold_start(study: Study) -> Row:
    directory = write_images(study, "fetal-head", 1)
    seconds = median(measure_segmentation("command", "fetal-head", directory).seconds for _ in range(3))
    return _create_row(
        "One scan from a cold start", seconds, "import monai", measure_python("-c", "import monai").seconds
    )


def measure_peers(study: Study) -> list[Row]:
    strides, filters = [1] + [2] * 6, [32, 64, 128, 256, 512, 512, 512]
    nnunet_sized = DynUNet(2, 1, 2, [3] * 7, strides, strides[1:], filters)
    paper_sized = BEFDUNet(widths=(64, 128, 256, 512, 1024), decoder="classic", enhance=False, denoise=False)
    return [
        compare_with_network(study, "fetal-head", 100, "DynUNet", nnunet_sized, (576, 832)),
        compare_with_network(study, "retinal-vessels", 20, "the paper's U-Net", paper_sized, (584, 565)),
        compare_snakes(),
        compare_gvf(),
        _compare_cold_start(study),
    ]
