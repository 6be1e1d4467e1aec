"""Annular zones around the optic disc, and the central retinal equivalents of the vessels that cross zone B.

Positions are complex, x + iy, in the square pixels of a vessel tree.
"""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from delineo.measures.centre_line import label_components
from delineo.measures.vessel_tree import VesselTree

ZONE_RADII = {"B": (2, 3), "C": (2, 5)}
"""The inner and outer radius of each zone, in disc radii."""
BRANCHING_COEFFICIENTS = {"artery": 0.88, "vein": 0.95}
TRUNK_COUNT = 6
"""The number of vessels in a central retinal equivalent."""
_MIN_TRUNK_SPAN, _MIN_DETACHED_SPAN = 1 / 3, 2 / 3
"""The fraction of the zone's width that a vessel must span if it crosses the inner circle, and if it does not."""
_MIN_TRUNK_SAMPLE = 1 / 3
"""A trunk that forks within this fraction of the zone's width is measured as far before the zone too."""


@dataclass(frozen=True)
class Zone:
    centre: complex
    inner_radius: float
    outer_radius: float

    @classmethod
    def from_disc(cls, name: str, centre: complex, disc_radius: float) -> Zone:
        inner, outer = ZONE_RADII[name]
        return cls(centre, inner * disc_radius, outer * disc_radius)

    @property
    def width(self) -> float:
        return self.outer_radius - self.inner_radius

    @property
    def area(self) -> float:
        return math.pi * (self.outer_radius**2 - self.inner_radius**2)

    def contains_points(self, position: NDArray[np.complex128]) -> NDArray[np.bool_]:
        distance = np.abs(position - self.centre)
        return (distance >= self.inner_radius) & (distance < self.outer_radius)

    def create_mask(self, shape: tuple[int, int]) -> NDArray[np.bool_]:
        """The pixels of a (rows, columns) grid whose centres lie in the zone."""
        rows, columns = (np.arange(size, dtype=np.float32) for size in shape)
        squared_distance = (rows[:, None] - self.centre.imag) ** 2 + (columns - self.centre.real) ** 2
        return (squared_distance >= self.inner_radius**2) & (squared_distance < self.outer_radius**2)

    def clip_tree(self, tree: VesselTree) -> VesselTree:
        return tree.select_links(self.contains_points(tree.line.link_midpoint))


def measure_trunk_widths(tree: VesselTree, zone: Zone) -> list[float]:
    """The width of each vessel of `tree` that crosses `zone`, widest first.

    A vessel is measured from the inner circle to its first fork, so one that forks inside the zone counts once.
    """
    link_distance = np.abs(tree.line.link_midpoint - zone.centre)
    is_in_zone = zone.contains_points(tree.line.link_midpoint)
    clipped = tree.select_links(is_in_zone)
    line = clipped.line
    if not line.links.size:
        return []
    parent_chain = np.empty(len(line.chain_length), np.intp)
    parent_chain[line.chain] = tree.line.chain[is_in_zone]
    distance = np.abs(line.position - zone.centre)
    component = label_components(len(distance), *line.ends)[line.ends[0]]
    is_inner_point = np.zeros(len(distance), bool)
    is_inner_point[tree.line.links[:, link_distance < zone.inner_radius]] = True
    inner_end_count = is_inner_point[line.ends].sum(axis=0)
    nearest, farthest = distance[line.ends].min(axis=0), distance[line.ends].max(axis=0)

    widths = []
    for chains in (np.flatnonzero(component == index) for index in np.unique(component)):
        span = (farthest[chains].max() - nearest[chains].min()) / zone.width
        trunks = chains[inner_end_count[chains] == 1]
        if span < (_MIN_TRUNK_SPAN if trunks.size else _MIN_DETACHED_SPAN):
            continue
        for trunk in trunks if trunks.size else [chains[nearest[chains].argmin()]]:
            extension = _MIN_TRUNK_SAMPLE * zone.width
            if clipped.sample_length[trunk] >= extension:
                widths.append(float(clipped.chain_width[trunk]))
                continue
            is_near = (link_distance > zone.inner_radius - extension) & (link_distance < zone.outer_radius)
            links = (tree.line.chain == parent_chain[trunk]) & tree.is_sampled & is_near
            if links.any():
                widths.append(float(tree.link_area[links].sum() / tree.line.link_length[links].sum()))
    return sorted(widths, reverse=True)


def compute_central_equivalent(widths: Iterable[float], coefficient: float) -> float | None:
    """CRAE or CRVE from the six largest `widths`, in their unit; None if there are fewer (Knudtson et al. 2003).

    The widest and the narrowest combine to `coefficient` · √(w₁² + w₂²), then the next two, and so on. That is
    repeated on the results, with an odd middle one carried over, until one is left.
    """
    values = sorted(widths)[-TRUNK_COUNT:]
    if len(values) < TRUNK_COUNT:
        return None
    while len(values) > 1:
        pair_count = len(values) // 2
        combined = [coefficient * math.hypot(values[index], values[-1 - index]) for index in range(pair_count)]
        values = sorted(combined + values[pair_count:-pair_count])
    return values[0]
