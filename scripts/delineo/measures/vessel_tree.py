"""A centre line with the vessel area of each link, from which the width of any part of it follows.

A width is an area divided by a length. The area counts each boundary pixel by the fraction of it that lies inside the
probability map's threshold contour, so a width is not rounded to whole pixels. Lengths are in square pixels.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from functools import cached_property

import cv2
import numpy as np
from numpy.typing import NDArray

from delineo.measures.centre_line import CentreLine, PixelAssignment, smooth_centre_line, trace_centre_line

_BOX_COUNTS = (128, 64, 32, 16, 8)
"""How many boxes of each size span the measured region."""
_GRID_ROTATION_COUNT = 6
_MIN_SAMPLE_LENGTH = 2
"""A chain with less length than this away from its nodes is measured over all its links."""


@dataclass(frozen=True, eq=False)
class VesselTree:
    line: CentreLine
    """Smoothed."""
    skeleton_position: NDArray[np.complex128]
    """The position of each point before smoothing."""
    link_area: NDArray[np.float64]
    is_sampled: NDArray[np.bool_]
    """Whether each link counts for widths. Links at a tip or a junction do not, since those distort the area."""
    pixels: PixelAssignment
    coverage: NDArray[np.float32]
    """The fraction of each of `pixels` that is vessel."""

    @cached_property
    def sample_length(self) -> NDArray[np.float64]:
        """The length of each chain that counts for widths."""
        return self.line.sum_by_chain(self.line.link_length * self.is_sampled)

    @cached_property
    def chain_width(self) -> NDArray[np.float64]:
        return self.line.sum_by_chain(self.link_area * self.is_sampled) / np.maximum(self.sample_length, 1)

    @cached_property
    def chain_tortuosity(self) -> NDArray[np.float64]:
        """Each chain's length over the distance between its ends; NaN for a loop."""
        start, end = self.line.position[self.line.ends]
        chord = np.abs(end - start)
        return np.maximum(self.line.chain_length / np.where(chord < 0.5, np.nan, chord), 1)

    @cached_property
    def chain_order(self) -> NDArray[np.intp]:
        """The chains by decreasing length."""
        return np.argsort(-self.line.chain_length, kind="stable")

    def select_links(self, is_selected: NDArray[np.bool_]) -> VesselTree:
        return replace(
            self,
            line=self.line.select_links(is_selected),
            link_area=self.link_area[is_selected],
            is_sampled=self.is_sampled[is_selected],
        )

    def compute_calibre(self, max_length: float = math.inf) -> float | None:
        """The length-weighted mean width of the widest chains, up to a total length of `max_length`."""
        order = np.argsort(-self.chain_width, kind="stable")
        lengths = np.where(self.sample_length > 0, self.line.chain_length, 0)[order]
        weights = np.diff(np.minimum(np.cumsum(lengths), max_length), prepend=0)
        return float(np.average(self.chain_width[order], weights=weights)) if weights.any() else None

    def compute_tortuosity(self) -> float | None:
        """The length-weighted mean over the chains that are not loops."""
        is_open = ~np.isnan(self.chain_tortuosity)
        if not is_open.any():
            return None
        return float(np.average(self.chain_tortuosity[is_open], weights=self.line.chain_length[is_open]))

    def compute_fractal_dimension(self, diameter: float) -> float:
        """The box-counting dimension of a centre line that is not empty, in a region of the given `diameter`.

        It is the slope of log(occupied boxes) against log(boxes across), with counts averaged over rotated grids.
        """
        points = self.skeleton_position[self.line.degree > 0]
        counts = np.zeros(len(_BOX_COUNTS))
        for angle in (np.arange(_GRID_ROTATION_COUNT) + 0.5) * np.pi / 2 / _GRID_ROTATION_COUNT:
            rotated = points * (np.exp(1j * angle) * _BOX_COUNTS[0] / diameter)
            x, y = ((axis - axis.min()).astype(np.intp) for axis in (rotated.real, rotated.imag))
            coarsest = _BOX_COUNTS[0] // _BOX_COUNTS[-1]
            boxes = np.zeros(((y.max() // coarsest + 1) * coarsest, (x.max() // coarsest + 1) * coarsest), bool)
            boxes[y, x] = True
            for level in range(len(counts)):
                if level:
                    boxes = boxes[::2] | boxes[1::2]
                    boxes = boxes[:, ::2] | boxes[:, 1::2]
                counts[level] += np.count_nonzero(boxes)
        return float(np.polyfit(np.log(_BOX_COUNTS), np.log(counts), 1)[0])


def trace_vessel_tree(
    mask: NDArray[np.bool_], probability: NDArray[np.float32] | None = None, threshold: float | None = 0.5
) -> VesselTree:
    """The tree of a (rows, columns) mask. Without `probability`, each pixel of the mask counts fully.

    If `threshold` is None, `probability` is itself the fraction of each pixel that is vessel.
    """
    margin = mask if probability is None else cv2.dilate(mask.view(np.uint8), np.ones((3, 3), np.uint8)).view(bool)
    skeleton, pixels = trace_centre_line(mask, margin)
    line = smooth_centre_line(skeleton)
    if probability is None:
        coverage = np.ones(len(pixels.points), np.float32)
    elif threshold is None:
        coverage = probability[pixels.rows, pixels.columns]
    else:
        coverage = _compute_coverage(probability, threshold, pixels)
    is_sampled = np.ones(line.links.shape[1], bool)
    for nodes in line.ends:
        is_sampled &= np.abs(line.link_midpoint - line.position[nodes][line.chain]) > line.radius[nodes][line.chain] + 1
    is_sampled |= (line.sum_by_chain(line.link_length * is_sampled) < _MIN_SAMPLE_LENGTH)[line.chain]
    return VesselTree(line, skeleton.position, sum_by_link(line, pixels, coverage), is_sampled, pixels, coverage)


def sum_by_link(line: CentreLine, pixels: PixelAssignment, values: NDArray[np.floating]) -> NDArray[np.float64]:
    """Sum one value per pixel into one per link. A point's sum is divided equally among its links."""
    point_values = np.bincount(pixels.points, values, len(line.position)) / np.maximum(line.degree, 1)
    return point_values[line.links].sum(axis=0)


def _compute_coverage(
    probability: NDArray[np.float32], threshold: float, pixels: PixelAssignment
) -> NDArray[np.float32]:
    """The fraction of each pixel in which the linearly interpolated `probability` exceeds `threshold`."""
    padded = cv2.copyMakeBorder(probability, 1, 1, 1, 1, cv2.BORDER_REPLICATE)
    row_stride, values = padded.shape[1], padded.ravel()
    indices = (pixels.rows + 1) * row_stride + pixels.columns + 1
    centre = values[indices]
    # Along each axis, the slope is the one toward the contour: downhill from inside, and uphill from outside.
    direction = np.where(centre > threshold, -1, 1).astype(np.float32)
    slopes = [
        np.maximum(direction * (values[indices - offset] - centre), direction * (values[indices + offset] - centre))
        for offset in (1, row_stride)
    ]
    coverage = np.clip(0.5 + (centre - threshold) / np.maximum(np.hypot(*np.maximum(slopes, 0)), 1e-6), 0, 1)
    return np.where(pixels.is_inside & (centre <= threshold), np.float32(1), coverage)
