"""The Ignite handler that runs snakes on GVF-Net's output and scores them, on the tensors' device."""

import math
from collections.abc import Callable, Mapping
from typing import Any

import ignite.distributed as idist
import msgspec
import torch
from ignite.engine import Engine, Events
from torch import Tensor

from delineo.contours.snake import evolve_snakes, resample_contours
from delineo.contours.tensor_geometry import (
    compute_hausdorff_distances,
    compute_perimeters,
    fit_ellipse_contours,
    rasterise_contours,
    trace_largest_contours,
)
from delineo.core.config import SnakeConfig

METRIC_NAMES = ("aol", "dsc", "hd_px", "df_px", "adf_px", "hd_mm", "df_mm", "adf_mm")
_POINT_COUNT = 256
"""Of the polygons on which lengths are measured. A circle's is 0.003% shorter than the circle."""


def _validate_shapes(pred: Tensor, label: Tensor, pixel_size: Tensor | None) -> None:
    if pred.ndim != 4 or pred.shape[1] < 3:
        raise ValueError(f"Expected pred of shape (batch, 3, rows, columns), got {tuple(pred.shape)}.")
    if label.ndim != 4 or (len(label), *label.shape[2:]) != (len(pred), *pred.shape[2:]):
        raise ValueError(f"Expected label of shape {(len(pred), 1, *pred.shape[2:])}, got {tuple(label.shape)}.")
    if pixel_size is not None and pixel_size.shape != (len(pred), 2):
        raise ValueError(f"Expected pixel_size of shape {(len(pred), 2)}, got {tuple(pixel_size.shape)}.")


def _stack_items(output: Any) -> Mapping[str, Any]:
    """A batch as one dictionary, also if a MONAI engine has decollated it into a list."""
    if isinstance(output, Mapping):
        return output
    keys = [key for key in ("pred", "label", "pixel_size") if isinstance(output[0], Mapping) and key in output[0]]
    return {key: torch.stack([torch.as_tensor(item[key]) for item in output]) for key in keys}


