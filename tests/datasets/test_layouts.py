import shutil

import numpy as np
import pytest
from PIL import Image

from delineo.core.errors import InputError
from delineo.datasets.catalogue import find_cases
from delineo.datasets.splits import split_cases
from delineo.geometry.ellipse import Ellipse, fit_moment_ellipse


def write_image(path, shape=(40, 60)):
    path.parent.mkdir(parents=True, exist_ok=True)
    pixels = np.zeros(shape, np.uint8)
    pixels[10:30, 20:40] = 255
    Image.fromarray(pixels).save(path)


def read_splits(directory, name):
    cases, errors = find_cases(directory, [name])
    assert not errors
    assert all(case.load().mask.any() for case in cases)
    return {case.name: case.part for case in cases}


def test_hc18_is_split_by_patient(tmp_path):
    names = {"011_HC.png": "test", "011_2HC.png": "test", "012_HC.png": "validation", "103_HC.png": "training"}
    for name in names:
        write_image(tmp_path / "training_set" / name)
        write_image(tmp_path / "training_set" / name.replace(".png", "_Annotation.png"))
    rows = ["filename,pixel size(mm),head circumference (mm)", *(f"{name},0.25,61.5" for name in names)]
    (tmp_path / "training_set_pixel_size_and_HC.csv").write_text("\r\n".join(rows))
    assert read_splits(tmp_path, "HC18") == names
    first, second, *_ = find_cases(tmp_path, ["HC18"])[0]
    assert first.patient == second.patient
    assert (first.load().frame.pixel_size.x, first.load().circumference_mm) == (0.25, 61.5)


def test_drive_and_chase_are_found_side_by_side(tmp_path):
    for half, number in (("test", "01"), ("training", "21"), ("training", "40")):
        for name in (
            f"images/{number}_{half}.tif",
            f"1st_manual/{number}_manual1.gif",
            f"mask/{number}_{half}_mask.gif",
        ):
            write_image(tmp_path / "DRIVE" / half / name)
    for name in ("Image_01L", "Image_11R"):
        for suffix in (".jpg", "_1stHO.png", "_2ndHO.png"):
            write_image(tmp_path / "CHASE_DB1" / f"{name}{suffix}")
    assert read_splits(tmp_path, "DRIVE") == {
        "01_test.tif": "test",
        "21_training.tif": "training",
        "40_training.tif": "validation",
    }
    assert read_splits(tmp_path, "CHASE_DB1") == {"Image_01L.jpg": "training", "Image_11R.jpg": "test"}


def test_drions_reference_is_the_experts_mean_counted_from_zero(tmp_path):
    write_image(tmp_path / "images" / "image_061.jpg")
    (tmp_path / "experts_anotation").mkdir()
    for expert, radius in ((1, 10), (2, 14)):
        points = "".join(f"{x} , {y}\r\n" for x, y in Ellipse(31, 21, radius, radius, 0).sample_points(36))
        (tmp_path / "experts_anotation" / f"anotExpert{expert}_061.txt").write_text(points)
    (case,), _ = find_cases(tmp_path, ["DRIONS-DB"])
    disc = fit_moment_ellipse(case.load().mask)
    assert (case.part, disc.x, disc.y, disc.a) == pytest.approx(("test", 30, 20, 12), abs=0.25)


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("HRF", {"05_g.jpg": "test", "01_dr.jpg": "training"}),
        ("ICA", {"nj_21_2_LCA.jpg": "test", "nj_12_1_LCA.jpg": "validation", "nj_13_1_LCA.jpg": "training"}),
        ("IDRiD", {"IDRiD_15.jpg": "test", "IDRiD_03.jpg": "training"}),
        ("PALM", {"N0020.jpg": "test", "P0021.jpg": "validation"}),
        ("OCT-fluid", {"visit05_00.jpg": "test", "visit03_01.jpg": "training"}),
    ],
)
def test_paired_sets_have_their_test_splits(tmp_path, name, expected):
    for image in expected:
        write_image(tmp_path / name / "images" / image)
        write_image(tmp_path / name / "labels" / image.replace("jpg", "png"))
    assert read_splits(tmp_path, name) == read_splits(tmp_path / name, name) == expected


