"""PNG plots of training and evaluation runs. They avoid pyplot, which has global state and opens windows."""

from __future__ import annotations

import math
import textwrap
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.text import Text
from matplotlib.ticker import MaxNLocator
from numpy.typing import ArrayLike, NDArray

from delineo.core.errors import InputError
from delineo.io.atomic import create_atomic_path
from delineo.measures.overlap import validate_shapes

# Distinguishable with colour vision deficiency, on greyscale scans and on fundus photographs.
_RESULT_COLOUR, _REFERENCE_COLOUR, _DATA_COLOUR = "#ffd21f", "#2ec7ff", "#0b63a8"
_ARROWS_PER_ROW = 36
_MAX_GALLERY_SIDE = 800


@dataclass(frozen=True, eq=False)
class GalleryItem:
    """One image, grey or RGB, with its predicted and reference masks at the same size."""

    title: str
    pixels: NDArray[np.uint8]
    predicted: NDArray[np.bool_]
    reference: NDArray[np.bool_]


def plot_area_scatter(reference: ArrayLike, predicted: ArrayLike, *, label: str, path: Path) -> None:
    """Predicted against reference values, with the line of equality. `label` names the quantity and its unit."""
    x, y = _convert_paired_values(reference, predicted)
    figure, (axes,) = _create_panels(1, size=(5, 5))
    axes.scatter(x, y, s=14, color=_DATA_COLOUR, alpha=0.6, linewidths=0)
    limits = min(axes.get_xlim()[0], axes.get_ylim()[0]), max(axes.get_xlim()[1], axes.get_ylim()[1])
    axes.plot(limits, limits, color="grey", linewidth=1, zorder=0)
    correlation = f", r = {np.corrcoef(x, y)[0, 1]:.3f}" if len(x) > 1 and np.ptp(x) and np.ptp(y) else ""
    axes.set(xlim=limits, ylim=limits, aspect="equal", xlabel="Reference", ylabel="Predicted")
    axes.set_title(f"{label}\nn = {len(x)}{correlation}")
    _save_figure(figure, path)


def plot_bland_altman(reference: ArrayLike, predicted: ArrayLike, *, label: str, path: Path) -> None:
    """Each pair's difference against its mean, with the bias and the 95% limits of agreement."""
    x, y = _convert_paired_values(reference, predicted)
    difference = y - x
    figure, (axes,) = _create_panels(1, size=(6.5, 4.5))
    axes.scatter((x + y) / 2, difference, s=14, color=_DATA_COLOUR, alpha=0.6, linewidths=0)
    if len(x) > 1:
        bias, half_width = difference.mean(), 1.96 * difference.std(ddof=1)
        low, high = bias - half_width, bias + half_width
        axes.axhline(bias, color="black", linewidth=1, label=f"Bias {bias:+,.2f}")
        axes.axhline(low, color="grey", linestyle="--", label=f"95% limits {low:+,.2f} to {high:+,.2f}")
        axes.axhline(high, color="grey", linestyle="--")
        figure.legend(loc="outside lower center", ncols=2, frameon=False)
    axes.set(title=f"{label}\nn = {len(x)}", xlabel="Mean of predicted and reference", ylabel="Predicted − reference")
    _save_figure(figure, path)


def plot_training_curves(history: Sequence[Mapping[str, float]], path: Path) -> None:
    """One panel for `loss` and one for every other key, against `epoch`. A row may lack any key but `epoch`."""
    names = dict.fromkeys(["loss", *(name for row in history for name in row if name != "epoch")])
    figure, panels = _create_panels(len(names), size=(3.8, 2.8))
    for axes, name in zip(panels, names, strict=True):
        rows = [row for row in history if row.get(name) is not None]
        values = [row[name] for row in rows]
        axes.plot([row["epoch"] for row in rows], values, color=_DATA_COLOUR, marker="." if len(rows) < 60 else "")
        axes.set(title=name, xlabel="Epoch")
        axes.xaxis.set_major_locator(MaxNLocator("auto", integer=True, min_n_ticks=1))
        axes.grid(alpha=0.3)
        if axes is not panels[0]:
            axes.sharex(panels[0])
    _save_figure(figure, path)


def plot_case_gallery(cases: Sequence[GalleryItem], path: Path) -> None:
    """Plot each case's image with both contours, in the order of `cases`. Small masks are cropped and magnified."""
    max_aspect = max((case.pixels.shape[0] / case.pixels.shape[1] for case in cases), default=0.5)
    figure, panels = _create_panels(max(len(cases), 1), size=(4.5, 4.5 * min(max_aspect, 1.5) + 0.8))
    for axes in panels:
        axes.set_axis_off()
    for axes, case in zip(panels, cases, strict=False):
        validate_shapes(np.atleast_3d(case.pixels)[..., 0], predicted=case.predicted, reference=case.reference)
        crop = _compute_crop(case.predicted | case.reference)
        axes.imshow(case.pixels[crop], cmap="gray", vmin=0, vmax=255)
        for mask, colour, width in ((case.reference, _REFERENCE_COLOUR, 1.3), (case.predicted, _RESULT_COLOUR, 0.9)):
            # The zero padding closes a contour that touches the image border.
            padded_mask = np.pad(mask[crop], 1)
            if padded_mask.any():
                y, x = (np.arange(size) - 1 for size in padded_mask.shape)
                axes.contour(x, y, padded_mask, levels=[0.5], colors=colour, linewidths=width)
        axes.set_title(textwrap.fill(case.title, 48), fontsize=10)
    _add_legend(figure, reference_label="Reference", result_label="Predicted")
    _save_figure(figure, path)


