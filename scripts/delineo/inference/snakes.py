"""The snakes of all classes and images of a batch, evolved in one call on the device that holds the fields."""

from collections.abc import Mapping, Sequence

import numpy as np

from delineo.contours.snake import convert_to_numpy, evolve_snakes, get_array_namespace, resample_contours
from delineo.core.config import SnakeConfig
from delineo.geometry.polygons import Curve, compute_area
from delineo.inference.prediction import Prediction, SnakeResult


def evolve_class_contours(
    predictions: Sequence[Prediction],
    initial_contours: Sequence[Mapping[str, list[Curve]]],
    config: SnakeConfig,
    min_areas: Mapping[str, float],
) -> list[dict[str, SnakeResult]]:
    """Evolve each prediction's `initial_contours` in the field of their class; without one, they stay as they are.

    A snake whose area ends below its class's entry in `min_areas`, in grid pixels, has collapsed and is dropped.
    """
    results = [{name: SnakeResult(group, group) for name, group in item.items()} for item in initial_contours]
    groups = [
        (index, name, contours)
        for index, item in enumerate(initial_contours)
        for name, contours in item.items()
        if contours and name in predictions[index].fields and config.max_steps
    ]
    if not groups:
        return results
    fields = [predictions[index].fields[name] for index, name, _ in groups]
    xp, device = get_array_namespace(fields[0]), fields[0].device
    shape = np.max([field.shape for field in fields], 0).tolist()
    padded_fields = xp.zeros((len(fields), *shape), dtype=xp.float32, device=device)
    for padded_field, field in zip(padded_fields, fields, strict=True):
        padded_field[:, : field.shape[1], : field.shape[2]] = field
    field_indices = np.repeat(np.arange(len(groups)), [len(contours) for *_, contours in groups])
    curves = np.concat([resample_contours(curve[None], config.points) for *_, contours in groups for curve in contours])
    snakes = evolve_snakes(padded_fields, curves, config, image_indices=xp.asarray(field_indices, device=device))
    final_curves, converged = convert_to_numpy(snakes.curves).astype(np.float64), convert_to_numpy(snakes.converged)
    for field_index, (index, name, contours) in enumerate(groups):
        is_member = field_indices == field_index
        final_contours = [curve for curve in final_curves[is_member] if compute_area(curve) >= min_areas[name]]
        results[index][name] = SnakeResult(contours, final_contours, bool(converged[is_member].all()))
    return results
