"""What each task measures, for `--help`. This module imports nothing, so that the help appears at once."""

TASK_DESCRIPTIONS = {
    "fetal-head": "head circumference, diameters and gestational age, in ultrasound",
    "retinal-vessels": "vessels, arteries and veins with their morphometry, in fundus photographs",
    "coronary-vessels": "coronary arteries with their morphometry, in X-ray angiograms",
    "optic-disc": "optic disc and cup, in fundus photographs",
    "oct-fluid": "retinal fluid, in optical coherence tomography (OCT) scans",
    "fundus": "disc, cup, fovea, arteries and veins in one run, with the variables that need them all",
    "objects": "your own compact structures: area, perimeter, diameters (train a model first)",
    "vessels": "your own tubular structures: length, width, branching (train a model first)",
}

COMMAND_EXAMPLES = {
    "segment": (
        "fetal-head scans/ --pixel-size 0.15 --output results",
        "fundus photographs/ --output results",
        "objects images/ --model my-model --output results",
    ),
    "evaluate": ("fetal-head HC18/ --output scores", "optic-disc my-data/ --model my-model --output scores"),
    "train": ("optic-disc my-data/ --from shipped --output my-model", "objects my-data/ --output my-model"),
    "export": ("fetal-head --output exports",),
    "package": ("fetal-head --output bundles",),
}
"""Example arguments of the commands that take a task."""
