import io

import numpy as np
import pytest
from PIL import Image

from delineo.io.atomic import write_atomically
from delineo.report.page import write_page
from delineo.report.preview import encode_overlay, encode_preview

SETTINGS = {"task": "fetal-head", "version": "1.0", "model_sha256": "ab" * 32}

pytestmark = pytest.mark.slow


@pytest.fixture
def open_report(page, tmp_path):
    def write_and_open(rows, columns=("length_mm",), **options):
        path = tmp_path / "report.html"
        write_page(path, rows, columns=columns, settings=SETTINGS, pictures=("{}.jpg", "{}.svg"), **options)
        page.goto(path.as_uri())
        return page

    return write_and_open


def create_row(image, status="ok", doubt=0.1, **cells):
    return {"image": image, "frame": 0, "status": status, "message": "", "doubt": doubt, **cells}


def get_card_names(page):
    return page.locator("main h2").all_text_contents()


def test_rows_are_ordered_by_doubt_and_can_be_sorted_and_filtered(open_report):
    page = open_report(
        [
            create_row("s2", length_mm=100.0),
            create_row("s10", "ok", 0.4, length_mm=9.0),
            create_row("s3", "review", 0.6, length_mm=20.0, message="Cut off."),
            create_row("s4", "failed", None),
        ]
    )
    assert "for research, not diagnosis" in page.inner_text("header").lower()
    assert get_card_names(page) == ["s4", "s3", "s10", "s2"]
    page.select_option("#sort", "name")
    assert get_card_names(page) == ["s2", "s3", "s4", "s10"]
    page.select_option("#sort", label="length (mm)")
    assert get_card_names(page) == ["s10", "s3", "s2", "s4"]
    page.check("#reverse")
    assert get_card_names(page) == ["s2", "s3", "s10", "s4"]
    page.fill("#search", "cut")
    assert get_card_names(page) == ["s3"]
    page.fill("#search", "")
    page.select_option("#status", "ok")
    assert get_card_names(page) == ["s2", "s10"]
    page.locator("main .preview").first.click()
    page.keyboard.press("ArrowRight")
    assert page.inner_text("dialog h2") == "s10"


@pytest.mark.parametrize("has_contours", [True, False])
def test_overlay_is_aligned_with_its_object_and_toggles(has_contours, open_report, tmp_path):
    mask = np.zeros((600, 1601), bool)
    mask[100:300, 200:700] = True
    contours = [np.array([[199.5, 99.5], [699.5, 99.5], [699.5, 299.5], [199.5, 299.5]])] if has_contours else []
    stem = "a #1/100% $& é?"
    write_atomically(tmp_path / f"{stem}.jpg", encode_preview(mask * np.uint8(200)))
    write_atomically(tmp_path / f"{stem}.svg", encode_overlay(mask, contours))
    page = open_report([create_row("a", stem=stem)])
    page.evaluate("Promise.all([...document.images].map(image => image.decode()))")

    def capture_preview():
        pixels = np.asarray(Image.open(io.BytesIO(page.locator("main .preview").screenshot())).convert("RGB"))
        return pixels[8:-8, 8:-8]

    overlay_points = np.argwhere(np.ptp(capture_preview(), axis=2) > 60)
    page.uncheck("#outlines")
    image_only = capture_preview()
    assert np.ptp(image_only, axis=2).max() < 20
    object_points = np.argwhere(image_only.min(2) > 100)
    np.testing.assert_allclose(
        [overlay_points.min(0), overlay_points.max(0)], [object_points.min(0), object_points.max(0)], atol=2
    )


def test_file_names_are_not_parsed_as_html(open_report):
    name = '</script><!--<b id="bold">&amp; "x".png'
    page = open_report([create_row(name, message=name)])
    assert (get_card_names(page), page.text_content("main .message"), page.locator("#bold").count()) == (
        [name],
        name,
        0,
    )


def test_ten_thousand_rows_are_paginated(open_report):
    page = open_report(create_row(f"scan{index}", doubt=index / 10_000) for index in range(10_000))
    assert (len(get_card_names(page)), get_card_names(page)[0]) == (48, "scan9999")
    page.click("#next")
    assert (page.inner_text("#range"), get_card_names(page)[0]) == ("49–96 of 10000", "scan9951")
    page.fill("#search", "scan1234")
    assert get_card_names(page) == ["scan1234"]


def test_summary_counts_decisions_and_leaves_rejected_rows_out_of_histograms(open_report):
    rows = [create_row(f"s{index}", length_mm=length, side="left") for index, length in enumerate([10.0, 10.0, 40.0])]
    rows.append(create_row("s3", "review", length_mm=20.04321, decision="corrected", reviewer="R1"))
    rows.append(create_row("s4", length_mm=900.0, decision="rejected"))
    page = open_report(rows, columns=["side", "length_mm"], classes=["vessel", "artery"])
    assert page.locator("#counts li").all_text_contents() == [
        *("5images", "0failed", "0review", "3ok", "1corrected", "1rejected")
    ]
    assert page.text_content("figcaption") == "length (mm)n = 4, median 15, quartiles 10 to 25"
    assert [bar.get_attribute("title") for bar in page.locator(".bars div").all()] == ["2", "1", "0", "1"]
    assert page.get_attribute("#table", "href") == "results.csv"
    assert page.locator("#legend li").all_text_contents() == ["vessel", "artery"]
    page.select_option("#status", "corrected")
    assert (page.inner_text("main .decision"), page.inner_text("main dd")) == ("corrected by R1", "20.0")
