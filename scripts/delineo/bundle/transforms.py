"""The method's preprocessing and targets as MONAI dictionary transforms."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any, ClassVar

import numpy as np
import torch
from monai.config import KeysCollection
from monai.transforms import MapTransform
from monai.utils import convert_to_dst_type, convert_to_tensor
from torch import Tensor

from delineo.networks.befd import compute_edge_attention
from delineo.preprocessing.intensity import PreprocessedImage, apply_clahe
from delineo.training.loss import compute_field_targets


class BatchMapTransform(MapTransform):
    """Takes an item (channels, rows, columns) or a batch of them, and stores the result under its key plus `suffix`."""

    is_batch_transform = True
    suffix: ClassVar[str] = ""

    def transform_batch(self, batch: Tensor, data: Mapping[Hashable, Any]) -> Tensor:
        raise NotImplementedError

    def __call__(self, data: Mapping[Hashable, Any]) -> dict[Hashable, Any]:
        result = dict(data)
        for key in self.key_iterator(result):
            tensor = convert_to_tensor(data[key], dtype=torch.float32, track_meta=False)
            if tensor.ndim not in (3, 4):
                raise ValueError(
                    f"Expected {key!r} of shape ([batch,] channels, rows, columns), got {tuple(tensor.shape)}."
                )
            output = (
                self.transform_batch(tensor, data) if tensor.ndim == 4 else self.transform_batch(tensor[None], data)[0]
            )
            result[f"{key}{self.suffix}"] = convert_to_dst_type(output, data[key], torch.float32)[0]
        return result


class GVFTargetd(BatchMapTransform):
    """Adds `<key>_field`, GVF-Net's target for a label from 0 to 1: the x and y components of each class's field.

    x is the last axis. Put this after every spatial transform, since those do not rotate vectors.

    Args:
        channels: the label's channels that have a field; by default all. Negative values count as background.
    """

    suffix = "_field"

    def __init__(
        self,
        keys: KeysCollection,
        *,
        mu: float = 0.2,
        steps: int = 80,
        channels: Sequence[int] | None = None,
    ) -> None:
        super().__init__(keys)
        self.mu, self.steps, self.channels = mu, steps, channels

    def transform_batch(self, batch: Tensor, data: Mapping[Hashable, Any]) -> Tensor:
        regions = batch if self.channels is None else torch.stack([batch[:, index] for index in self.channels], 1)
        return compute_field_targets(regions, mu=self.mu, steps=self.steps)


class EdgeAttentiond(BatchMapTransform):
    """Adds `<key>_attention` (1, rows, columns), BEFD's Sobel attention map of a standardised image."""

    suffix = "_attention"

    def __init__(
        self, keys: KeysCollection, *, low: float = 0.8, high: float = 5.0, alpha: float = 2.0, beta: float = 1.0
    ) -> None:
        super().__init__(keys)
        self.parameters = [low, high, alpha, beta]

    def transform_batch(self, batch: Tensor, data: Mapping[Hashable, Any]) -> Tensor:
        return compute_edge_attention(batch, *self.parameters)


class NormalisedCLAHEd(BatchMapTransform):
    """Replaces an image by its CLAHE, with each channel at mean 0 and deviation 1, as the pipeline does.

    Values are 8-bit grey levels. An image within 0 to 1 is multiplied by 255, and one above 255 is scaled to 255.
    `mask_key` names the field of view (1, rows, columns): pixels outside it are black, and not in the statistics.
    """

    def __init__(
        self, keys: KeysCollection, *, clip_limit: float = 2.0, tiles: int = 8, mask_key: Hashable | None = None
    ) -> None:
        super().__init__(keys)
        self.clip_limit, self.tiles, self.mask_key = clip_limit, tiles, mask_key

    def transform_batch(self, batch: Tensor, data: Mapping[Hashable, Any]) -> Tensor:
        masks: Any = [None] * len(batch)
        if self.mask_key is not None:
            masks = convert_to_tensor(data[self.mask_key]).numpy(force=True).reshape(-1, *batch.shape[2:]) > 0
        images = []
        for image, mask in zip(batch.numpy(force=True), masks, strict=True):
            scale = 255 if image.max() <= 1 else min(255 / image.max(), 1)
            planes = (image * scale).round().clip(0).astype(np.uint8)
            equalised = [apply_clahe(plane, mask, clip_limit=self.clip_limit, tiles=self.tiles) for plane in planes]
            images.append(PreprocessedImage(np.dstack(equalised), mask).standardise())
        return torch.from_numpy(np.stack(images))
