"""A vessel mask's centre line as a graph, without the gaps, spurs and split junctions of a skeleton.

A *node* is a point that has other than two links: an end has one, a junction three or more. A *chain* is the run
of links from one node to the next, or a ring that has no node. Positions are complex, x + iy.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from delineo.measures.thinning import assign_pixels_to_skeleton, thin_mask

_MAX_HOLE_AREA = 10
"""A hole whose boundary encloses at most this area (a hole of about 6 pixels) is an artefact, not a loop."""
_MAX_GAP = 5
"""Ends that face each other across up to this many pixels are one vessel. Resampling causes such gaps in thin lines."""
_MIN_BRANCH_LENGTH = 3.0
"""Pixels by which a branch must protrude from its parent, at any width of the parent."""
_MAX_CROSSING_RADII = 12
"""The longest overlap of two vessels that cross, in radii of the overlap."""
_MAX_ARM_ANGLE = 40
"""In degrees, between the overlap of a shallow crossing and each of its four arms."""
_PRUNING_ITERATIONS = 2
_SMOOTHING_ITERATIONS = 8
"""Together a Gaussian of σ = 2 points along the line."""


@dataclass(frozen=True, eq=False)
class CentreLine:
    """Points and the links between them. A point without links is no longer part of the line."""

    position: NDArray[np.complex128]
    radius: NDArray[np.float32]
    """Each point's distance to the nearest background pixel."""
    links: NDArray[np.intp]
    """(2, links): the points that each link joins."""
    subchain: NDArray[np.intp] | None = None
    """A label common to links that are known to be in one chain. It only speeds up `chain`."""

    @cached_property
    def degree(self) -> NDArray[np.intp]:
        """The link count of each point."""
        return np.bincount(self.links.ravel(), minlength=len(self.position))

    @cached_property
    def link_length(self) -> NDArray[np.float64]:
        return np.abs(self.position[self.links[0]] - self.position[self.links[1]])

    @cached_property
    def link_midpoint(self) -> NDArray[np.complex128]:
        return (self.position[self.links[0]] + self.position[self.links[1]]) / 2

    @cached_property
    def chain_length(self) -> NDArray[np.float64]:
        return self.sum_by_chain(self.link_length)

    @cached_property
    def chain(self) -> NDArray[np.intp]:
        """Each link's chain, numbered from 0."""
        subchain = np.arange(self.links.shape[1]) if self.subchain is None else self.subchain
        points = self.links.ravel()
        is_interior = self.degree[points] == 2
        points, subchains = points[is_interior], np.tile(subchain, 2)[is_interior]
        point_subchain = np.empty(len(self.position), np.intp)
        point_subchain[points] = subchains
        return label_components(int(subchain.max(initial=-1)) + 1, subchains, point_subchain[points])[subchain]

    @cached_property
    def ends(self) -> NDArray[np.intp]:
        """(2, chains): the points where each chain starts and stops. A ring does both at any one of its points."""
        ends = np.empty((2, self.chain.max(initial=-1) + 1), np.intp)
        ends[:, self.chain] = self.links[0]
        sides, links = np.nonzero(self.degree[self.links] != 2)
        order = np.argsort(self.chain[links], kind="stable")
        ends[:, self.chain[links[order[::2]]]] = self.links[sides[order], links[order]].reshape(-1, 2).T
        return ends

    @cached_property
    def end_directions(self) -> NDArray[np.complex128]:
        """(2, chains): the unit vector along which each chain leaves each of its `ends`."""
        directions = np.empty(self.ends.shape, complex)
        for direction, nodes in zip(directions, self.ends, strict=True):
            offset = self.link_midpoint - self.position[nodes][self.chain]
            offset *= np.abs(offset) < 4 * self.radius[nodes][self.chain] + 10
            direction[:] = self.sum_by_chain(offset.real) + 1j * self.sum_by_chain(offset.imag)
        return np.exp(1j * np.angle(directions))

    def remove_chains(self, chains: NDArray[np.bool_]) -> CentreLine:
        """A copy without the chains for which `chains` is true."""
        is_retained = ~chains[self.chain]
        return replace(
            self,
            links=self.links.compress(is_retained, axis=1),
            subchain=(np.cumsum(~chains) - 1)[self.chain[is_retained]],
        )

    def select_links(self, is_selected: NDArray[np.bool_]) -> CentreLine:
        """A copy with only the selected links. Chains are split at a removed link and joined at a former junction."""
        return replace(self, links=self.links.compress(is_selected, axis=1), subchain=None)

    def add_links(self, links: NDArray[np.intp]) -> CentreLine:
        """A copy with the additional `links` (2, count), each between two end points."""
        new_chains = self.chain.max(initial=-1) + 1 + np.arange(links.shape[1])
        return replace(self, links=np.hstack([self.links, links]), subchain=np.concatenate([self.chain, new_chains]))

    def sum_by_chain(self, values: NDArray) -> NDArray[np.float64]:
        """Sum `values` (links,) over each chain."""
        return np.bincount(self.chain, values).astype(np.float64)


