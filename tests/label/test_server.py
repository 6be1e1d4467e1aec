"""All that a client does, through the HTTP API of a real server. No image is square."""

import csv
import gzip
import io
import json
import shutil
import subprocess

import nibabel
import numpy as np
import pytest
import skimage.data
from PIL import ExifTags, Image
from pydicom import Dataset, uid

from delineo import Segmenter
from delineo.cli import main
from delineo.datasets.phantoms import head_phantom
from delineo.geometry.polygons import compute_dice
from delineo.io.masks import encode_png
from delineo.io.tables.writer import format_cell
from delineo.models.store import load_model
from delineo.tasks import SHIPPED_TASKS, load_pipeline

pytestmark = pytest.mark.slow

CLASS_LABELS = [f"{task}-{name}" for task in SHIPPED_TASKS for name in load_pipeline(task).class_names[1:]]
HEAD = head_phantom(1)
PATIENT = "Quixote^Dulcinea"
HEADS = ("plain", "ultrasound", "turned", "volume")
"""The same scan in four files, of which the last two store it in another order."""
SEGMENTS = [{"name": task, "idx": index} for index, task in enumerate(SHIPPED_TASKS, 1)]
"""What 3D Slicer sends with a label."""
TINY = {"max_epochs": 1, "settings": {"samples": 4, "batch_size": 2, "gvf_steps": 5}}


@pytest.fixture(scope="module")
def studies(tmp_path_factory):
    directory = tmp_path_factory.mktemp("label") / """Ann's "scans" $(error make) `false` $HOME"""
    directory.mkdir()
    pixels = HEAD.frame.pixels
    Image.fromarray(pixels).save(directory / "plain.png")
    (directory / "pixel_sizes.csv").write_text("listed.png,0.2\n")
    Image.fromarray(pixels).save(directory / "listed.png")

    dicom = Dataset()
    dicom.SOPClassUID, dicom.Modality = uid.SecondaryCaptureImageStorage, "US"
    dicom.set_pixel_data(pixels, "MONOCHROME2", 8)
    dicom.PatientName, dicom.PixelSpacing = PATIENT, [0.15, 0.15]
    dicom.save_as(directory / "ultrasound.DCM", enforce_file_format=True)

    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    Image.fromarray(np.rot90(pixels)).save(directory / "turned.png", exif=exif)

    volume = nibabel.Nifti1Image(pixels[::-1, ::-1].T[..., None], np.diag([0.15, 0.15, 1, 1]))
    volume.set_sform(volume.affine, code="scanner")
    volume.header["descrip"] = PATIENT
    nibabel.save(volume, directory / "volume.nii.gz")

    Image.fromarray(np.hstack([pixels, head_phantom(2).frame.pixels])).save(directory / "twins.png")
    Image.fromarray(skimage.data.retina()[100:1300:3, ::3]).save(directory / "retina.png")
    (directory / "broken.png").write_bytes(b"not an image")
    return directory


def decode_png(response):
    assert response.status == 200, response.body
    return np.asarray(Image.open(io.BytesIO(response.body))) > 0


def decode_nrrd(response):
    """The header's fields, and the voxels as (k, j, i)."""
    assert response.status == 200, response.body
    text, _, data = response.body.partition(b"\n\n")
    header = dict(line.split(": ", 1) for line in text.decode().splitlines() if ": " in line and line[0] != "#")
    return header, np.frombuffer(gzip.decompress(data), np.uint8).reshape([*map(int, header["sizes"].split())][::-1])


def encode_nrrd(plane, directions="(1,0,0) (0,1,0) (0,0,1)", origin="(0,0,0)"):
    """A label map as 3D Slicer saves it, from (j, i)."""
    header = (
        f"NRRD0004\ntype: short\ndimension: 3\nspace: left-posterior-superior\n"
        f"sizes: {plane.shape[1]} {plane.shape[0]} 1\nspace directions: {directions}\nkinds: domain domain domain\n"
        f"endian: little\nencoding: gzip\nspace origin: {origin}\n\n"
    )
    return header.encode() + gzip.compress(plane.astype("<i2").tobytes())


