"""The review page in Chromium, served by `delineo review` in a subprocess."""

import csv
import json
import re
import shutil
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect
from skimage.data import retina

from delineo.core.annotation import Annotation
from delineo.datasets.phantoms import head_phantom
from delineo.runs.directory import OutputDirectory
from delineo.runs.folder import segment_folder

pytestmark = pytest.mark.slow
expect.set_options(timeout=30_000)
PIXEL_SIZE_MM = 0.15


class ReviewServer:
    def __init__(self, results):
        self.results, self.model, self.process = results, None, None

    def start_process(self, port=0):
        command = [sys.executable, "-m", "delineo", "review", self.results, "--no-browser", "--reviewer", "R1"]
        command += ["--model", self.model] if self.model else []
        self.process = subprocess.Popen([*command, "--port", str(port)], stdout=subprocess.PIPE, text=True)
        self.url, self.port = re.search(r"(http://127\.0\.0\.1:(\d+)/\S+)", self.process.stdout.readline()).groups()
        return self.url

    def kill_process(self):
        if self.process:
            self.process.kill()
            self.process.communicate()
            self.process = None

    def read_rows(self):
        return {row["image"]: row for row in csv.DictReader((self.results / "results.csv").read_text().splitlines())}

    def get_row(self, stem):
        with OutputDirectory(self.results, model=self.model) as directory:
            return directory.get_row(stem)

    def load_annotation(self, stem):
        with OutputDirectory(self.results, model=self.model) as directory:
            return directory.load_annotation(stem)


@pytest.fixture
def serve_images(tmp_path, root):
    """Segments arrays by file name, and starts a server on the results.

    An `annotation` is stored as the correction of each image, under a copy of the model that declares `classes`.
    """
    server = ReviewServer(tmp_path / "results")

    def segment_and_serve(task, images, classes=None, annotation=None, **options):
        (tmp_path / "scans").mkdir()
        for name, pixels in images.items():
            Image.fromarray(pixels).save(tmp_path / "scans" / name, compress_level=1)
        segment_folder(task, tmp_path / "scans", server.results, **options)
        if annotation:
            server.model = shutil.copytree(root / "models" / task, tmp_path / "model")
            recipe = server.model / "recipe.json"
            recipe.write_text(json.dumps(json.loads(recipe.read_text()) | {"classes": classes}))
            with OutputDirectory(server.results, model=server.model) as directory:
                for frame in directory.list_frames():
                    directory.save_decision(frame.stem, "corrected", revision=frame.revision, annotation=annotation)
        server.start_process()
        return server

    yield segment_and_serve
    server.kill_process()


@pytest.fixture
def head_server(serve_images):
    images = {f"{name}.png": head_phantom(seed).frame.pixels for seed, name in enumerate(["a", "b & c", "d"])}
    return serve_images("fetal-head", images, pixel_size=PIXEL_SIZE_MM)


def open_image(page, name):
    page.locator("#list li", has_text=name).click()
    expect(page.locator("#name")).to_have_text(name)
    expect(page.locator("#accept")).to_be_enabled()


def map_to_page(page, shape, point):
    """The page coordinates of an image point (x, y), while the whole image of `shape` is shown."""
    box, size = page.locator("#overlay").bounding_box(), np.array(shape[::-1])
    stage = np.array([box["width"], box["height"]])
    return ((np.add(point, 0.5) - size / 2) * 0.98 * min(stage / size) + stage / 2 + (box["x"], box["y"])).tolist()


def drag_pointer(page, shape, *points):
    page.mouse.move(*map_to_page(page, shape, points[0]))
    page.mouse.down()
    for point in points[1:]:
        page.mouse.move(*map_to_page(page, shape, point), steps=2)
    page.mouse.up()


def extend_long_axis(page, row, pixels):
    """Drag the handle at one end of the long axis outward, and return the expected long diameter in mm."""
    direction = np.array([np.cos(float(row["angle_rad"])), np.sin(float(row["angle_rad"]))])
    handle = np.array([row["center_x_px"], row["center_y_px"]], float) + float(row["semi_axis_a_px"]) * direction
    drag_pointer(page, (540, 800), handle, handle + pixels * direction)
    return float(row["ofd_mm"]) + pixels * PIXEL_SIZE_MM


