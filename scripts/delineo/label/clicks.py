"""Orders clicked points into a polygon."""

import numpy as np

from delineo.core.errors import InputError
from delineo.geometry.polygons import Curve, compute_area_and_centroid

MAX_CLICKS = 200


def create_polygon_from_clicks(clicks: Curve) -> Curve:
    """A short closed path through (points, 2), which does not cross itself or depend on their order.

    The points are sorted by angle around their centroid. Subpaths are reversed while that shortens the path (2-opt),
    which handles a concave shape whose centroid lies outside it.
    """
    points = np.unique(clicks, axis=0)
    if len(points) > MAX_CLICKS:
        raise InputError(
            f"Click at most {MAX_CLICKS} points, not {len(points)}, or give the contour in order as `polygon`."
        )
    path = sorted((complex(x, y) for x, y in points), key=lambda z: np.angle(z - complex(*points.mean(0))))
    is_shortened = True
    while is_shortened:
        is_shortened = False
        for i in range(len(path) - 2):
            for j in range(i + 2, len(path)):
                a, b, c, d = path[i], path[i + 1], path[j], path[(j + 1) % len(path)]
                if abs(a - c) + abs(b - d) < (abs(a - b) + abs(c - d)) * (1 - 1e-9):
                    path[i + 1 : j + 1] = path[j:i:-1]
                    is_shortened = True
    polygon = np.column_stack([np.real(path), np.imag(path)])
    if compute_area_and_centroid(polygon)[0] < 1:
        raise InputError("The clicked points enclose nothing: click around the boundary.")
    return polygon
