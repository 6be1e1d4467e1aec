"""Splitting a screenshot or export into its panels: the rectangles that each hold one picture.

Panels are separated by margins of a uniform colour, by seams (straight steps in intensity), or by black gaps.
"""

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from delineo.geometry.grid import Box
from delineo.preprocessing.sampling import (
    MAX_BLACK_LEVEL,
    compute_brightness,
    convert_to_grey,
    remove_thin_strokes,
    subsample_image,
    threshold_black,
)

SAMPLE_SIDE, SEAM_SAMPLES = 128, 48
MIN_SIDE = 48
"""Smaller images, in pixels, are not split."""
MARGIN_TOLERANCE = 2
"""Grey levels by which a margin's pixels may differ from its level, as after JPEG compression."""
MIN_MARGIN_FRACTION, MIN_CONTENT_FRACTION = 0.004, 0.03
"""Of the image's area."""
MIN_RELATIVE_CONTENT = 0.3
"""A panel with less than this fraction of the largest panel's non-black area is a caption or a toolbar."""
MIN_SEAM_RATIO = 2.5
"""The mean difference across a seam, over the mean differences beside it."""
MIN_DETAIL = 20
"""A line in which no neighbours differ by this many grey levels lies in a margin, which may be noisy or shaded."""
MIN_SEAM_SUPPORT = 0.7
"""The fraction of a seam's length along which the step must be sharp."""


class Layout(NamedTuple):
    panels: list[Box]
    """At least one, in descending order of non-black area."""
    is_margin_level: NDArray[np.bool_]
    """(256,), true for the grey levels of margins other than black."""