def wait_until_saved(page):
    expect(page.locator("#save-state")).to_have_text("All saved")


def test_decisions_and_unsaved_edits_survive_a_reload_and_a_killed_server(page, head_server):
    automatic = head_server.read_rows()
    page.on("dialog", lambda dialog: dialog.accept())
    page.goto(head_server.url)
    for name, key in (("d.png", "r"), ("b & c.png", "a")):
        open_image(page, name)
        page.keyboard.press(key)
    wait_until_saved(page)

    open_image(page, "a.png")
    extend_long_axis(page, automatic["a.png"], 60)
    page.keyboard.press("Control+z")
    expect(page.locator("#accept")).to_contain_text("Accept")
    expected_ofd = extend_long_axis(page, automatic["a.png"], 20)
    page.reload()
    live_value = page.locator("tr", has_text="ofd (mm)").locator(".changed")
    assert float(live_value.inner_text()) == pytest.approx(expected_ofd, abs=0.2)

    head_server.kill_process()
    page.keyboard.press("Enter")
    expect(page.locator("#alerts")).to_contain_text("a.png is not saved")
    page.goto(head_server.start_process(head_server.port))
    wait_until_saved(page)
    head_server.kill_process()
    page.goto(head_server.start_process())
    expect(page.locator("#progress-text")).to_have_text("3 of 3 decided")

    rows = head_server.read_rows()
    assert [(row["decision"], row["reviewer"]) for row in rows.values()] == [
        (decision, "R1") for decision in ("corrected", "accepted", "rejected")
    ]
    assert float(rows["a.png"]["ofd_mm"]) == pytest.approx(expected_ofd, abs=0.2)
    assert float(rows["a.png"]["bpd_mm"]) == pytest.approx(float(automatic["a.png"]["bpd_mm"]), abs=0.01)
    assert rows["a.png"]["automatic_ofd_mm"] == automatic["a.png"]["ofd_mm"]


def test_second_tab_cannot_overwrite_a_correction_unnoticed(page, head_server):
    row, tabs, expected_values = head_server.read_rows()["a.png"], [page, page.context.new_page()], []
    for tab, pixels in zip(tabs, (20, 40), strict=True):
        tab.goto(head_server.url)
        open_image(tab, "a.png")
        expected_values.append(extend_long_axis(tab, row, pixels))
    open_image(tabs[0], "d.png")  # Leaving an edited image saves it.
    wait_until_saved(tabs[0])
    tabs[1].keyboard.press("a")
    expect(tabs[1].locator("#alerts")).to_contain_text("a.png is not saved. It was corrected by R1")
    assert head_server.get_row("a")["ofd_mm"] == pytest.approx(expected_values[0], abs=0.2)
    tabs[1].get_by_role("button", name="Save mine").click()
    wait_until_saved(tabs[1])
    assert head_server.get_row("a")["ofd_mm"] == pytest.approx(expected_values[1], abs=0.2)


def test_contour_can_be_drawn_edited_by_point_and_replaced_by_a_snake(page, serve_images):
    pixels = np.ascontiguousarray(retina()[::2, ::2])
    server, shape = serve_images("optic-disc", {"eye.png": pixels}), pixels.shape[:2]
    page.goto(server.url)
    open_image(page, "eye.png")
    page.keyboard.press("d")
    for corner in [(300, 100), (500, 100), (500, 300), (300, 300), (300, 100)]:
        drag_pointer(page, shape, corner)
    page.keyboard.press("v")
    drag_pointer(page, shape, (500, 100), (540, 80))
    drag_pointer(page, shape, (300, 200), (260, 200))
    page.mouse.click(*map_to_page(page, shape, (500, 300)), button="right")
    page.keyboard.press("Control+s")
    wait_until_saved(page)
    (contour,) = server.load_annotation("eye").contours["disc"]
    np.testing.assert_allclose(contour, [(300, 100), (540, 80), (300, 300), (260, 200)], atol=1.5)

    page.keyboard.press("s")
    drag_pointer(page, shape, (110, 323))  # The disc's centre.
    expect(page.locator("#badge")).to_have_text("edited")
    page.keyboard.press("a")
    wait_until_saved(page)
    row = server.get_row("eye")
    assert row["area_px2"] == pytest.approx(row["automatic_area_px2"], rel=0.15)


