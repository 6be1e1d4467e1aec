"""A packed bundle's first steps. Its configs run this file by path, so it imports only the standard library."""

import hashlib
import sys
from collections.abc import Mapping
from importlib import import_module
from pathlib import Path
from types import ModuleType


def load_package(root: Path | str, version: str) -> ModuleType:
    """Import `delineo` from the bundle at `root`. A process has one `delineo`, so later bundles share the first's."""
    root = Path(root).resolve()
    if "delineo" not in sys.modules:
        sys.path.insert(0, str(root / "scripts"))
    package = import_module("delineo")
    if package.__version__ != version:
        raise ImportError(f"{root} needs Delineo {version}, but this process has imported {package.__version__}.")
    return package


def verify_model(root: Path | str, task: str, checksums: Mapping[str, str]) -> Path:
    """The model directory of the bundle at `root`, after checking the SHA-256 of each file in `checksums`."""
    for name, checksum in checksums.items():
        if hashlib.sha256(Path(root, name).read_bytes()).hexdigest() != checksum:
            raise ValueError(
                f"{Path(root, name)} is not the file that this bundle was packed with. To run other weights, give "
                "their directory as --model_dir, or pack it with `delineo package --model`."
            )
    return Path(root, "models", task)