class PixelAssignment(NamedTuple):
    """The pixels of the vessels, each with its nearest point of the centre line."""

    rows: NDArray[np.intp]
    columns: NDArray[np.intp]
    points: NDArray[np.intp]
    is_inside: NDArray[np.bool_]
    """Whether the pixel is in the mask or in a filled hole, and not in the margin."""


def trace_centre_line(mask: NDArray[np.bool_], margin: NDArray[np.bool_]) -> tuple[CentreLine, PixelAssignment]:
    """The centre line of a (rows, columns) mask, and the assignment to it of the pixels of `mask` and `margin`.

    A speck or a round blob has no centre line.
    """
    filled = np.ascontiguousarray(np.pad(mask, _MAX_GAP))
    _fill_small_holes(filled)
    pixels = thin_mask(filled)
    rows, columns = np.divmod(pixels, filled.shape[1])
    radius = cv2.distanceTransform(filled.view(np.uint8), cv2.DIST_L2, 5).ravel()[pixels].astype(np.float32)
    line = CentreLine((columns - _MAX_GAP) + 1j * (rows - _MAX_GAP), radius, _link_adjacent_pixels(pixels, filled))
    # Spurs are removed first, or two could be linked as a gap. Isolated fragments stay, since they bridge gaps.
    line = line.remove_chains(_find_spurs(line) & (line.degree[line.ends] > 2).any(axis=0))
    # Smoothed, because a skeleton's last link often points sideways.
    line = line.add_links(_find_gap_links(smooth_centre_line(line), pixels, filled))
    for _ in range(_PRUNING_ITERATIONS):
        spurs = _find_spurs(line)
        if not spurs.any():
            break
        line = line.remove_chains(spurs)
    linked_points = np.flatnonzero(line.degree)
    assigned, nearest = assign_pixels_to_skeleton(pixels[linked_points], filled | np.pad(margin, _MAX_GAP))
    rows, columns = np.divmod(assigned, filled.shape[1])
    line, merged_points = _merge_junctions(_widen_shallow_crossings(line))
    points = merged_points[linked_points[nearest]]
    return line, PixelAssignment(rows - _MAX_GAP, columns - _MAX_GAP, points, filled.ravel()[assigned])


def _fill_small_holes(mask: NDArray[np.bool_]) -> None:
    canvas = mask.view(np.uint8)
    for contour in cv2.findContours(canvas, cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)[0]:
        if 0 < cv2.contourArea(contour, oriented=True) <= _MAX_HOLE_AREA:  # Outer contours have negative area.
            cv2.fillPoly(canvas, [contour], (1,))


def _link_adjacent_pixels(pixels: NDArray[np.intp], mask: NDArray[np.bool_]) -> NDArray[np.intp]:
    """Links between adjacent pixels, but no diagonal that cuts the corner of two straight links."""
    is_skeleton = np.zeros(mask.size, bool)
    is_skeleton[pixels] = True
    row_stride = mask.shape[1]
    east, west, south = is_skeleton[pixels + 1], is_skeleton[pixels - 1], is_skeleton[pixels + row_stride]
    is_adjacent = {
        1: east,
        row_stride: south,
        row_stride + 1: is_skeleton[pixels + row_stride + 1] & ~east & ~south,
        row_stride - 1: is_skeleton[pixels + row_stride - 1] & ~west & ~south,
    }
    return np.hstack(
        [
            (np.flatnonzero(selected), pixels.searchsorted(pixels[selected] + offset))
            for offset, selected in is_adjacent.items()
        ]
    )


def _find_gap_links(line: CentreLine, pixels: NDArray[np.intp], mask: NDArray[np.bool_]) -> NDArray[np.intp]:
    """Links between ends of which each is the nearest one ahead of the other."""
    sides, links = np.nonzero(line.degree[line.links] == 1)
    ends = line.links[sides, links]
    direction = line.position[ends] - line.position[line.links[1 - sides, links]]
    end_indices = np.arange(len(ends))
    end_index_map = np.full(mask.size, -1, np.int32)
    end_index_map[pixels[ends]] = end_indices
    y, x = np.mgrid[-_MAX_GAP : _MAX_GAP + 1, -_MAX_GAP : _MAX_GAP + 1].reshape(2, -1)
    offset_order = np.argsort(x**2 + y**2, kind="stable")[: np.count_nonzero(x**2 + y**2 <= _MAX_GAP**2)]
    x, y = x[offset_order], y[offset_order]
    candidates = end_index_map[pixels[ends, None] + y * mask.shape[1] + x]
    candidates[direction.real[:, None] * x + direction.imag[:, None] * y <= 0] = -1
    partner = candidates[end_indices, (candidates >= 0).argmax(axis=1)]
    is_mutual = (partner > end_indices) & (partner[partner] == end_indices)
    return np.stack([ends[is_mutual], ends[partner[is_mutual]]])


