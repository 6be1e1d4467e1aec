"""From the data loader to the loss: transforms on the device, targets, and random state."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import reduce
from itertools import groupby
from typing import Any

import ignite.distributed as idist
import numpy as np
import torch
from ignite.engine import Engine, Events
from monai.engines import IterationEvents
from monai.transforms import Compose, Randomizable
from torch import Tensor, nn

from delineo.bundle.transforms import EdgeAttentiond, GVFTargetd
from delineo.core.errors import InputError
from delineo.training.allocator import retain_freed_memory
from delineo.training.augmentation import RandAffineBatchd, RandIntensityBatchd
from delineo.training.cuda_graph import CudaGraphCallable
from delineo.training.loss import GVFLoss, RegionLoss
from delineo.training.settings import TrainingConfig

type Batch = dict[str, Tensor]
type Transform = Callable[[Any], Any]

_CAPTURABLE_TRANSFORMS = (RandAffineBatchd, RandIntensityBatchd, GVFTargetd, EdgeAttentiond)


def _flatten_transforms(transform: Any) -> Iterator[Transform]:
    """The transforms within lists and plain `Compose`s. A disabled component is None."""
    if type(transform) is Compose or isinstance(transform, list | tuple):
        for item in transform.transforms if isinstance(transform, Compose) else transform:
            yield from _flatten_transforms(item)
    elif transform is not None:
        yield transform


class _CapturedTransforms:
    """Applies batch transforms in turn; on a GPU, as one CUDA graph."""

    def __init__(self, transforms: Sequence[Transform]) -> None:
        self.transforms, self.graph = transforms, CudaGraphCallable(self._transform_tensors)

    def _transform_tensors(self, *tensors: Tensor) -> tuple[Tensor, ...]:
        batch = dict(zip(self.input_keys, tensors, strict=True))
        batch = reduce(lambda data, transform: transform(data), self.transforms, batch)
        self.output_keys = list(batch)
        return tuple(batch.values())

    def __call__(self, batch: Batch) -> Batch:
        self.input_keys = list(batch)
        tensors = self.graph(*batch.values())
        return dict(zip(self.output_keys, tensors, strict=True))


class _ItemTransforms:
    """Applies MONAI dictionary transforms to each item of a batch. One item may become several."""

    def __init__(self, transforms: Sequence[Transform]) -> None:
        self.transform = Compose(transforms)

    def __call__(self, batch: Batch) -> Batch:
        items = []
        for values in zip(*batch.values(), strict=True):
            output: Any = self.transform(dict(zip(batch, values, strict=True)))
            items += output if isinstance(output, list) else [output]
        return {
            key: torch.stack([torch.as_tensor(item[key]).as_subclass(Tensor) for item in items]).to(
                batch["image"].device
            )
            for key, value in items[0].items()
            if isinstance(value, Tensor | np.ndarray)
        }


class BatchPreparer:
    """A trainer's `prepare_batch`, which transforms each batch on the device.

    A transform with `is_batch_transform` receives whole batches, and any other receives one item at a time. If
    `preprocessing` has no `RandAffineBatchd` or no `RandIntensityBatchd`, the batch is first cropped to `patch` or
    standardised. `target_transforms` come last, so that fields and attention maps fit the augmented patches.

    Returns:
        `image`; `label` followed along the channels by `label_field`, as `TrainingLoss` takes them; and
        `image_attention` as the network's further argument.
    """

    def __init__(self, preprocessing: Any, target_transforms: Any, patch: Sequence[int]) -> None:
        self.steps, self.patch = list(_flatten_transforms([preprocessing, target_transforms])), patch
        self.needs_crop = not any(isinstance(step, RandAffineBatchd) for step in self.steps)
        if not any(isinstance(step, RandIntensityBatchd) for step in self.steps):
            self.steps.insert(0, RandIntensityBatchd(None))
        self.stages: list[Transform] = []
        for stage_class, group in groupby(self.steps, self._select_stage_class):
            steps = list(group)
            self.stages += [stage_class(steps)] if stage_class else steps

    @staticmethod
    def _select_stage_class(step: Transform) -> Callable[[Sequence[Transform]], Transform] | None:
        if type(step) in _CAPTURABLE_TRANSFORMS:
            return _CapturedTransforms
        return None if getattr(step, "is_batch_transform", False) else _ItemTransforms

    def set_random_state(self, seed: int) -> None:
        for index, step in enumerate(self.steps):
            if isinstance(step, Randomizable):
                step.set_random_state(seed + index)

    def __call__(
        self, data: Mapping[str, Tensor], device: Any = None, non_blocking: bool = False
    ) -> tuple[Tensor, Tensor, tuple[Tensor, ...], dict[str, Any]]:
        batch = {key: tensor.to(device, non_blocking=non_blocking).float() for key, tensor in data.items()}
        for key in ("image", "label") if self.needs_crop else ():
            for axis, side in enumerate(self.patch, 2):
                batch[key] = batch[key].narrow(axis, (batch[key].shape[axis] - side) // 2, side)
        batch = reduce(lambda data, stage: stage(data), self.stages, batch)
        image, label = batch["image"], batch["label"]
        if image.shape[2:] != label.shape[2:]:
            raise InputError(
                f"The transforms made an image of {tuple(image.shape)} and a label of {tuple(label.shape)}."
            )
        targets = torch.cat([label, batch["label_field"]], 1) if "label_field" in batch else label
        return image, targets, (batch["image_attention"],) if "image_attention" in batch else (), {}


class TrainingLoss(nn.Module):
    """`GVFLoss` of a network's output and the targets of `BatchPreparer`, with any `region_loss`."""

    def __init__(self, settings: TrainingConfig, region_loss: Callable[[Tensor, Tensor], Tensor]) -> None:
        super().__init__()
        self.class_count, self.has_field = len(settings.recipe.classes), settings.recipe.network.has_field
        self.gvf_loss = GVFLoss(settings, region_loss)
        # Another loss may read values, which a CUDA graph cannot capture.
        self.compute_loss = (
            CudaGraphCallable(self._compute_loss) if type(region_loss) is RegionLoss else self._compute_loss
        )

    def _compute_loss(self, output: Tensor, targets: Tensor) -> Tensor:
        return self.gvf_loss(output, targets[:, : self.class_count], targets[:, self.class_count :])

    def forward(self, output: Tensor, targets: Tensor) -> Tensor:
        if self.has_field and targets.shape[1] == self.class_count:
            raise InputError("A network with a field needs `label_field`: keep GVFTargetd in train#target_transforms.")
        return self.compute_loss(output, targets).clone()


