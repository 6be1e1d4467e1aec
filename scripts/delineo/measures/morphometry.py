"""Measurements of a vessel tree from its mask, in square pixels. Points are (x, y), with pixel centres at integers."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from delineo.core.errors import InputError
from delineo.measures.overlap import validate_shapes
from delineo.measures.vessel_tree import VesselTree, trace_vessel_tree


@dataclass(frozen=True)
class Segment:
    """A stretch of vessel from one end or branch point to the next."""

    start_x: float
    start_y: float
    end_x: float
    end_y: float
    length: float
    calibre: float
    """Mean width."""
    tortuosity: float | None
    """Length over the straight distance between the ends. `None` for a loop, which ends where it starts."""


@dataclass(frozen=True)
class Morphometry:
    """The result of `measure_vessels`. The means and the dimension are `None` without a centre line."""

    density: float
    """The fraction of the field of view that is vessel."""
    length: float
    """Of the whole centre line."""
    calibre: float | None
    """The segments' mean, weighted by length."""
    tortuosity: float | None
    """The segments' mean, weighted by length, without loops."""
    fractal_dimension: float | None
    """Of the centre line, by box counting."""
    end_points: int
    branch_points: int
    """Forks and crossings, each counted once."""
    segments: tuple[Segment, ...]
    """Longest first, as in `tree.chain_order`."""
    tree: VesselTree = field(compare=False, repr=False)


def measure_vessels(
    mask: NDArray[np.bool_],
    field_of_view: NDArray[np.bool_],
    *,
    probability: NDArray[np.float32] | None = None,
    threshold: float | None = 0.5,
) -> Morphometry:
    """Measure the part of a (rows, columns) vessel mask that lies in the field of view.

    `probability` and `threshold` give sub-pixel widths, as in `trace_vessel_tree`. A mask that is empty, or holds only
    specks, has no centre line and so no segments.
    """
    if mask.ndim != 2:
        raise InputError(f"Expected a mask of shape (rows, columns), but got {mask.shape}.")
    validate_shapes(mask, field_of_view=field_of_view, probability=probability)
    mask = np.logical_and(mask, field_of_view)
    fov_area = int(np.count_nonzero(field_of_view))
    density = int(np.count_nonzero(mask)) / max(fov_area, 1)
    tree = trace_vessel_tree(mask, probability, threshold)
    line = tree.line
    if not line.links.size:
        return Morphometry(density, 0.0, None, None, None, 0, 0, (), tree)

    start, end = line.position[line.ends]
    tortuosity = tree.chain_tortuosity
    columns = [start.real, start.imag, end.real, end.imag, line.chain_length, tree.chain_width, tortuosity]
    table = np.array(columns, dtype=object)
    table[-1, np.isnan(tortuosity)] = None
    return Morphometry(
        density=density,
        length=float(line.chain_length.sum()),
        calibre=tree.compute_calibre(),
        tortuosity=tree.compute_tortuosity(),
        fractal_dimension=tree.compute_fractal_dimension(2 * np.sqrt(fov_area / np.pi)),
        end_points=int(np.count_nonzero(line.degree == 1)),
        branch_points=int(np.count_nonzero(line.degree > 2)),
        segments=tuple(Segment(*row) for row in table.T[tree.chain_order].tolist()),
        tree=tree,
    )
