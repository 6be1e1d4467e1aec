import random

import pytest

from delineo.core.errors import InputError
from delineo.io.discovery import find_images
from delineo.io.images import count_frames


def create_files(root, names, content=b""):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(content)


def test_an_unsorted_export(tmp_path):
    non_images = [".DS_Store", "._a.png", "Thumbs.db", "a_Annotation.png", "notes.txt", "sub/sizes.csv"]
    create_files(tmp_path, [*non_images, "a.PNG", "sub/v.nii.gz", "sub/b_Annotation.png", "out/masks/a.png"])
    create_files(tmp_path, ["1.2.840.1", "1.2.840.2", "DICOMDIR"], bytes(128) + b"DICM")
    (tmp_path / "sub/loop").symlink_to(tmp_path)
    discovery = find_images([tmp_path, tmp_path / "a.PNG"], exclude=tmp_path / "out")
    assert [image.name for image in discovery.images] == [
        "1.2.840.1",
        "1.2.840.2",
        "a.PNG",
        "sub/b_Annotation.png",
        "sub/v.nii.gz",
    ]
    assert sorted(discovery.skipped) == sorted([*non_images, "DICOMDIR"])
    assert [image.name for image in find_images([tmp_path / "notes.txt"]).images] == ["notes.txt"]


def test_equal_names_in_different_inputs(tmp_path):
    create_files(tmp_path, ["p/a.png", "p/a.jpg", "q/a.png"])
    discovery = find_images([tmp_path / "p", tmp_path / "q"])
    assert [image.name for image in discovery.images] == ["p/a.jpg", "p/a.png", "q/a.png"]


@pytest.mark.parametrize("seed", range(10))
def test_names_never_collide(tmp_path, seed):
    choose = random.Random(seed).choice
    parts = (["p/", "q/", "p/q/", "q/q/"], ["a", "b", "a.png"], [".png", ".PNG", ".jpg"])
    create_files(tmp_path, ["p/z.png", "q/z.png", *("".join(map(choose, parts)) for _ in range(30))])
    images = find_images([tmp_path / "p", tmp_path / "q"]).images
    count = sum(path.is_file() for path in tmp_path.rglob("*"))
    assert len({image.name for image in images}) == count


def test_missing_input(tmp_path):
    with pytest.raises(InputError, match="no file or directory"):
        find_images([tmp_path / "typo"])


@pytest.mark.parametrize("name", ["scan.vol", "scan.E2E", "scan.fda", "loop.avi", "stack.nrrd"])
def test_unsupported_image_formats_fail_with_an_export_hint(tmp_path, name):
    create_files(tmp_path, [name], b"HSF-OCT-103")
    (image,) = find_images([tmp_path]).images
    with pytest.raises(InputError, match="Export it as DICOM or TIFF"):
        count_frames(image.path)
