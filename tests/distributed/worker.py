"""Runs the configs in `runs.json` one after another in one process group, and saves each network's last state."""

import json
import os
from pathlib import Path

import torch
from ignite.engine import Engine
from monai.bundle import create_workflow

from delineo.bundle.handlers import SnakeEvaluationHandler

for options in json.loads(Path("runs.json").read_bytes()):
    workflow = create_workflow(**options)
    workflow.run()
    torch.save(workflow.network_def.state_dict(), f"{options['output_dir']}-{os.environ['RANK']}.pt")

# Rank 0 has one exact prediction, and rank 1 has three misses.
label = torch.zeros(1, 1, 32, 32)
label[..., 8:24, 8:24] = 1
engine, rank = Engine(lambda _, batch: batch), int(os.environ["RANK"])
SnakeEvaluationHandler({"max_steps": 0}).attach(engine)
pred = (2 * label * (1 - rank) - 1).expand(-1, 3, -1, -1)
Path(f"dsc-{rank}").write_text(str(engine.run([{"pred": pred, "label": label}] * (1 + 2 * rank)).metrics["dsc"]))
workflow.finalize()