def find_panels(pixels: NDArray[np.uint8]) -> Layout:
    """The panels of `pixels` (rows, columns[, 3]). A plain image is one panel, the whole image."""
    image_box, no_margin = Box(0, 0, pixels.shape[1], pixels.shape[0]), np.zeros(256, bool)
    sample, stride = subsample_image(pixels, SAMPLE_SIDE)
    if min(pixels.shape[:2]) < MIN_SIDE or min(sample.shape[:2]) < 8:
        return Layout([image_box], no_margin)
    grey, content = convert_to_grey(sample), threshold_black(compute_brightness(sample))
    is_margin_level, margin = _find_margins(grey)
    boxes = _find_enclosed_boxes(margin, content, stride, image_box) if is_margin_level.any() else []
    if boxes:
        boxes, content = [_trim_margins(pixels, box, is_margin_level, 4 * stride) for box in boxes], content & ~margin
    else:
        boxes, is_margin_level = [image_box], no_margin
    solid_content = remove_thin_strokes(content)

    def crop_mask(mask: NDArray[np.bool_], box: Box) -> NDArray[np.bool_]:
        return mask[Box(*(-(-edge // stride) for edge in box)).slices]

    def select_largest(boxes: list[Box]) -> list[Box]:
        areas = {box: int(np.count_nonzero(crop_mask(solid_content, box))) for box in boxes}
        boxes = sorted(boxes, key=areas.__getitem__, reverse=True)
        return [box for box in boxes if areas[box] >= MIN_RELATIVE_CONTENT * areas[boxes[0]]]

    for axis in (1, 0):
        boxes = select_largest(
            [part for box in boxes for part in _split_box(box, axis, _find_seams(pixels, box, axis))]
        )
        gaps = {box: [stride * index for index in _find_gaps(crop_mask(content, box), axis)] for box in boxes}
        boxes = select_largest([part for box in boxes for part in _split_box(box, axis, gaps[box])])
    return Layout(boxes, is_margin_level)


def _find_margins(grey: NDArray[np.uint8]) -> tuple[NDArray[np.bool_], NDArray[np.bool_]]:
    """The grey levels of margins (256,), and the margins' mask. Uniform areas at such a level are a histogram spike."""
    kernel = np.ones((3, 3), np.uint8)
    is_uniform = cv2.morphologyEx(grey, cv2.MORPH_GRADIENT, kernel) <= 2 * MARGIN_TOLERANCE
    histogram = np.bincount(grey[is_uniform], minlength=256)
    histogram[: MAX_BLACK_LEVEL + 1] = 0
    window = np.ones(2 * MARGIN_TOLERANCE + 1, int)
    narrow, wide = np.convolve(histogram, window[2:], "same"), np.convolve(histogram, np.ones(13, int), "same")
    is_spike = (narrow > MIN_MARGIN_FRACTION * grey.size) & (narrow > 0.8 * wide) & (histogram > narrow / 3)
    is_spike[: MAX_BLACK_LEVEL + 2] = False
    is_margin_level = np.convolve(is_spike, window, "same") > 0
    has_margin_level = is_margin_level.take(grey)
    near_uniform = cv2.dilate((is_uniform & has_margin_level).view(np.uint8), kernel, iterations=3).view(bool)
    return is_margin_level, has_margin_level & near_uniform


def _find_enclosed_boxes(
    margin: NDArray[np.bool_], content: NDArray[np.bool_], stride: int, image_box: Box
) -> list[Box]:
    """The box in the image, up to `stride` too wide, of each component outside `margin` with enough `content`."""
    count, labels, statistics, _ = cv2.connectedComponentsWithStats(remove_thin_strokes(~margin).view(np.uint8))
    areas = np.bincount(labels[content].astype(int), minlength=count)
    areas[0] = 0
    is_large = areas >= max(MIN_CONTENT_FRACTION * margin.size, MIN_RELATIVE_CONTENT * areas.max())
    boxes = []
    for left, top, width, height, area in statistics[is_large].tolist():
        if area > width * height / 2:  # Otherwise the uniform area is a part of the picture.
            edges = np.array([left - 1, top - 1, left + width, top + height]) * stride + (1, 1, 0, 0)
            boxes.append(Box(*np.clip(edges, 0, image_box[2:] * 2).tolist()))
    return boxes


def _trim_margins(pixels: NDArray[np.uint8], box: Box, is_margin_level: NDArray[np.bool_], max_lines: int) -> Box:
    """Move each side of `box` inward, by up to `max_lines` pixels, past the lines that are margin."""
    window, counts = pixels[box.slices], []
    for lines in (window.swapaxes(0, 1), window, window[:, ::-1].swapaxes(0, 1), window[::-1]):
        sample = lines[: min(max_lines, len(lines) // 4) + 1, :: max(lines.shape[1] // SEAM_SAMPLES, 1)]
        is_margin = is_margin_level.take(convert_to_grey(np.ascontiguousarray(sample))).mean(1) > 0.9
        counts.append(int(np.flatnonzero(is_margin).max(initial=-1)) + 1)
    return Box(box.left + counts[0], box.top + counts[1], box.right - counts[2], box.bottom - counts[3])


def _find_seams(pixels: NDArray[np.uint8], box: Box, axis: int) -> Iterator[int]:
    """The offsets in `box` along `axis` at which a straight step crosses it. A drawn line is not a step."""
    window = pixels[box.slices] if axis else pixels[box.slices].swapaxes(0, 1)
    if min(window.shape[:2]) < MIN_SIDE:
        return
    lines = convert_to_grey(np.ascontiguousarray(window[:: len(window) // SEAM_SAMPLES]))
    lines = np.asarray(cv2.copyMakeBorder(lines, 0, 0, 12, 12, cv2.BORDER_REPLICATE), np.uint8)
    differences = cv2.absdiff(lines[:, 2:], lines[:, :-2])
    profile, has_detail = differences.sum(0, dtype=np.int32) / len(lines), differences.max(1) > MIN_DETAIL
    ratios = profile[11:-11] / (np.maximum(profile[8:-14], profile[14:-8]) + 2)
    previous = -MIN_SIDE
    for index in (np.flatnonzero(ratios > MIN_SEAM_RATIO) + 12).tolist():
        strip = lines[:, index - 6 : index + 7].astype(np.int16)
        step, wide_step = strip[:, 7] - strip[:, 5], strip[:, 12] - strip[:, 0]
        beside = np.abs(strip[:, 4] - strip[:, 2]) + np.abs(strip[:, 10] - strip[:, 8])
        is_step = (np.abs(step) > beside + 3) & (np.abs(wide_step - step) < np.abs(step))
        # A seam is invisible between two black areas, and in the lines of a margin, so those lines do not count.
        visible_count = int(np.count_nonzero(has_detail & (strip.max(1) > MAX_BLACK_LEVEL / 2)))
        if index - previous > 4 and np.count_nonzero(is_step) > MIN_SEAM_SUPPORT * max(
            visible_count, 0.65 * len(lines)
        ):
            previous = index
            yield index - 13 + int(np.abs(np.diff(strip[:, 4:10])).sum(0).argmax())


def _find_gaps(content: NDArray[np.bool_], axis: int) -> list[int]:
    """The offset along `axis` of the most central black line with about half of `content` on each side, if any."""
    profile = content.sum(1 - axis)
    profile[profile < 0.06 * content.shape[1 - axis]] = 0  # A ruler or a label may cross the gap.
    cumulative = np.cumsum(profile)
    imbalance = np.abs(2 * cumulative / max(profile.sum(), 1) - 1)
    candidates = np.flatnonzero((profile == 0) & (imbalance < 0.4))
    if not len(candidates):
        return []
    return [int(np.median(candidates[imbalance[candidates] == imbalance[candidates].min()]))]


def _split_box(box: Box, axis: int, offsets: Iterator[int] | list[int]) -> list[Box]:
    """Cut `box` at ascending `offsets` from its left (`axis` 1) or its top (`axis` 0)."""
    start, end = (box.left, box.right) if axis else (box.top, box.bottom)
    spans = pairwise([start, *(start + offset for offset in offsets if 0 < offset < end - start), end])
    return [Box(a, box.top, b, box.bottom) if axis else Box(box.left, a, box.right, b) for a, b in spans if a < b]
