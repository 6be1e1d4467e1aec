"""Writes a model's bundle directory and its versioned zip."""

import hashlib
import json
import shutil
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import torch
import yaml

import delineo
from delineo.core.errors import InputError
from delineo.core.paths import CONFIGS, MODELS, ROOT
from delineo.io.atomic import write_atomically
from delineo.models.store import Model, load_model
from delineo.models.torch_backend import load_network
from delineo.quality import image_quality, modality
from delineo.tasks import SHIPPED_TASKS
from delineo.zoo.card import create_documents
from delineo.zoo.configs import create_packed_config
from delineo.zoo.metadata import METADATA_FILE, create_metadata, list_requirements

STATE_DICT_FILE = "models/model.pt"


def _encode_json(value: Any) -> bytes:
    return (json.dumps(value, indent=4) + "\n").encode()


class Bundle:
    """A model's bundle in `output_directory`. The constructor raises if it would replace anything.

    Only a shipped model gets the plain name `delineo_<task>`. Any other's ends with the start of its digest.
    """

    def __init__(self, model: Model, output_directory: Path) -> None:
        self.model, self.task = model, model.config.task
        self.is_shipped = self.task in SHIPPED_TASKS and model.digest == load_model(self.task).digest
        name = f"delineo_{self.task.replace('-', '_')}" + ("" if self.is_shipped else f"_{model.digest[:8]}")
        self.directory, self.archive = output_directory / name, output_directory / f"{name}_v{delineo.__version__}.zip"
        for path in (self.directory, self.archive):
            if path.exists():
                raise InputError(f"{path} exists, and is left unchanged: choose another output directory.")

    def write(self) -> None:
        self.directory.parent.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(prefix=".partial-", dir=self.directory.parent) as temporary_directory:
            root = Path(temporary_directory, self.directory.name)
            self._write_files(root)
            Path(shutil.make_archive(str(root), "zip", temporary_directory, root.name)).replace(self.archive)
            root.replace(self.directory)

    def _write_files(self, root: Path) -> None:
        ignored_names = shutil.ignore_patterns("_data", "__pycache__", ".*")
        shutil.copytree(Path(delineo.__file__).parent, root / "scripts" / "delineo", ignore=ignored_names)
        checksums = self._write_models(root)
        metadata = create_metadata(self.model.config) | {"model_sha256": self.model.digest}
        if not self.is_shipped:
            metadata["name"] += f", model {self.model.digest[:8]}"
            metadata["authors"] += " (of the code; the model's are not recorded)"
        weights = {"path": STATE_DICT_FILE, "url": "", "hash_val": checksums[STATE_DICT_FILE], "hash_type": "sha256"}
        files = {
            **{f"configs/{path.name}": self._convert_config(path, checksums) for path in CONFIGS.glob("[!.]*.*")},
            **{
                f"docs/{name}": data
                for name, data in create_documents(self.model, metadata, is_shipped=self.is_shipped).items()
            },
            f"configs/{METADATA_FILE}": _encode_json(metadata),
            "LICENSE": (ROOT / "LICENSE").read_bytes(),
            "large_files.yml": yaml.safe_dump({"large_files": [weights]}, sort_keys=False).encode(),
            "requirements.txt": "".join(f"{line}\n" for line in list_requirements(metadata)).encode(),
        }
        for name, data in files.items():
            write_atomically(root / name, data)

    def _convert_config(self, path: Path, checksums: dict[str, str]) -> bytes:
        data = path.read_bytes()
        return (
            _encode_json(create_packed_config(json.loads(data), self.model.config, checksums))
            if path.suffix == ".json"
            else data
        )

    def _write_models(self, root: Path) -> dict[str, str]:
        """Write the model, as a directory and as a state dict, and return the checksums that tie the two together."""
        for name in (modality.CLASSIFIER_NAME, image_quality.MODEL_NAME):
            shutil.copytree(MODELS / name, root / "models" / name)
        for name, data in self.model.files.items():
            write_atomically(root / "models" / self.task / name, data)
        torch.save(dict(load_network(self.model).state_dict()), root / STATE_DICT_FILE)
        names = (STATE_DICT_FILE, *(f"models/{self.task}/{name}" for name in self.model.files))
        return {name: hashlib.sha256((root / name).read_bytes()).hexdigest() for name in names}
