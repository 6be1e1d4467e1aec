"""Uses the zips without an installed Delineo, in one process, and saves the outcomes in `results.pt`."""

import importlib.util
import sys
from pathlib import Path

import monai.bundle
import torch

archives, data = sorted(Path(sys.argv[1]).glob("*.zip")), sys.argv[2]
results = {"installed": bool(importlib.util.find_spec("delineo")), "runtime_started": "onnxruntime" in sys.modules}
workflows = {}

for archive in archives:
    name = archive.name.rpartition("_v")[0]
    monai.bundle.download(name, url=archive.as_uri(), bundle_dir="zoo", progress=False)
    root = Path("zoo", name)
    meta, inference, train = (str(root / "configs" / f"{part}.json") for part in ("metadata", "inference", "train"))
    results[name] = bundle_results = {"loaded": monai.bundle.load(name, bundle_dir="zoo", device="cpu").state_dict()}
    monai.bundle.download_large_files(str(root))
    monai.bundle.verify_net_in_out("network_def", meta, inference, device="cpu")
    monai.bundle.ckpt_export("network_def", f"{name}.ts", str(root / "models" / "model.pt"), meta, inference)
    workflows[name] = monai.bundle.create_workflow(config_file=inference, workflow_type="infer")
    # Without data, fetal-head would generate its phantoms.
    training = monai.bundle.create_workflow(config_file=train, dataset_dir=data if "fetal_head" in name else None)
    bundle_results["missing"] = [workflows[name].check_properties(), training.check_properties()]
    bundle_results["training"] = training.network_def.state_dict()

for name, workflow in workflows.items():
    results[name]["inference"] = workflow.network_def.state_dict()
results["code"] = sys.modules["delineo"].__file__

config_directory = "zoo/delineo_fetal_head/configs"
monai.bundle.run(config_file=f"{config_directory}/evaluate.json", dataset_dir=data, output_dir="evaluation")
monai.bundle.run(
    config_file=f"{config_directory}/train.json",
    dataset_dir=data,
    output_dir="trained",
    epochs=1,
    settings={"samples": 2, "batch_size": 2},
    write_graph=False,
)
torch.save(results, "results.pt")
