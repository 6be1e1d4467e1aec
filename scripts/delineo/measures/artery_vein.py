"""The division of a vessel tree into arteries and veins, with one label for each segment."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from delineo.measures.vessel_tree import VesselTree, sum_by_link

_MIN_PAIRED_FRACTION = 0.12
"""An artery and a vein run side by side in a segment where the smaller class fills this fraction across the width."""
_MIN_OVERLAP_FRACTION = 0.6
"""A segment is a crossing if this fraction of it is labelled with both classes."""
_MIN_LABELLED_FRACTION = 0.25
_MAX_TURN_ANGLE = 60
"""In degrees, of a vessel that continues through a junction."""
_MAX_CROSSING_RADII = 10
"""The longest stretch, in radii of the crossing vessel, over which a vessel may be hidden by one of the other class."""


class ChainLabels(NamedTuple):
    """One value per chain of a tree. A chain is of both classes where an artery and a vein touch."""

    is_artery: NDArray[np.bool_]
    is_vein: NDArray[np.bool_]
    artery_fraction: NDArray[np.float64]
    """The fraction of the chain's width that is artery."""


def classify_chains(tree: VesselTree, artery: NDArray[np.float32], vein: NDArray[np.float32]) -> ChainLabels:
    """Label each chain by the vote of its pixels in the (rows, columns) maps `artery` and `vein`, from 0 to 1."""
    line, pixels = tree.line, tree.pixels
    artery, vein = artery[pixels.rows, pixels.columns], vein[pixels.rows, pixels.columns]
    artery_votes, vein_votes, overlap, labelled = (
        sum_by_link(line, pixels, tree.coverage * values) * tree.is_sampled
        for values in (
            np.maximum(artery - vein, 0),
            np.maximum(vein - artery, 0),
            np.minimum(artery, vein),
            np.maximum(artery, vein),
        )
    )
    area = line.sum_by_chain(tree.link_area * tree.is_sampled)
    is_paired = line.sum_by_chain(np.minimum(artery_votes, vein_votes)) > _MIN_PAIRED_FRACTION * area
    is_paired |= line.sum_by_chain(overlap) > _MIN_OVERLAP_FRACTION * area
    is_labelled = line.sum_by_chain(labelled) > _MIN_LABELLED_FRACTION * area
    margin = line.sum_by_chain(artery_votes - vein_votes)
    return ChainLabels(
        is_artery=is_labelled & (is_paired | (margin > 0)),
        is_vein=is_labelled & (is_paired | (margin <= 0)),
        artery_fraction=np.where(is_paired, 0.5 + 0.5 * margin / np.maximum(area, 1e-9), margin > 0),
    )


def create_artery_map(
    tree: VesselTree, labels: ChainLabels, artery: NDArray[np.float32], vein: NDArray[np.float32]
) -> NDArray[np.bool_]:
    """(rows, columns): true where a vessel is an artery, and false where it is a vein.

    A pixel takes the label of its chain. Where both classes meet, and away from the tree, the larger map decides.
    """
    line, pixels = tree.line, tree.pixels
    point_classes = np.zeros((2, len(line.position)), bool)
    for is_class_point, is_class_chain in zip(point_classes, (labels.is_artery, labels.is_vein), strict=True):
        is_class_point[line.links[:, is_class_chain[line.chain]]] = True
    is_crossing_chain_end = point_classes.all(axis=0)[line.ends]
    for nodes, is_crossing in zip(line.ends, is_crossing_chain_end, strict=True):
        is_near = np.abs(line.link_midpoint - line.position[nodes][line.chain]) < line.radius[nodes][line.chain]
        point_classes[:, line.links[:, is_near & is_crossing[line.chain]]] = True
    is_artery, is_vein = point_classes[:, pixels.points]
    is_decided = is_artery != is_vein
    artery_map = artery > vein
    artery_map[pixels.rows[is_decided], pixels.columns[is_decided]] = is_artery[is_decided]
    return artery_map


def split_tree(tree: VesselTree, labels: ChainLabels) -> tuple[VesselTree, VesselTree]:
    """The arteries and the veins. In each, a vessel is one chain through its crossings with the other class."""
    return (
        _select_class(tree, labels.is_artery, labels.artery_fraction),
        _select_class(tree, labels.is_vein, 1 - labels.artery_fraction),
    )


def _select_class(tree: VesselTree, is_member: NDArray[np.bool_], width_fraction: NDArray[np.float64]) -> VesselTree:
    line = tree.line
    # At a shallow crossing, the chain that both vessels have in common is labelled as the upper one.
    member_count = np.bincount(line.ends[:, is_member].ravel(), minlength=len(line.position))
    is_short = line.chain_length < _MAX_CROSSING_RADII * line.radius[line.ends].max(axis=0, initial=0)
    is_hidden = ~is_member & is_short & (member_count[line.ends] == 1).all(axis=0)
    is_selected = is_member | is_hidden
    # Two chains that meet at a sharp angle are branches of a fork. Joined, they would count as one tortuous vessel.
    nodes, direction_sum = line.ends[:, is_selected], np.zeros(len(line.position), complex)
    np.add.at(direction_sum, nodes, line.end_directions[:, is_selected])
    is_corner = (np.bincount(nodes.ravel(), minlength=len(line.position)) == 2) & (line.degree > 2)
    is_corner &= np.abs(direction_sum) > 2 * np.sin(np.radians(_MAX_TURN_ANGLE / 2))
    class_tree = replace(
        tree, link_area=tree.link_area * width_fraction[line.chain], is_sampled=tree.is_sampled & is_member[line.chain]
    )
    return class_tree.select_links(is_selected[line.chain] & ~is_corner[line.links].any(axis=0))
