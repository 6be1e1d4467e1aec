import csv
import io
import shutil

import numpy as np
import pytest
from PIL import Image

from delineo.datasets.phantoms import head_phantom
from delineo.review.app import create_app
from delineo.review.session import ReviewSession
from delineo.runs.directory import OutputDirectory

TOKEN = "test-token"
CIRCLE = {"ellipses": {"head": [{"x": 400, "y": 270, "a": 100, "b": 100, "angle": 0}]}}
CIRCLE_CIRCUMFERENCE_MM = 2 * np.pi * 100 * 0.15


def create_client(directory):
    client = create_app(ReviewSession(directory, "R1"), TOKEN).test_client()
    client.environ_base["HTTP_AUTHORIZATION"] = f"Bearer {TOKEN}"
    return client


@pytest.fixture
def client(directory):
    return create_client(directory)


def get_summary(client, stem):
    return client.get("/api/frame", query_string={"stem": stem}).json["summary"]


def test_flagged_frames_come_first_then_failed_and_decided_ones(client):
    client.post("/api/decision?stem=a", json={"decision": "accepted", "revision": get_summary(client, "a")["revision"]})
    frames = client.get("/api/frames").json
    assert (frames[0]["name"], frames[0]["status"]) == ("blank.png", "review") and frames[0]["message"]
    assert [frame["name"] for frame in frames[-2:]] == ["broken.png", "a.png"]
    assert "stack.tif, frame 1" in [frame["name"] for frame in frames]
    assert client.get("/api/frame", query_string={"stem": frames[-2]["stem"]}).json["annotation"] is None


def test_image_is_served_losslessly(client):
    image = Image.open(io.BytesIO(client.get("/api/image?stem=site/b").data))
    np.testing.assert_array_equal(image, head_phantom(1).frame.pixels)


def test_measuring_stores_nothing(client):
    summary = get_summary(client, "a")
    assert client.post("/api/measurements?stem=a", json=CIRCLE).json[0] == f"{CIRCLE_CIRCUMFERENCE_MM:.1f}"
    assert get_summary(client, "a") == summary


def test_stale_revision_is_refused_and_the_correction_stays(client, directory):
    revision = get_summary(client, "a")["revision"]
    correction = {"decision": "corrected", "revision": revision, "annotation": CIRCLE}
    state = client.post("/api/decision?stem=a", json=correction).json
    assert state["measurements"][0] == "94.2" != state["automatic_measurements"][0]
    assert client.post("/api/decision?stem=a", json={"decision": "rejected", "revision": revision}).status_code == 409
    directory.flush()
    rows = csv.DictReader((directory.path / "results.csv").read_text().splitlines())
    row = next(row for row in rows if row["image"] == "a.png")
    assert (row["decision"], row["reviewer"]) == ("corrected", "R1")
    assert float(row["head_circumference_mm"]) == pytest.approx(CIRCLE_CIRCUMFERENCE_MM, abs=0.01)


def test_snake_from_a_click_finds_the_head(client):
    x, y = head_phantom(0).outlines[0].mean(0).tolist()
    (ellipse,) = client.post("/api/snake?stem=a", json={"x": x, "y": y, "class_name": "head"}).json["ellipses"]["head"]
    assert (ellipse["x"], ellipse["y"]) == pytest.approx((x, y), abs=5)


@pytest.mark.parametrize(
    ("annotation", "message"),
    [
        ({"contours": {"heart": []}}, "Unknown class 'heart'"),
        ({"contours": {"head": [[[0, 0], [1, 1]]]}}, "length >= 3"),
        ({"masks": {"head": [5, 5]}}, "540 × 800 pixels; got 10"),
        ({"ellipses": {"head": [{"x": 5000, "y": 0, "a": 9, "b": 9, "angle": 0}]}}, "outside the image"),
        ([], "Expected `object`"),
    ],
)
def test_invalid_annotation_gets_a_message(client, annotation, message):
    response = client.post("/api/measurements?stem=a", json=annotation)
    assert response.status_code == 400 and message in response.json["error"]


@pytest.mark.parametrize(
    ("environ", "status"),
    [
        ({"HTTP_AUTHORIZATION": ""}, 403),
        ({"HTTP_AUTHORIZATION": "Bearer wröng"}, 403),
        ({"HTTP_ORIGIN": "http://other.test"}, 403),
        ({"HTTP_ORIGIN": "http://localhost:1"}, 403),
        ({"HTTP_ORIGIN": "null"}, 403),
        ({"HTTP_HOST": "other.test"}, 400),
    ],
)
def test_every_api_route_checks_token_origin_and_host(client, environ, status):
    rules = [rule for rule in client.application.url_map.iter_rules() if rule.rule.startswith("/api")]
    assert len(rules) == 8
    for rule in rules:
        method = "POST" if "POST" in rule.methods else "GET"
        assert client.open(f"{rule.rule}?stem=a", method=method, environ_overrides=environ).status_code == status


@pytest.mark.parametrize("url", ["/api/image?stem=../scans/a", "/static/../app.py", "/results.csv", "/masks/a.png"])
def test_no_file_is_served_by_path(client, url):
    assert client.get(url).status_code == 404


def test_format_1_result_keeps_its_own_classes_and_can_be_corrected(root, tmp_path):
    project = shutil.copytree(root / "tests/runs/segment/format-1/oct", tmp_path / "oct")
    with OutputDirectory(project / "results", inputs=project / "scans") as directory:
        client = create_client(directory)
        summary = client.get("/api/frames").json[0]
        state = client.get(f"/api/frame?stem={summary['stem']}").json
        assert state["class_names"] == list(state["annotation"]["contours"]) == ["fluid"]
        square = {"contours": {"fluid": [[[9.5, 9.5], [29.5, 9.5], [29.5, 19.5], [9.5, 19.5]]]}}
        correction = {"decision": "corrected", "revision": summary["revision"], "annotation": square}
        assert client.post(f"/api/decision?stem={summary['stem']}", json=correction).status_code == 200
        assert directory.get_row(summary["stem"])["area_px2"] == 200
