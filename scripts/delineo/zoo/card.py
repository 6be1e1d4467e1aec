"""A bundle's model card and data terms: those in the model's directory, or else generated from its training record."""

from typing import Any

import msgspec

from delineo.bundle.run_directory import read_record
from delineo.core.paths import MODELS
from delineo.models.store import Model

CARD_FILE, TERMS_FILE = "README.md", "data_license.txt"

CARD_TEMPLATE = """\
# {name}

{task}. {description}

Intended use: {intended_use}

## Data

The training data is not described here; see `data_license.txt`. {origin}

## Network and preprocessing

```json
{recipe}
```

## Performance

No test results are recorded. `configs/evaluate.json` scores the model on labelled data.
{validation}
## Limitations

Nothing is known of how the model does on other scanners, patients or protocols than those it was trained on.

## Model

SHA-256 of its files: `{digest}`
"""
TERMS_TEMPLATE = """\
The terms of this model's training data are not recorded. Whoever shares the bundle should state them here.
A fine-tuned model is also subject to the terms of the model that it started from.
"""


def _generate_card(model: Model, metadata: dict[str, Any]) -> str:
    record = read_record(model.directory)
    origin = ["It is generated phantoms only, so the model is not fit for real scans."] * bool(record.get("phantoms"))
    origin += (
        [f"The model was fine-tuned from the one with SHA-256 `{record['parent']}`."] if record.get("parent") else []
    )
    rows = "".join(f"| {name} | {value:.4g} |\n" for name, value in record.get("kept", {}).items() if name != "seconds")
    heading = "\nThese validation scores selected the weights, so they are optimistic.\n\n| Name | Value |\n|---|---|\n"
    return CARD_TEMPLATE.format(
        **metadata,
        origin=" ".join(origin),
        recipe=msgspec.json.format(msgspec.json.encode(model.config), indent=4).decode(),
        validation=rows and heading + rows,
        digest=model.digest,
    )


def create_documents(model: Model, metadata: dict[str, Any], *, is_shipped: bool) -> dict[str, bytes]:
    """The files of a bundle's `docs/`. Copies of a shipped model's in another model's directory are ignored."""
    files = {CARD_FILE: _generate_card(model, metadata).encode(), TERMS_FILE: TERMS_TEMPLATE.encode()}
    for name in files:
        path, shipped_path = model.directory / name, MODELS / model.config.task / name
        if path.exists() and (
            is_shipped or not shipped_path.exists() or path.read_bytes() != shipped_path.read_bytes()
        ):
            files[name] = path.read_bytes()
    return files
