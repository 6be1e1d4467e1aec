"""A batch of closed snakes (Kass et al. 1988) in given force fields.

Each step is semi-implicit,

    x ← (I + τA)⁻¹ (x + τ F(x) + p n),    F = v / (|v| + softness),

where A is the cyclic matrix of tension α and rigidity β, and v is the field, sampled bilinearly. A alone shrinks
a curve. With `preserve_area`, the uniform pressure p along the normals n cancels that; otherwise p is 0.

The same code runs on arrays and on tensors on any device: it uses only the functions that NumPy and torch share, and
the primitives that `numpy_ops` and `torch_ops` both provide.
"""

from functools import cache
from importlib import import_module
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from delineo.contours import numpy_ops
from delineo.core.config import SnakeConfig

type Array = Any

RESAMPLING_INTERVAL = 10
"""Steps between two resamplings of a snake, each of which is followed by a test of convergence."""


class SnakeBatch(NamedTuple):
    curves: Array
    """(snakes, points, 2) as (x, y)."""
    converged: Array
    """(snakes,), false where a snake was still moving at its last step."""


def get_array_namespace(array: Array) -> Any:
    """The module `numpy` or `torch`, by the type of `array`."""
    return np if isinstance(array, np.ndarray) else import_module("torch")


def convert_to_numpy(array: Array) -> NDArray[Any]:
    return array if isinstance(array, np.ndarray) else array.numpy(force=True)


def _get_backend(array: Array) -> Any:
    return numpy_ops if isinstance(array, np.ndarray) else import_module("delineo.contours.torch_ops")


