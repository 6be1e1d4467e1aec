import os
from pathlib import Path

import pytest
from hypothesis import settings
from PIL import Image

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def root():
    return Path(__file__).parents[1]


@pytest.fixture(scope="session")
def own_data(tmp_path_factory):
    """Twenty phantoms of ten patients as a user's `images/` and `labels/`, with pixel sizes."""
    from delineo.datasets.phantoms import head_phantom

    directory = tmp_path_factory.mktemp("own")
    (directory / "images").mkdir()
    (directory / "labels").mkdir()
    sizes = ["filename,pixel size (mm)"]
    for seed in range(20):
        phantom, name = head_phantom(seed), f"patient{seed // 2}_{seed % 2}.png"
        Image.fromarray(phantom.frame.pixels).save(directory / "images" / name, compress_level=1)
        Image.fromarray(phantom.mask).save(directory / "labels" / name)
        sizes.append(f"{name},{phantom.frame.pixel_size.x}")
    (directory / "pixel_sizes.csv").write_text("\n".join(sizes))
    return directory


@pytest.fixture(scope="session")
def tiny():
    """Settings for a fetal-head network that trains in a moment."""
    recipe = {"network": {"widths": [16, 16]}, "preprocessing": {"grid": [32, 32], "close_grid": 32}, "min_area": 8}
    return {"recipe": recipe, "patch": [32, 32], "epochs": 3, "batch_size": 4, "gvf_steps": 5, "validation_interval": 1}