def get_stored_label(server, image, task):
    return decode_png(server.send_request("GET", "/datastore/label", label=image, tag=task))


@pytest.fixture
def unlabelled_server(server):
    """The server, with no labels."""
    for label in server.studies.glob("labels/*/*.png"):
        server.send_request("DELETE", "/datastore/label", id=label.stem, tag=label.parent.name).decode_json()
    return server


def test_every_shipped_task_is_served(server):
    info = server.send_request("GET", "/info/").decode_json()
    assert list(info["trainers"]) == list(info["strategies"]) == list(SHIPPED_TASKS)
    assert info["labels"] == [*SHIPPED_TASKS, *CLASS_LABELS]
    assert set(info["models"]) == {
        *SHIPPED_TASKS,
        *CLASS_LABELS,
        "fetal-head-clicks",
        "optic-disc-clicks",
        "oct-fluid-clicks",
    }
    for task in SHIPPED_TASKS:
        assert server.request_inference("retina", task).decode_json()["model_sha256"] == load_model(task).digest


@pytest.mark.parametrize(("task", "file"), [("fetal-head", "ultrasound.DCM"), ("retinal-vessels", "retina.png")])
def test_mask_and_measurements_equal_the_commands(server, tmp_path, task, file):
    assert main(["segment", task, str(server.studies / file), "--output", str(tmp_path)]) == 0
    [row] = csv.DictReader((tmp_path / "results.csv").read_text().splitlines())
    mask, image = np.asarray(Image.open(tmp_path / row["mask"])) > 0, file.partition(".")[0]
    response = server.request_inference(image, task).decode_json()
    values = {"status": response["status"], "message": response["message"], **response["measurements"]}
    assert {name: format_cell(value) for name, value in values.items()} == {name: row[name] for name in values}
    assert mask.any()
    assert np.array_equal(decode_png(server.request_inference(image, task, "image")), mask)


@pytest.mark.parametrize(
    ("image", "convert_to_stored", "directions"),
    [
        ("plain", lambda mask: mask, [1, 1]),
        ("ultrasound", lambda mask: mask, [0.15, 0.15]),
        ("turned", np.rot90, [1, 1]),
        ("volume", lambda mask: mask[::-1, ::-1], [-0.15, -0.15]),
    ],
)
def test_nrrd_has_the_files_geometry_and_is_stored_upright(unlabelled_server, image, convert_to_stored, directions):
    server = unlabelled_server
    mask = decode_png(server.request_inference(image, output="image"))
    assert compute_dice(mask, HEAD.mask) > 0.9
    response = server.request_inference(image, output="image", result_extension=".nrrd", result_dtype="uint8")
    header, voxels = decode_nrrd(response)
    assert np.array_equal(voxels, convert_to_stored(mask)[None])
    axes = [[float(value) for value in axis.strip("()").split(",")] for axis in header["space directions"].split()]
    assert np.allclose(axes, np.diag([*directions, 1]))
    nifti = server.request_inference(image, output="image", result_extension=".nii.gz")
    for name, label in [("label.nrrd", response), ("label.nii.gz", nifti)]:
        server.submit_label(image, name, label.body, label_info=SEGMENTS).decode_json()
        assert np.array_equal(get_stored_label(server, image, "fetal-head"), mask)


@pytest.mark.skipif("optic-disc-cup" not in CLASS_LABELS, reason="the shipped model has no cup")
def test_further_class_is_served_stored_and_learned(unlabelled_server):
    server = unlabelled_server
    expected = Segmenter("optic-disc")(server.studies / "retina.png")
    response = server.request_inference("retina", "optic-disc-cup", "image")
    assert expected.masks["cup"].any()
    assert np.array_equal(decode_png(response), expected.masks["cup"])
    assert "cup" in server.request_inference("retina", "optic-disc").decode_json()["class_contours"]
    segments = [{"name": "optic-disc", "idx": 1}, {"name": "optic-disc-cup", "idx": 2}]
    server.submit_label("retina", "a.nrrd", encode_nrrd(2 * expected.masks["cup"]), label_info=segments).decode_json()
    assert np.array_equal(get_stored_label(server, "retina", "optic-disc-cup"), expected.masks["cup"])
    server.submit_label("retina", "a.png", encode_png(expected.mask), tag="optic-disc").decode_json()
    server.submit_label("plain", "a.png", encode_png(HEAD.mask), tag="optic-disc").decode_json()
    server.submit_label("plain", "a.png", encode_png(HEAD.mask), tag="optic-disc-cup").decode_json()
    try:
        statistics = server.post_json("/train/optic-disc", TINY, run_sync=True).decode_json()
    finally:
        shutil.rmtree(server.studies / "runs/optic-disc", ignore_errors=True)
    assert "cup_dsc" in json.dumps(statistics)


