"""Runs the small networks that ship without a recipe. `delineo.models.graph.save_auxiliary_network` writes them."""

from collections.abc import Iterable
from functools import partial
from pathlib import Path

from delineo.models.onnx_session import Predictor, open_graph, run_session
from delineo.models.store import GRAPH_FILE, read_files


def load_auxiliary_predictor(directory: Path, *, labels: Iterable[str]) -> Predictor:
    """The network in `directory` on one CPU thread. It must have been saved with the same output `labels`."""
    return partial(run_session, open_graph(read_files(directory), GRAPH_FILE, description=list(labels), threads=1))