def test_brush_and_eraser_change_only_the_pixels_under_them(page, serve_images):
    pixels = np.ascontiguousarray(retina()[::2, ::2])
    server, shape = serve_images("retinal-vessels", {"eye.png": pixels}), pixels.shape[:2]
    automatic = server.load_annotation("eye").masks["vessel"]
    page.goto(server.url)
    open_image(page, "eye.png")
    page.keyboard.press("b")
    drag_pointer(page, shape, (300, 350), (400, 350))
    drag_pointer(page, shape, (300, 400), (400, 400))
    page.keyboard.press("Control+z")
    page.keyboard.press("e")
    drag_pointer(page, shape, (100, 200), (400, 200))
    page.keyboard.press("a")
    wait_until_saved(page)
    mask = server.load_annotation("eye").masks["vessel"]
    assert mask[349:352, 300:400].all() and not automatic[349:352, 300:400].all()
    assert automatic[195:205, 100:400].any() and not mask[195:205, 100:400].any()
    unchanged_rows = np.r_[:185, 215:343, 358 : shape[0]]
    np.testing.assert_array_equal(mask[unchanged_rows], automatic[unchanged_rows])


def create_square(left, top):
    return np.array([(0, 0), (40, 0), (40, 40), (0, 40)]) + np.array([left - 0.5, top - 0.5])


def test_click_switches_one_artery_to_a_vein(page, serve_images):
    pixels = np.ascontiguousarray(retina()[::4, ::4])
    upper, lower, empty = np.zeros((3, *(shape := pixels.shape[:2])), bool)
    upper[100:105, 100:250] = lower[200:205, 100:250] = True
    annotation = Annotation(masks={"vessel": upper | lower, "artery": upper | lower, "vein": empty})
    server = serve_images("retinal-vessels", {"eye.png": pixels}, annotation.class_names, annotation)
    page.goto(server.url)
    open_image(page, "eye.png")
    page.keyboard.press("w")
    drag_pointer(page, shape, (150, 202))
    expect(page.locator("#badge")).to_have_text("edited")
    page.keyboard.press("a")
    wait_until_saved(page)
    masks = server.load_annotation("eye").masks
    np.testing.assert_array_equal([masks["artery"], masks["vein"]], [upper, lower])


def test_click_positions_the_fovea(page, serve_images):
    pixels = np.ascontiguousarray(retina()[::4, ::4])
    annotation = Annotation({"disc": [create_square(40, 140)]})
    server = serve_images("optic-disc", {"eye.png": pixels}, ["disc", "cup", "fovea"], annotation)
    page.goto(server.url)
    open_image(page, "eye.png")
    page.keyboard.press("3")
    drag_pointer(page, pixels.shape[:2], (175, 180))
    page.keyboard.press("a")
    wait_until_saved(page)
    np.testing.assert_allclose(server.load_annotation("eye").contours["fovea"][0].mean(0), (175, 180), atol=1)


def test_click_changes_the_class_of_one_pocket(page, serve_images):
    pixels, classes = np.full((200, 300), 90, np.uint8), ["fluid", "intraretinal", "subretinal"]
    annotation = Annotation({"intraretinal": [create_square(50, 80), create_square(150, 80)], "subretinal": []})
    server = serve_images("oct-fluid", {"scan.png": pixels}, classes, annotation)
    page.goto(server.url)
    open_image(page, "scan.png")
    page.keyboard.press("c")
    drag_pointer(page, pixels.shape, (170, 100))
    page.keyboard.press("a")
    wait_until_saved(page)
    row = server.get_row("scan")
    assert [row[f"{prefix}area_px2"] for prefix in ("", "intraretinal_", "subretinal_")] == [3200, 1600, 1600]
