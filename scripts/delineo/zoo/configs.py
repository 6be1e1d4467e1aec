"""Derives a packed bundle's configs from the project's, by replacing whole items.

The project's configs reach Delineo only through `_target_`, which MONAI imports when it instantiates the component.
In a packed config each such component requires the item `delineo`, which puts the bundle's code on the path.
"""

from collections.abc import Mapping
from typing import Any

import msgspec

from delineo import __version__
from delineo.core.config import ModelConfig
from delineo.core.errors import InputError

type Config = dict[str, Any]

_IMPORTS = ["$import gc", "$import pydoc", "$import runpy", "$import sys", "$from pathlib import Path"]
# MONAI does not tell a config where it is, and `monai.bundle.load` passes no `bundle_root`. A workflow has the path
# (see `delineo.bundle.overrides.find_workflow`), and MONAI's other commands have it among their arguments.
_BOOTSTRAP = {
    "workflow_directories": (
        "$[item.config_root_path for item in gc.get_objects() if monai.bundle.ConfigWorkflow in type(item).__mro__"
        " and 'parser' in vars(item) and item.parser.ref_resolver.resolved_content is __local_refs]"
    ),
    "argument_directories": (
        "$[path.parent for path in (Path(text.rpartition('=')[2]) for text in sys.argv)"
        " if path.suffix == '.json' and (path.parent / '../scripts/delineo').is_dir()]"
    ),
    "bundle_root": "$str([*@workflow_directories, *@argument_directories, Path('configs')][0].resolve().parent)",
    "entry_file": "$Path(@bundle_root, 'scripts/delineo/zoo/entry.py')",
    # MONAI cannot parse an expression that has both a reference and the word "import".
    "delineo": (
        f"$runpy.run_path(str(@entry_file))['load_package'](@bundle_root, {__version__!r})"
        " if @entry_file.exists() else pydoc.locate('delineo')"
    ),
}


def _require_package(value: Any) -> Any:
    """`value`, with `@delineo` among the requirements of each of Delineo's components."""
    if isinstance(value, list):
        return [_require_package(item) for item in value]
    if not isinstance(value, dict):
        return value
    items = {key: _require_package(item) for key, item in value.items()}
    if str(value.get("_target_")).startswith("delineo."):
        return (
            {"_target_": None, "_requires_": None} | items | {"_requires_": ["@delineo", *value.get("_requires_", ())]}
        )
    return items


def create_packed_config(config: Config, recipe: ModelConfig, checksums: Mapping[str, str]) -> Config:
    """A config, an overlay or the metadata, for the bundle that has the model with `recipe` in `models/<task>`."""
    if "delineo" in config:
        raise InputError("This copy of Delineo is part of a bundle: pack models with an installed one.")
    if "job" not in config:
        return _require_package(config)
    config = {"imports": _IMPORTS + config.get("imports", [])} | {k: v for k, v in config.items() if k != "imports"}
    config |= _BOOTSTRAP | {"task": recipe.task}
    config["packed_model_dir"] = {
        "_target_": "delineo.zoo.entry.verify_model",
        "root": "@bundle_root",
        "task": recipe.task,
        "checksums": dict(checksums),
    }
    config["overrides"] = config["overrides"] | {"directory": "$Path(@bundle_root, 'configs')"}
    if "from_model" in config:
        # `monai.bundle.load` builds the network that training starts from, which must therefore be the packed one.
        config["from_model"] = "$None if @preset else 'shipped'"
        config["job"] = config["job"] | {
            "from_model": "$@packed_model_dir if @from_model == 'shipped' else @from_model"
        }
    else:
        config["job"] = config["job"] | {"model": "$@model_dir or @packed_model_dir"}
        # `verify_net_in_out` and `ckpt_export` build this item alone, possibly without knowing `bundle_root`.
        config["network_def"] = {
            "_target_": "delineo.bundle.stored_networks.create_recipe_network",
            "recipe": msgspec.to_builtins(recipe),
            "model_dir": "@model_dir",
        }
    return _require_package(config)