class BatchHandler:
    """Derives each epoch's samples and random state from `seed` alone, so that a resumed run is exact.

    It also splits each step's output into a list of items, as `from_engine` expects. Unlike MONAI's `decollate`, this
    neither copies nor waits for the device.
    """

    def __init__(self, seed: int, class_count: int) -> None:
        self.seed, self.class_count = seed, class_count

    def attach(self, engine: Engine) -> None:
        engine.add_event_handler(Events.STARTED, retain_freed_memory)
        engine.add_event_handler(Events.EPOCH_STARTED, self._seed_epoch)
        engine.add_event_handler(IterationEvents.MODEL_COMPLETED, self._split_output)

    def _seed_epoch(self, engine: Any) -> None:
        seed = int(np.random.default_rng([self.seed, engine.state.epoch, idist.get_rank()]).integers(2**31))
        engine.data_loader.dataset.epoch = engine.state.epoch
        torch.manual_seed(seed)
        if isinstance(engine.prepare_batch, BatchPreparer):
            engine.prepare_batch.set_random_state(seed)

    def _split_output(self, engine: Any) -> None:
        if isinstance(output := engine.state.output, dict):
            items = zip(output["image"], output["label"][:, : self.class_count], output["pred"].detach(), strict=True)
            loss = output["loss"].detach()
            engine.state.output = [{"image": x, "label": y, "pred": pred, "loss": loss} for x, y, pred in items]