@cache
def _compute_smoothing_taps(point_count: int, tension: float, rigidity: float) -> tuple[float, ...]:
    """(I + τA)⁻¹ as the taps of a cyclic filter, from A's eigenvalues."""
    eigenvalues = 2 - 2 * np.cos(2 * np.pi * np.fft.rfftfreq(point_count))
    response = 1 / (1 + tension * eigenvalues + rigidity * eigenvalues**2)
    half_taps = np.fft.irfft(response, point_count)[: point_count // 2 + 1]
    if point_count % 2 == 0:
        half_taps[-1] /= 2  # The opposite point occurs on both sides.
    # The tension is the filter's second moment. The outer taps that together give 0.05% of it are omitted.
    moments = np.cumsum(np.abs(half_taps) * np.arange(len(half_taps)) ** 2)
    half_taps = half_taps[: np.argmax(moments >= 0.9995 * moments[-1] - 1e-9) + 1]
    taps = np.concat([half_taps[:0:-1], half_taps])
    return tuple(taps / taps.sum())


def _resample_planes(x: Array, point_count: int) -> Array:
    """`resample_contours` for planes of x and y, (2, snakes, vertices)."""
    xp, backend = get_array_namespace(x), _get_backend(x)
    closed = xp.concat([x, x[..., :1]], axis=2)
    # The minimum length also replaces NaN, which would corrupt the search for the other curves.
    side_lengths = xp.fmax(backend.compute_norm(closed[..., 1:] - x), xp.full((), 1e-9, dtype=x.dtype, device=x.device))
    return backend.interpolate_by_arc_length(closed, side_lengths, point_count)


def resample_contours(curves: Array, point_count: int) -> Array:
    """Space `point_count` points evenly along closed polygons (snakes, vertices, 2)."""
    xp = get_array_namespace(curves)
    return xp.stack([*_resample_planes(xp.moveaxis(curves, 2, 0), point_count)], 2)


def _compute_normals(x: Array) -> Array:
    """The central differences of planes (2, snakes, points), rotated by 90° and not normalised."""
    xp = get_array_namespace(x)
    padded = xp.concat([x[..., -1:], x, x[..., :1]], axis=2)
    return xp.stack([padded[1, :, 2:] - padded[1, :, :-2], padded[0, :, :-2] - padded[0, :, 2:]])


def evolve_snakes(
    fields: Array, curves: Array, config: SnakeConfig, *, image_indices: Array | None = None
) -> SnakeBatch:
    """Move `curves` (snakes, points, 2) through `fields` (images, 2, rows, columns) until they converge.

    `image_indices` gives each snake's image; by default snake i lies in image i. A converged snake is not updated, so
    its result does not depend on the rest of the batch. On an accelerator nothing synchronises with the device, and
    after a first call with the same `config` nothing is copied to it, so a CUDA graph can capture the whole call.
    """
    if fields.ndim != 4 or fields.shape[1] != 2 or curves.ndim != 3 or curves.shape[2] != 2:
        raise ValueError(
            "Expected fields (images, 2, rows, columns) and curves (snakes, points, 2), "
            f"got {tuple(fields.shape)} and {tuple(curves.shape)}."
        )
    xp, device = get_array_namespace(fields), fields.device
    snake_count, point_count, _ = curves.shape
    image_indices = xp.arange(snake_count, device=device) if image_indices is None else image_indices
    snakes = SnakeBatch(
        xp.asarray(curves, dtype=xp.float32, device=device, copy=True),
        xp.zeros(snake_count, dtype=xp.bool, device=device),
    )
    group_size = max(_get_backend(fields).MAX_GROUP_POINTS // point_count, 1)
    for start in range(0, snake_count, group_size):
        group = slice(start, min(start + group_size, snake_count))
        planes = xp.moveaxis(snakes.curves[group], 2, 0)
        _iterate_until_converged(fields, image_indices[group], planes, snakes.converged[group], config)
    return snakes


def _iterate_until_converged(
    fields: Array, image_indices: Array, curves: Array, converged: Array, config: SnakeConfig
) -> None:
    """Update `curves`, which are planes of x and y, and `converged` in place."""
    xp, backend, device = get_array_namespace(fields), _get_backend(fields), fields.device
    point_count, result = curves.shape[2], xp.stack([*curves])
    x, lower_bound, upper_bound = xp.zeros((3, *curves.shape), dtype=xp.float32, device=device)
    upper_bound[0] += fields.shape[3] - 1.001
    upper_bound[1] += fields.shape[2] - 1.001
    sample_fields = backend.create_sampler(fields, image_indices, x)
    taps = _compute_smoothing_taps(point_count, config.step * config.alpha, config.step * config.beta)
    smooth_curves = backend.create_smoother(taps, x)
    softness, step = (xp.full((), value, dtype=xp.float32, device=device) for value in (config.softness, config.step))
    for first_step in range(0, config.max_steps, RESAMPLING_INTERVAL):
        step_count = min(RESAMPLING_INTERVAL, config.max_steps - first_step)
        x[...] = previous = _resample_planes(result, point_count)
        if config.preserve_area:
            # The pressure is the mean normal displacement of one smoothing, reversed.
            smooth_curves()
            normals = _compute_normals(previous)
            area_loss, weight = (((vectors * normals).sum(0).sum(1)) for vectors in (previous - x, normals))
            pressure = normals * (area_loss / (weight + 1e-9))[:, None]
            x[...] = previous
        for _ in range(step_count):
            xp.minimum(xp.maximum(x, lower_bound, out=x), upper_bound, out=x)
            v = sample_fields()
            gain = backend.compute_norm(v)
            gain += softness
            v *= xp.divide(step, gain, out=gain)
            x += v
            if config.preserve_area:
                x += pressure
            smooth_curves()
        # Tangential movement does not change the curve, so only the normal component counts.
        normals = _compute_normals(x)
        distances = abs(((x - previous) * normals).sum(0)) / (backend.compute_norm(normals) + 1e-9)
        result = xp.where(converged[:, None], result, x)
        converged |= distances.sum(1) < config.tolerance * step_count * point_count
        if str(device) == "cpu" and converged.all():
            break
    curves[...] = result
