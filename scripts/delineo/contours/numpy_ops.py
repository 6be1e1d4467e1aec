"""The snake's primitives for NumPy arrays. Points are float32 planes of x and y: (2, snakes, points)."""

from collections.abc import Callable
from functools import cache
from itertools import groupby

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

type Planes = NDArray[np.float32]

MAX_GROUP_POINTS = 4500
"""The field values under more points than this would not stay in a core's cache."""
MAX_SIDE = 2**15 - 2
"""OpenCV's `remap` accepts no more rows or columns."""
_MAX_STACK_ROWS = 2**13
"""Below this, float32 represents every multiple of 1/1024 pixel. Adding it to a row rounds to such a multiple."""


def interpolate_by_arc_length(vertices: NDArray, side_lengths: NDArray, point_count: int) -> NDArray:
    """Evenly spaced points on polylines `vertices` (2, snakes, n + 1) with positive `side_lengths` (snakes, n)."""
    knots = np.zeros(vertices.shape[1:])
    np.cumsum(side_lengths, 1, np.float64, knots[:, 1:])
    # Each curve gets its own interval of one axis, so that one search serves all. From 2²⁰ on, all round equally.
    offsets = np.arange(2**20, 2**20 + 2 * len(knots), 2, dtype=np.float64)[:, None]
    knots /= knots[:, -1:].copy()
    knots += offsets
    values = np.empty(knots.shape, np.complex128)
    values.real, values.imag = vertices
    points = np.interp(np.arange(point_count) / point_count + offsets, knots.reshape(-1), values.reshape(-1))
    return np.array([points.real, points.imag], vertices.dtype)


def compute_norm(vectors: Planes) -> Planes:
    """Faster than `numpy.hypot`. OpenCV's `magnitude` is not repeatable: its last bit depends on the address."""
    squares = vectors * vectors
    total = squares[0]
    total += squares[1]
    return np.sqrt(total, out=total)


def create_sampler(fields: NDArray[np.floating], image_indices: NDArray[np.integer], x: Planes) -> Callable[[], Planes]:
    """A function that samples the fields bilinearly at the current `x`. Each call overwrites the previous result.

    The fields' planes are stacked vertically in memory, so one `remap` of such a stack serves many images. Each
    component is sampled separately, because with two channels OpenCV rounds positions to 1/32 pixel.
    """
    image_count, _, rows, columns = fields.shape
    if max(rows, columns) > MAX_SIDE:
        raise ValueError(f"Expected fields of at most {MAX_SIDE} rows and columns, got {rows} and {columns}.")
    y, stack_y, offsets, samples = x[1], np.empty_like(x[1]), np.empty_like(x[1]), np.empty_like(x)
    images_per_stack, remap_arguments, end = max(_MAX_STACK_ROWS // (2 * rows), 1), [], 0
    image_indices = np.arange(image_count)[image_indices]
    for _, members in groupby((image_indices - image_indices.min()) // images_per_stack):
        group = slice(end, end := end + len(list(members)))
        first, last = image_indices[group].min(), image_indices[group].max()
        stack = np.ascontiguousarray(fields[first : last + 1], np.float32).reshape(-1, columns)
        offsets[group] = 2 * rows * (image_indices[group, None] - first) - _MAX_STACK_ROWS
        for plane, output in zip((stack[:-rows], stack[rows:]), samples, strict=True):
            remap_arguments.append((plane, *(array[group].reshape(1, -1) for array in (x[0], stack_y, output))))
    rounding_term = np.array(_MAX_STACK_ROWS, np.float32)

    def sample_fields() -> Planes:
        # Rounding before the offset makes a snake's forces independent of its image's position in the stack.
        np.add(np.add(y, rounding_term, out=stack_y), offsets, out=stack_y)
        for plane, map_x, map_y, output in remap_arguments:
            cv2.remap(plane, map_x, map_y, cv2.INTER_LINEAR, output)
        return samples

    return sample_fields


@cache
def _create_band_matrix(taps: tuple[float, ...], block_size: int) -> NDArray[np.float32]:
    """The matrix that filters a block of `block_size` points, given with its neighbours on both sides."""
    columns = [np.pad(taps, (index, block_size - 1 - index)) for index in range(block_size)]
    return np.stack(columns, 1).astype(np.float32)


def create_smoother(taps: tuple[float, ...], x: Planes) -> Callable[[], object]:
    """A function that applies the cyclic filter `taps` along each curve of `x`, in place.

    It multiplies blocks of points by a band matrix. OpenCV's filters take longer to set up than this takes to run.
    """
    point_count, radius = x.shape[2], len(taps) // 2
    block_size = next(size for size in range(min(32, point_count), point_count + 1) if point_count % size == 0)
    matrix, lines = _create_band_matrix(taps, block_size), x.reshape(-1, point_count)
    padded = np.empty((len(lines), point_count + 2 * radius), np.float32)
    windows = sliding_window_view(padded, len(matrix), 1)[:, ::block_size].swapaxes(0, 1)
    blocks = lines.reshape(len(lines), -1, block_size).swapaxes(0, 1)

    def smooth_curves() -> None:
        cv2.copyMakeBorder(lines, 0, 0, radius, radius, cv2.BORDER_WRAP, padded)
        np.matmul(windows, matrix, out=blocks)

    return smooth_curves
