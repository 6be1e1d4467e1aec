import shutil

import pytest
from PIL import Image

from delineo.datasets.phantoms import head_phantom
from delineo.runs.directory import OutputDirectory
from delineo.runs.folder import segment_folder


@pytest.fixture(scope="session")
def segmented_phantoms(tmp_path_factory):
    """Results for two phantoms, a stack of two more, a blank image and an unreadable file, at 0.15 mm per pixel."""
    root = tmp_path_factory.mktemp("review")
    (root / "scans/site").mkdir(parents=True)
    images = [Image.fromarray(head_phantom(seed).frame.pixels) for seed in range(4)]
    images[0].save(root / "scans/a.png")
    images[1].save(root / "scans/site/b.png")
    images[2].save(root / "scans/stack.tif", save_all=True, append_images=images[3:])
    Image.new("L", (200, 150), 40).save(root / "scans/blank.png")
    (root / "scans/broken.png").write_bytes(b"not an image")
    segment_folder("fetal-head", root / "scans", root / "results", pixel_size=0.15)
    return root


@pytest.fixture
def directory(segmented_phantoms, tmp_path):
    shutil.copytree(segmented_phantoms / "results", tmp_path / "results")
    with OutputDirectory(tmp_path / "results") as opened:
        yield opened
