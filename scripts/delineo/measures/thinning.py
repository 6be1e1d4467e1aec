"""Thinning of a mask to its skeleton, and assignment of the mask's pixels to the skeleton.

Pixels are flat indices into a mask whose border is empty, so a neighbour is at a constant offset. Each pass visits
only the pixels next to the last change, which keeps the work linear in the mask's area at any thickness.
"""

from __future__ import annotations

from functools import cache

import cv2
import numpy as np
from numpy.typing import NDArray

_NEIGHBOUR_OFFSETS = ((1, 0), (1, -1), (0, -1), (-1, -1), (-1, 0), (-1, 1), (0, 1), (1, 1))
"""(x, y) of a pixel's neighbours, anticlockwise from east. Neighbour `i` is bit `i` of the pixel's code."""


def thin_mask(mask: NDArray[np.bool_]) -> NDArray[np.intp]:
    """The sorted flat indices of the skeleton, with the mask's topology (Guo and Hall 1989, algorithm A1)."""
    weights = np.zeros((3, 3), np.float32)
    for bit, (x, y) in enumerate(_NEIGHBOUR_OFFSETS):
        weights[1 + y, 1 + x] = 1 << bit
    codes = cv2.filter2D(mask.view(np.uint8), -1, weights, borderType=cv2.BORDER_CONSTANT).ravel()
    is_foreground = mask.flatten()
    pending = np.flatnonzero(is_foreground & (codes != 255))
    # A pixel is tested in both subiterations, and again only after a neighbour is deleted.
    retried = pending[:0]
    side, offsets = 0, _compute_flat_offsets(mask)
    is_unqueued = is_foreground.copy()
    while pending.size or retried.size:
        pixels = np.concatenate([pending, retried])
        removed = pixels.compress(_create_deletion_table()[side].take(codes[pixels]))
        is_unqueued[pending] = True
        is_foreground[removed] = is_unqueued[removed] = False
        affected = []
        for bit, offset in enumerate(offsets):
            neighbours = removed - offset
            codes[neighbours] -= 1 << bit
            affected.append(neighbours.compress(is_unqueued[neighbours]))
            is_unqueued[affected[-1]] = False
        retried = pending.compress(is_unqueued[pending])
        pending, side = np.concatenate(affected), 1 - side
    return np.flatnonzero(is_foreground)


def assign_pixels_to_skeleton(
    pixels: NDArray[np.intp], mask: NDArray[np.bool_]
) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """The mask pixels that are connected to the distinct `pixels`, and for each the index of the nearest of those."""
    is_unassigned = mask.flatten()
    is_unassigned[pixels] = False
    front, source_indices = pixels, np.arange(len(pixels))
    visited, assignments = [front], [source_indices]
    offsets = _compute_flat_offsets(mask)
    while front.size:
        next_fronts, next_source_indices = [], []
        # Diagonal steps on every other pass make the front an octagon, which is nearly a circle.
        for offset in offsets[::2] if len(assignments) % 2 else offsets[::2] + offsets[1::2]:
            (advancing,) = is_unassigned[front + offset].nonzero()
            next_fronts.append(front[advancing] + offset)
            next_source_indices.append(source_indices[advancing])
            is_unassigned[next_fronts[-1]] = False
        front, source_indices = np.concatenate(next_fronts), np.concatenate(next_source_indices)
        visited.append(front)
        assignments.append(source_indices)
    return np.concatenate(visited), np.concatenate(assignments)


def _compute_flat_offsets(mask: NDArray[np.bool_]) -> list[int]:
    return [y * mask.shape[1] + x for x, y in _NEIGHBOUR_OFFSETS]


@cache
def _create_deletion_table() -> NDArray[np.bool_]:
    """(side, code): whether a pixel may be deleted, in each of the two subiterations."""
    neighbours = (np.arange(256) >> np.arange(8)[:, None] & 1).astype(bool)
    edge, corner = neighbours[::2], neighbours[1::2]
    next_edge = np.roll(edge, -1, axis=0)
    is_simple = (~edge & (corner | next_edge)).sum(axis=0) == 1
    neighbour_count = np.minimum((edge | corner).sum(axis=0), (corner | next_edge).sum(axis=0))
    is_protected = np.stack(
        [(neighbours[k + 1] | neighbours[k + 2] | ~neighbours[k - 1]) & neighbours[k] for k in (0, 4)]
    )
    return is_simple & (neighbour_count >= 2) & (neighbour_count <= 3) & ~is_protected