def plot_force_field(
    image: NDArray, field: NDArray, initial_contours: Sequence[NDArray], final_contours: Sequence[NDArray], path: Path
) -> None:
    """Plot the force field's vectors, its magnitude, and the snakes' initial and final contours.

    `image` is (h, w) or (h, w, 3) on any scale, `field` is (2, h, w) with x before y, and each closed curve is
    (n, 2) points (x, y).
    """
    height, width = image.shape[:2]
    if field.shape != (2, height, width):
        raise InputError(f"field must have shape {(2, height, width)}; got {field.shape}.")
    normalised_image = (image.astype(np.float32) - image.min()) / (np.ptp(image) or 1)
    magnitude = np.hypot(field[0], field[1])
    max_magnitude = float(magnitude.max()) or 1.0
    figure, (arrow_axes, magnitude_axes, contour_axes) = _create_panels(3, size=(5, 5 * min(height / width, 1.5) + 0.7))
    for axes, title in ((arrow_axes, "Force field"), (magnitude_axes, "Magnitude"), (contour_axes, "Contours")):
        axes.set_axis_off()
        axes.set_title(title)

    step = math.ceil(max(height, width) / _ARROWS_PER_ROW)
    y, x = np.mgrid[step // 2 : height : step, step // 2 : width : step]
    arrow_axes.imshow(normalised_image * 0.6, cmap="gray", vmin=0, vmax=1)
    # Lengths follow the square root of the magnitude, so that weak vectors far from an edge stay visible.
    u, v = field[:, y, x] / np.sqrt(np.maximum(magnitude[y, x], 1e-12) * max_magnitude)
    arrow_axes.quiver(
        x, y, u, v, color=_RESULT_COLOUR, angles="xy", scale_units="xy", scale=0.8 / step, width=0.003, pivot="mid"
    )
    magnitude_image = magnitude_axes.imshow(magnitude, cmap="magma", vmin=0, vmax=max_magnitude)
    figure.colorbar(magnitude_image, cax=magnitude_axes.inset_axes((1.02, 0, 0.03, 1)))
    contour_axes.imshow(normalised_image, cmap="gray", vmin=0, vmax=1)
    contour_axes.autoscale(False)
    for contours, colour in ((initial_contours, _REFERENCE_COLOUR), (final_contours, _RESULT_COLOUR)):
        for curve in contours:
            contour_axes.plot(*np.vstack([curve, curve[:1]]).T, color=colour, linewidth=1.2)
    _add_legend(figure, reference_label="Initial contour", result_label="Final contour")
    _save_figure(figure, path)


def _compute_crop(mask: NDArray[np.bool_]) -> tuple[slice, ...]:
    """Slices of a crop with the aspect ratio of `mask` and a margin around its foreground, subsampled if large."""
    shape = np.array(mask.shape)
    start, size = shape * 0, shape
    if mask.any():
        low, high = np.array([np.flatnonzero(mask.any(axis=axis))[[0, -1]] for axis in (1, 0)]).T
        size = np.ceil(shape * np.clip(2 * ((high - low + 1) / shape).max(), 0.25, 1)).astype(int)
        start = np.clip((low + high + 1 - size) // 2, 0, shape - size)
    step = math.ceil(size.max() / _MAX_GALLERY_SIDE)
    return tuple(slice(first, first + count, step) for first, count in zip(start, size, strict=True))


def _convert_paired_values(
    reference: ArrayLike, predicted: ArrayLike
) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    x, y = np.asarray(reference, np.float64), np.asarray(predicted, np.float64)
    validate_shapes(x, predictions=y)
    if invalid_count := np.count_nonzero(~np.isfinite(np.append(x, y))):
        raise InputError(f"reference and predicted must be finite; got {invalid_count} other values.")
    return x, y


def _create_panels(count: int, *, size: tuple[float, float]) -> tuple[Figure, list[Axes]]:
    """A figure of `count` panels, at most three to a row, each `size` inches wide and high."""
    columns = 2 if count == 4 else min(count, 3)
    rows = math.ceil(count / columns)
    figure = Figure(figsize=(columns * size[0], rows * size[1]), layout="constrained")
    return figure, [figure.add_subplot(rows, columns, index + 1) for index in range(count)]


def _add_legend(figure: Figure, *, reference_label: str, result_label: str) -> None:
    handles = [Line2D([], [], color=colour, linewidth=3) for colour in (_REFERENCE_COLOUR, _RESULT_COLOUR)]
    figure.legend(handles, [reference_label, result_label], loc="outside lower center", ncols=2, frameon=False)


def _save_figure(figure: Figure, path: Path) -> None:
    for text in figure.findobj(Text):
        text.set_parse_math(False)  # A file name may contain dollar signs.
    with create_atomic_path(path) as temporary:
        figure.savefig(temporary, format="png", dpi=120, bbox_inches="tight")