def test_a_pixel_size_is_read_listed_or_given_and_never_guessed(server):
    def get_pixel_size(image, **params):
        head = server.request_inference(image, **params).decode_json()["measurements"]
        return head["head_circumference_mm"] and round(head["head_circumference_mm"] / head["head_circumference_px"], 6)

    assert get_pixel_size("plain", pixel_size="") is None
    assert get_pixel_size("plain", pixel_size=0.1) == 0.1
    assert get_pixel_size("listed") == 0.2
    assert get_pixel_size("ultrasound") == 0.15
    assert get_pixel_size("ultrasound", pixel_size="0.12") == 0.12


def test_an_uploaded_file_is_outlined_like_a_stored_one(server):
    upload = [("file", "scan.dcm", (server.studies / "ultrasound.DCM").read_bytes())]
    response = server.send_form("POST", "/infer/fetal-head", files=upload, output="json")
    assert response.decode_json() == server.request_inference("ultrasound").decode_json()


@pytest.mark.parametrize("side", [0, 1])
def test_clicks_in_any_order_choose_the_head(server, side):
    head = head_phantom(1 + side)
    outline = head.outlines[0] + (800 * side, 0)
    clicks = np.random.default_rng(0).permutation(outline[:: len(outline) // 8].round())
    mask = decode_png(
        server.request_inference("twins", "fetal-head-clicks", "image", foreground=clicks.tolist(), background=[])
    )
    halves = np.hsplit(mask, 2)
    assert compute_dice(halves[side], head.mask) > 0.9
    assert not halves[1 - side].any()


def test_slicers_clicks_are_voxel_indices(server):
    clicks = HEAD.outlines[0][:: len(HEAD.outlines[0]) // 6].round().tolist()
    expected = server.request_inference("plain", foreground=clicks).decode_json()["contours"]
    assert expected != server.request_inference("plain").decode_json()["contours"]
    assert (
        server.request_inference("plain", foreground=[[x, y, 0] for x, y in clicks]).decode_json()["contours"]
        == expected
    )
    assert (
        server.request_inference("turned", foreground=[[y, 799 - x, 0] for x, y in clicks]).decode_json()["contours"]
        == expected
    )


def test_a_polygon_in_order_is_used_as_it_is(server):
    polygon = HEAD.outlines[0][::10]
    expected = Segmenter("fetal-head")(HEAD.frame.pixels, polygon=polygon).contours
    assert np.allclose(server.request_inference("plain", polygon=polygon.tolist()).decode_json()["contours"], expected)


def test_two_clicks_give_review_status(server):
    response = server.request_inference("plain", foreground=[[300, 200, 0], [400, 300, 0]]).decode_json()
    assert response["status"] == "review"
    assert "three or more" in response["message"]


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"image": "missing"}, "There is no image 'missing'"),
        ({"image": "broken"}, "not a PNG"),
        ({"model": "fetal-haed"}, "Did you mean 'fetal-head'"),
        ({"pixel_size": 0}, "positive number"),
        ({"pixel_size": "wide"}, "positive pixel size"),
        ({"result_extension": ".jpg"}, "result_extension"),
        ({"foreground": [[1, "a"]]}, "foreground"),
        ({"foreground": [[1, 2], [3, 4, 0]]}, "every click"),
        ({"background": [[1, 2]]}, "background clicks"),
        ({"foreground": [[5000, 0], [5100, 0], [5000, 99]]}, "outside the image"),
        ({"model": "retinal-vessels", "foreground": [[0, 0], [90, 0], [0, 90]]}, "has none"),
    ],
)
def test_invalid_request_returns_its_cause(server, params, message):
    assert message in server.request_inference(**{"image": "plain"} | params).decode_json(400)["detail"]


