"""Answers an inference request with a mask file and the measurements."""

import tempfile
from pathlib import Path
from typing import Annotated, Any, Literal
from uuid import uuid4

import msgspec
import numpy as np
from monailabel.interfaces.tasks.infer_v2 import InferTask, InferType

from delineo.core.errors import InputError
from delineo.io.masks import encode_png
from delineo.io.tables.pixel_sizes import parse_pixel_size
from delineo.label.clicks import create_polygon_from_clicks
from delineo.label.datastore import LabelDatastore, validate_single_frame
from delineo.label.history import FineTuningHistory
from delineo.label.slicer import VoxelIndexMap
from delineo.tasks import get_task

Coordinate = Annotated[float, msgspec.Meta(ge=-1e6, le=1e6)]
Click = Annotated[tuple[Coordinate, ...], msgspec.Meta(min_length=2, max_length=3)]

TOO_FEW_CLICKS = "This is the automatic outline: click three or more points on the boundary to correct it."


class Request(msgspec.Struct):
    image: str
    pixel_size: float | tuple[float, float] | str | None = None
    foreground: frozenset[Click] = frozenset()
    background: frozenset[Click] = frozenset()
    polygon: list[Any] | None = None
    result_extension: Literal[".png", ".nrrd", ".nii", ".nii.gz"] = ".png"

    def __post_init__(self) -> None:
        if self.background:
            raise InputError("a snake has no use for background clicks; put foreground clicks on the boundary")
        if self.foreground and self.polygon:
            raise InputError("give either `foreground` or `polygon`")
        if len({len(click) for click in self.foreground}) > 1:
            raise InputError("give every click as [x, y], or every click as [i, j, k]")


class InferenceTask(InferTask):
    """Returns the mask of the main class, or of `further_class`, which is a label's name and its class."""

    def __init__(
        self,
        history: FineTuningHistory,
        datastore: LabelDatastore,
        infer_type: InferType,
        further_class: tuple[str, str] | None = None,
    ) -> None:
        self.class_name: str | None
        label, self.class_name = further_class or (history.task, None)
        description = f"Outline and measure: {self.class_name or get_task(history.task).structure_name}"
        super().__init__(infer_type, {label: 1}, 2, description, {"pixel_size": ""})
        self.history, self.datastore = history, datastore

    def is_valid(self) -> bool:
        return True

    def __call__(self, request: dict[str, Any]) -> tuple[str, dict[str, Any]]:
        parameters = msgspec.convert(request, Request)
        path, size, polygon = Path(parameters.image), parameters.pixel_size, parameters.polygon
        validate_single_frame(path)
        if size in (None, ""):
            pixel_size: Any = self.datastore.get_listed_pixel_size(path)
        else:
            pixel_size = parse_pixel_size(size) if isinstance(size, str) else size
        if len(parameters.foreground) >= 3:
            clicks = np.array(list(parameters.foreground))
            polygon = create_polygon_from_clicks(
                VoxelIndexMap(path).map_to_pixels(clicks) if clicks.shape[1] == 3 else clicks
            ).tolist()
        segmenter = self.history.get_segmenter()
        result = segmenter(path, pixel_size=pixel_size, polygon=polygon)
        if self.class_name and self.class_name not in result.masks:
            raise InputError(f"The model gives no {self.class_name!r} for this image, only {list(result.masks)}.")
        mask = result.masks[self.class_name] if self.class_name else result.mask

        names = (
            "status",
            "message",
            "measurements",
            "parts",
            "contours",
            "class_contours",
            "pixel_size",
            "doubt",
            "predicted_dice",
        )
        response = {name: getattr(result, name) for name in names}
        response |= {"model_sha256": segmenter.model.digest, "label_names": self.labels}
        # 3D Slicer sends a request after every click, so the first two are not an error.
        if parameters.foreground and not polygon:
            response |= {"status": "review", "message": f"{TOO_FEW_CLICKS} {result.message}".strip()}
        output_path = Path(tempfile.gettempdir(), uuid4().hex + parameters.result_extension)
        if parameters.result_extension == ".png":
            output_path.write_bytes(encode_png(mask))
        else:
            VoxelIndexMap(path).write_mask(mask, output_path)
        return str(output_path), msgspec.json.decode(
            msgspec.json.encode(response, enc_hook=lambda array: array.tolist())
        )