def _find_spurs(line: CentreLine) -> NDArray[np.bool_]:
    """The chains whose free end protrudes from the vessel at their other end by less than its radius."""
    degree, radius = line.degree[line.ends], line.radius[line.ends]
    protrusion = line.chain_length + radius - radius[::-1]
    return ((degree == 1) & (protrusion < np.maximum(radius[::-1], _MIN_BRANCH_LENGTH))).any(axis=0)


def _widen_shallow_crossings(line: CentreLine) -> CentreLine:
    """Enlarge the radii of the two junctions of a shallow crossing until their circles touch.

    Such a crossing thins to a short chain that forks outward at both ends. Between two consecutive forks of one
    vessel, a branch points inward or sideways.
    """
    start, end = line.position[line.ends]
    max_length = _MAX_CROSSING_RADII * line.radius[line.ends].min(axis=0, initial=np.inf) + 2
    is_candidate = (line.degree[line.ends] == 3).all(axis=0) & (line.chain_length <= max_length) & (start != end)
    candidates, order = np.flatnonzero(is_candidate), np.argsort(line.ends, axis=None)
    nodes = line.ends[:, candidates]
    arms = line.end_directions.ravel()[order[line.ends.ravel()[order].searchsorted(nodes)[..., None] + np.arange(3)]]
    outward = np.stack([start - end, end - start])[:, candidates, None]
    is_crossing = np.count_nonzero(np.abs(np.angle(arms / outward, deg=True)) < _MAX_ARM_ANGLE, axis=(0, 2)) == 4
    radius = line.radius.copy()
    np.maximum.at(radius, nodes[:, is_crossing], line.chain_length[candidates[is_crossing]] / 2)
    return replace(line, radius=radius, subchain=line.chain)


def _merge_junctions(line: CentreLine) -> tuple[CentreLine, NDArray[np.intp]]:
    """Merge junctions whose inscribed circles overlap, since thinning splits most crossings in two.

    The second result maps each point to the point that replaces it.
    """
    count = len(line.position)
    max_length = line.radius[line.ends].sum(axis=0) + 2
    bridges = (line.degree[line.ends] > 2).all(axis=0) & (line.chain_length <= max_length)
    group = label_components(count, *line.ends[:, bridges])
    size = np.bincount(group)
    centre = (np.bincount(group, line.position.real) + 1j * np.bincount(group, line.position.imag)) / size
    radius = np.zeros(len(size), np.float32)
    np.maximum.at(radius, group, line.radius)
    # A long row of close branches, or a mesh of noise, is not one junction.
    is_oversized = np.zeros(len(size), bool)
    is_oversized[group[np.abs(line.position - centre[group]) > 2 * radius[group] + 1]] = True
    bridges &= ~is_oversized[group[line.ends[0]]]
    is_merged = ~is_oversized[group]
    representative = np.empty(len(size), np.intp)
    representative[group] = np.arange(count)
    merged_points = np.where(is_merged, representative[group], np.arange(count))
    merged_points[line.links[:, bridges[line.chain]]] = merged_points[line.ends[0, line.chain[bridges[line.chain]]]]
    line = line.remove_chains(bridges)
    merged_line = replace(
        line,
        position=np.where(is_merged, centre[group], line.position),
        radius=np.where(is_merged, radius[group], line.radius),
        links=merged_points[line.links],
    )
    return merged_line, merged_points


def smooth_centre_line(line: CentreLine) -> CentreLine:
    """Smooth the pixel staircase, which overstates a slanted line's length by up to 8%. Nodes are fixed."""
    points = np.arange(len(line.position))
    source, target = line.links.ravel(), line.links[::-1].ravel()
    previous = points.copy()
    previous[source] = target
    following = np.bincount(source, target, len(points)).astype(np.intp) - previous
    previous, following = np.where(line.degree == 2, [previous, following], points)
    position = line.position
    for _ in range(_SMOOTHING_ITERATIONS):
        position = 0.5 * position + 0.25 * (position[previous] + position[following])
    return replace(line, position=position)


def label_components(count: int, first: NDArray[np.intp], second: NDArray[np.intp]) -> NDArray[np.intp]:
    """The connected-component label of each of `count` vertices, given the edges (`first[i]`, `second[i]`)."""
    root = np.arange(count)
    while (unmerged := np.flatnonzero(first != second)).size:
        first, second = first[unmerged], second[unmerged]
        np.minimum.at(root, np.maximum(first, second), np.minimum(first, second))
        while not np.array_equal(parent := root[root], root):
            root = parent
        first, second = root[first], root[second]
    return (np.cumsum(root == np.arange(count)) - 1)[root]