def test_label_is_stored_for_its_own_task(unlabelled_server):
    server = unlabelled_server
    server.submit_label("plain", "drawn.png", encode_png(HEAD.mask), tag="fetal-head").decode_json()
    flipped = encode_nrrd(4 * HEAD.mask[::-1], "(1,0,0) (0,-1,0) (0,0,1)", "(0,539,0)")
    server.submit_label("listed", "drawn.nrrd", flipped, label_info=SEGMENTS).decode_json()
    server.submit_label("plain", "dry.png", encode_png(np.zeros_like(HEAD.mask)), model="oct-fluid").decode_json()
    stored_paths = {label.relative_to(server.studies).as_posix() for label in server.studies.glob("labels/*/*")}
    assert stored_paths == {"labels/fetal-head/plain.png", "labels/optic-disc/listed.png", "labels/oct-fluid/plain.png"}
    assert np.array_equal(get_stored_label(server, "plain", "fetal-head"), HEAD.mask)
    assert np.array_equal(get_stored_label(server, "listed", "final"), HEAD.mask)
    assert "fetal-head has 1" in server.post_json("/train/fetal-head", run_sync=True).decode_json(400)["detail"]


@pytest.mark.parametrize(
    ("name", "content", "params", "message"),
    [
        ("a.png", encode_png(HEAD.mask), {}, "unclear which"),
        ("a.png", encode_png(HEAD.mask), {"tag": "fetal"}, "Unknown tag"),
        ("a.png", encode_png(HEAD.mask.T), {"tag": "fetal-head"}, "800×540 but its label is 540×800"),
        ("a.nrrd", encode_nrrd(HEAD.mask.T), {"tag": "fetal-head"}, "does not lie on the image"),
        ("a.nrrd", b"NRRD0004\n", {"tag": "fetal-head"}, "damaged"),
        ("a.nrrd", encode_nrrd(HEAD.mask + 1), {"label_info": SEGMENTS}, "(fetal-head, retinal-vessels)"),
        ("a.nrrd", encode_nrrd(2 * HEAD.mask), {"tag": "fetal-head", "label_info": SEGMENTS}, "'retinal-vessels'"),
    ],
    ids=["no task", "unknown tag", "transposed PNG", "transposed NRRD", "damaged", "two segments", "another task"],
)
def test_a_bad_label_is_refused(unlabelled_server, name, content, params, message):
    assert message in unlabelled_server.submit_label("plain", name, content, **params).decode_json(400)["detail"]
    assert not list(unlabelled_server.studies.glob("labels/*/*"))


def test_added_image_does_not_overwrite(server):
    upload = [("file", "scan.png", encode_png(HEAD.frame.pixels))]
    assert (
        "already exists"
        in server.send_form("PUT", "/datastore/image", files=upload, image="plain").decode_json(400)["detail"]
    )
    assert (
        "plain file name"
        in server.send_form("PUT", "/datastore/image", files=upload, image="a/b").decode_json(400)["detail"]
    )
    assert server.send_form("PUT", "/datastore/image", files=upload).decode_json() == {"image": "scan"}
    assert server.request_inference("scan").decode_json() == server.request_inference("plain").decode_json()
    server.send_request("DELETE", "/datastore/image", id="scan").decode_json()


def test_strategy_selects_unlabelled_image_with_highest_doubt(unlabelled_server):
    server, segmenter = unlabelled_server, Segmenter("fetal-head")
    doubts = {name: segmenter(server.studies / f"{name}.png").doubt for name in ("plain", "retina", "twins")}
    highest, second, _ = sorted(doubts, key=doubts.get, reverse=True)
    others = {"skip": ["listed", *HEADS[1:]]}
    first = server.post_json("/activelearning/fetal-head", others).decode_json()
    assert (first["id"], first["doubt"]) == (highest, pytest.approx(doubts[highest]))
    assert first["newly_scored"] == 4  # The broken file too.
    empty = encode_png(np.zeros(Image.open(first["path"]).size[::-1], bool))
    server.submit_label(highest, "a.png", empty, tag="optic-disc").decode_json()
    assert server.post_json("/activelearning/fetal-head", others).decode_json()["id"] == highest
    server.submit_label(highest, "a.png", empty, tag="fetal-head").decode_json()
    following = server.post_json("/activelearning/fetal-head", others).decode_json()
    assert (following["id"], following["newly_scored"]) == (second, 0)