class SnakeEvaluationHandler:
    """Runs a snake for each image of an engine's output, and sets the mean scores in `engine.state.metrics`.

    The output is a dictionary, or a list of one for each image:

    - `pred` (batch, 3, rows, columns): the field's x and y components, and the region's logit. Of a network with
      several classes, the first two channels and the last are used, which are the main class's.
    - `label` (batch, 1, rows, columns) or (batch, rows, columns), from 0 to 1 or to 255.
    - `pixel_size` (batch, 2), optional: millimetres along x (columns) and y (rows). It may be in the engine's batch.

    The snake starts on the largest region. `aol` (area overlap) and `dsc` (Dice) compare its interior with the label.
    `hd_mm` is the Hausdorff distance to the label's largest contour. `df_mm` and `adf_mm` are the signed and absolute
    differences between the circumferences of the ellipses fitted to both contours. `hd_px`, `df_px` and `adf_px` are
    the same in pixels; without `pixel_size` the millimetres are not set.

    A missed object scores 0, the image's diagonal and the label's whole circumference. An empty label has no lengths,
    and with an empty prediction it has no score. Only the sums of an epoch are copied to the host, after they were
    added over all processes.

    Args:
        snake: a `SnakeConfig`, or a mapping of its fields.
        threshold: the probability at which the initial contour is traced.
        min_area: smaller regions, in pixels, are not objects.
        fit_ellipse: start from the region's ellipse, and score the snake's ellipse, as for the fetal head.
        output_transform: maps `engine.state.output` to the output described above.
        prefix: is prepended to each metric's name.
    """

    def __init__(
        self,
        snake: SnakeConfig | Mapping[str, Any] | None = None,
        *,
        threshold: float = 0.5,
        min_area: float = 12,
        fit_ellipse: bool = False,
        output_transform: Callable[[Any], Any] = lambda output: output,
        prefix: str = "",
    ) -> None:
        if not 0 < threshold < 1:
            raise ValueError(f"threshold must be between 0 and 1, got {threshold}.")
        self.snake = msgspec.convert(snake or {}, SnakeConfig)
        self.threshold, self.min_area, self.fit_ellipse = threshold, min_area, fit_ellipse
        self.output_transform, self.prefix = output_transform, prefix
        self.reset_totals()

    def attach(self, engine: Engine) -> None:
        engine.add_event_handler(Events.EPOCH_STARTED, self.reset_totals)
        engine.add_event_handler(Events.ITERATION_COMPLETED, self.update_totals)
        engine.add_event_handler(Events.EPOCH_COMPLETED, self.set_metrics)

    def reset_totals(self) -> None:
        self.totals: Tensor | None = None
        """The sum and the count (2, metrics) of each of `METRIC_NAMES`."""

    def update_totals(self, engine: Engine) -> None:
        output = _stack_items(self.output_transform(engine.state.output))
        pixel_size, batch = output.get("pixel_size"), engine.state.batch
        if pixel_size is None and isinstance(batch, Mapping | list):
            pixel_size = _stack_items(batch).get("pixel_size")
        scores = torch.stack([*self.compute_scores(output["pred"], output["label"], pixel_size).values()])
        totals = torch.stack([scores.nansum(1), (~scores.isnan()).sum(1, dtype=scores.dtype)])
        self.totals = totals if self.totals is None else self.totals + totals

    def set_metrics(self, engine: Engine) -> None:
        totals = torch.zeros(2, len(METRIC_NAMES)) if self.totals is None else self.totals
        for name, total, count in zip(METRIC_NAMES, *torch.as_tensor(idist.all_reduce(totals)).tolist(), strict=True):
            if count:
                engine.state.metrics[self.prefix + name] = total / count
            else:
                engine.state.metrics.pop(self.prefix + name, None)

    @torch.no_grad()
    def compute_scores(self, pred: Tensor, label: Tensor, pixel_size: Tensor | None = None) -> dict[str, Tensor]:
        """Each of `METRIC_NAMES` as (batch,) on the device of `pred`, with NaN where a score does not apply."""
        # MONAI's MetaTensor would copy its metadata in each operation.
        pred, label = (
            torch.as_tensor(tensor, dtype=torch.float32, device=pred.device).as_subclass(Tensor)
            for tensor in (pred, label[:, None] if label.ndim == 3 else label)
        )
        if pixel_size is not None:
            pixel_size = torch.as_tensor(pixel_size, dtype=torch.float32, device=pred.device).as_subclass(Tensor)
        _validate_shapes(pred, label, pixel_size)
        label = label[:, 0] / label[:, 0].amax((1, 2), keepdim=True).clamp(min=1)
        rows, columns = label.shape[1:]

        predicted, has_prediction = self._run_snakes(pred)
        predicted_ellipses = fit_ellipse_contours(predicted, _POINT_COUNT)
        has_prediction &= predicted_ellipses.isfinite().flatten(1).all(1)
        expected, label_areas = trace_largest_contours(label, 0.5)
        expected = resample_contours(expected, _POINT_COUNT)
        expected_ellipses = fit_ellipse_contours(expected, _POINT_COUNT)
        if self.fit_ellipse:
            predicted = predicted_ellipses

        mask, label_mask = rasterise_contours(predicted, (rows, columns)) & has_prediction[:, None, None], label > 0.5
        intersections, unions = (mask & label_mask).sum((1, 2)), (mask | label_mask).sum((1, 2))
        scores = [intersections / unions, 2 * intersections / (unions + intersections)]
        for scale in (pred.new_ones(len(pred), 2), pixel_size):
            if scale is None:
                scores += [torch.full_like(scores[0], math.nan)] * 3
                continue
            diagonals, scale = torch.hypot(scale[:, 0] * columns, scale[:, 1] * rows), scale[:, None]
            distances = compute_hausdorff_distances(predicted * scale, expected * scale)
            circumferences = compute_perimeters(predicted_ellipses * scale).where(has_prediction, 0)
            differences = circumferences - compute_perimeters(expected_ellipses * scale)
            lengths = distances.where(has_prediction, diagonals), differences, differences.abs()
            scores += [values.where(label_areas > 0, math.nan) for values in lengths]
        return dict(zip(METRIC_NAMES, scores, strict=True))

    def _run_snakes(self, pred: Tensor) -> tuple[Tensor, Tensor]:
        """The final contours (batch, points, 2), and whether each image has a region (batch,)."""
        contours, areas = trace_largest_contours(pred[:, -1].sigmoid(), self.threshold)
        contours = resample_contours(contours, self.snake.points)
        if self.fit_ellipse:
            contours = fit_ellipse_contours(contours, self.snake.points).nan_to_num_(0, 0, 0)
        return evolve_snakes(pred[:, :2], contours, self.snake).curves, areas >= max(self.min_area, 1)
