"""The paths of the shipped configs and models: inside an installed package, or at the root of a checkout."""

from pathlib import Path

_PACKAGE_DIRECTORY = Path(__file__).resolve().parents[1]

ROOT = _PACKAGE_DIRECTORY / "_data" if (_PACKAGE_DIRECTORY / "_data").is_dir() else _PACKAGE_DIRECTORY.parents[1]
CONFIGS = ROOT / "configs"
MODELS = ROOT / "models"