def test_web_origins_are_refused_and_headers_are_not_served(server):
    assert "Uvicorn running on http://127.0.0.1:" in server.log.read_text()
    assert server.send_request("GET", "/info/", headers={"Origin": "https://page.invalid"}).status == 403
    assert server.send_request("GET", "/info/", headers={"Host": "page.invalid"}).status == 403
    assert server.send_request("GET", "/docs").status == 404
    assert server.send_request("GET", "/datastore/image", image="ultrasound").status == 403
    responses = [server.send_request("GET", "/datastore/", output="all")]
    for image in ("ultrasound", "volume"):
        responses += [
            server.request_inference(image, output="all", result_extension=suffix) for suffix in (".nrrd", ".nii")
        ]
    assert {response.status for response in responses} == {200}
    assert b"Quixote" not in b"".join(response.body for response in responses) + server.log.read_bytes()


def test_make_names_what_is_missing(server):
    process = subprocess.run(["make", "label"], cwd=server.root, capture_output=True, text=True)
    assert process.returncode
    assert "make label STUDIES=DIR" in process.stderr


def test_labels_fine_tune_their_model_which_persists_after_restart(unlabelled_server):
    server, runs = unlabelled_server, unlabelled_server.studies / "runs" / "fetal-head"
    shipped = {task: load_model(task).digest for task in ("fetal-head", "retinal-vessels")}
    before = server.request_inference("plain").decode_json()
    server.submit_label("plain", "a.png", encode_png(HEAD.mask), tag="fetal-head").decode_json()
    server.submit_label("ultrasound", "a.nrrd", encode_nrrd(HEAD.mask), label_info=SEGMENTS).decode_json()
    server.submit_label("listed", "a.png", encode_png(HEAD.mask), tag="optic-disc").decode_json()
    (runs / "0001").mkdir(parents=True)
    (runs / "0001" / "notes.txt").write_text("an earlier run")

    server.post_json("/train/fetal-head", TINY).decode_json()
    server.wait_until(
        lambda: server.send_request("GET", "/train/").decode_json()["status"] not in ("SUBMITTED", "RUNNING")
    )
    training = server.send_request("GET", "/train/").decode_json()
    assert training["status"] == "DONE", training["details"]
    assert "Training fetal-head on 2 images" in server.log.read_text()
    assert [path.name for path in (runs / "0001").iterdir()] == ["notes.txt"]

    after = server.request_inference("plain").decode_json()
    assert after["model_sha256"] == load_model("fetal-head", runs / "0002").digest != before["model_sha256"]
    assert after["contours"] != before["contours"]
    assert compute_dice(decode_png(server.request_inference("plain", output="image")), HEAD.mask) > 0.9
    assert (
        server.request_inference("retina", "retinal-vessels").decode_json()["model_sha256"]
        == shipped["retinal-vessels"]
    )
    assert {task: load_model(task).digest for task in shipped} == shipped
    assert (
        server.post_json("/activelearning/fetal-head", {"skip": ["listed", *HEADS]}).decode_json()["newly_scored"] == 3
    )

    server.stop_process()
    assert not list(server.temporary_directory.glob("delineo-label-*"))
    server.start_process("--task fetal-head --downloads")
    assert server.request_inference("plain").decode_json() == after
    assert (
        server.send_request("GET", "/datastore/image", image="plain").body
        == (server.studies / "plain.png").read_bytes()
    )
    server.submit_label(
        "turned", "a.png", encode_png(HEAD.mask)
    ).decode_json()  # With one task, a label need not name it.
    assert np.array_equal(get_stored_label(server, "turned", "fetal-head"), HEAD.mask)