def test_every_unpaired_file_is_named(tmp_path):
    for name in (
        "images/a.png",
        "labels/A.tif",
        "images/b.png",
        "labels/c.png",
        "images/d.png",
        "images/d.jpg",
        "labels/d.png",
    ):
        write_image(tmp_path / name)
    write_image(tmp_path / "images/e.png")
    (tmp_path / "labels/e.csv").write_text("x,y\n5,5\n25,5\n25,15\n5,15\n")
    cases, errors = find_cases(tmp_path, [])
    assert [(case.name, int(case.load().mask.sum())) for case in cases] == [("a.png", 400), ("e.png", 200)]
    assert [line.split(":")[0] for line in errors] == [
        "images/b.png",
        "labels/c.png",
        "images/d.jpg, images/d.png, labels/d.png",
    ]


@pytest.mark.parametrize("seed", range(5))
def test_no_patient_is_in_both_splits(own_data, seed):
    cases = split_cases(find_cases(own_data, [], patient_pattern=r"patient(\d+)_")[0], fraction=0.2, seed=seed)
    training, validation = (
        {case.patient for case in cases if case.part == part} for part in ("training", "validation")
    )
    assert (len(training), len(validation), training & validation) == (8, 2, set())


def test_a_directory_of_something_else_is_refused(own_data, tmp_path):
    shutil.copytree(own_data / "images", tmp_path / "images")
    with pytest.raises(InputError, match="neither images/ and labels/, nor HC18"):
        find_cases(tmp_path, ["HC18"])


def test_each_page_of_a_stack_is_a_case_of_one_patient(tmp_path):
    pages = [Image.fromarray((np.arange(40 * 60).reshape(40, 60) < 100 * n) * np.uint8(255)) for n in (1, 2, 3)]
    for name, count in (("images/a", 3), ("labels/a", 3), ("images/b", 3), ("labels/b", 2)):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        pages[0].save(tmp_path / f"{name}.tif", append_images=pages[1:count])
    cases, errors = find_cases(tmp_path, [])
    assert [(case.patient, case.load().mask.sum()) for case in cases] == [("a", 100), ("a", 200), ("a", 300)]
    assert errors == ["images/b.tif: it has 3 frames, so its label must be an image with as many"]


def write_presplit(directory, name, indices, **row):
    for subdirectory, pixels in (("images", np.full(indices.shape, 90)), ("labels", indices)):
        (directory / subdirectory).mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels.astype(np.uint8)).save(directory / subdirectory / name)
    (directory / "labels.csv").write_text(f"image,{','.join(row)}\n{name},{','.join(map(str, row.values()))}\n")


def test_presplit_sets_state_which_classes_are_unknown(tmp_path):
    distance = np.hypot(*(np.indices((100, 100)) - 50))
    indices = (distance < 30).astype(int) + (distance < 10)
    write_presplit(tmp_path / "G1020/training", "image_3.png", indices, has_cup_label=1)
    write_presplit(tmp_path / "G1020/test", "image_11.png", indices.clip(0, 1), has_cup_label=0)
    write_presplit(tmp_path / "Kermany/training", "DME-3-1.png", indices * 0, diagnosis="DME")
    write_presplit(tmp_path / "Kermany/test", "NORMAL-1-1.png", indices * 0, diagnosis="NORMAL")
    write_presplit(tmp_path / "FETAL_PLANES/test", "Patient1.png", indices.clip(0, 1), plane="head")
    cases = find_cases(tmp_path, ["G1020", "Kermany", "FETAL_PLANES"])[0]
    assert [case.part for case in cases] == ["training", "test", "training", "test", "test"]
    with_cup, without_cup, diseased, healthy, head = (case.load() for case in cases)
    np.testing.assert_array_equal(with_cup.class_masks["cup"], distance < 10)
    np.testing.assert_array_equal(with_cup.mask, distance < 30)
    assert without_cup.class_masks == {}
    assert (diseased.has_background_label, healthy.has_background_label) == (False, True)
    assert fit_moment_ellipse(head.mask).a == pytest.approx(30 * 1.023, abs=0.2)


def test_a_class_directory_may_leave_images_unlabelled(tmp_path):
    for name in ("images/a_frame0000", "images/a_frame0001", "labels/a_frame0000", "labels/a_frame0001"):
        write_image(tmp_path / f"{name}.png")
    write_image(tmp_path / "class_labels/cup/a_frame0001.png")
    cases, errors = find_cases(tmp_path, [])
    assert not errors
    assert [(case.patient, list(case.load().class_masks)) for case in cases] == [("a", []), ("a", ["cup"])]
