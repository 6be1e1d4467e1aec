"""How the bundle's engines call the network."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from monai.inferers import Inferer
from torch import Tensor, nn

from delineo.bundle.distributed import unwrap_network
from delineo.bundle.stored_networks import is_stored_network
from delineo.core.errors import InputError
from delineo.core.frame import Frame
from delineo.inference.pipeline import Pipeline
from delineo.inference.prediction import Prediction
from delineo.models.architecture import pad_to_stride
from delineo.models.torch_backend import run_network
from delineo.training.cuda_graph import CudaGraphCallable
from delineo.training.optimiser import has_bfloat16


class MixedPrecisionInferer(Inferer):
    """One pass over a batch of patches, in bfloat16 on a device that has it, and on a GPU as a CUDA graph."""

    def __init__(self, *, cuda_graph: bool = True) -> None:
        self.cuda_graph = cuda_graph
        self.graph: CudaGraphCallable | None = None

    def __call__(self, inputs: Tensor, network: Callable[..., Tensor], *args: Any, **kwargs: Any) -> Tensor:
        if self.graph is None or self.graph.function is not network:
            self.graph = CudaGraphCallable(network)
        device_type, forward = inputs.device.type, self.graph if self.cuda_graph else network
        with torch.autocast(device_type, torch.bfloat16, enabled=has_bfloat16(device_type), cache_enabled=False):
            return forward(inputs.contiguous(memory_format=torch.channels_last), *args).float()


class CoarseToFineInferer(Inferer):
    """The pipeline's predictions for a batch of frames. Their fields stay on the network's device, for the snakes.

    A stored model runs on the predictor of the `delineo` command, which on the CPU is ONNX Runtime. A network that is
    in training or was overridden runs on torch.

    Args:
        precision: of a stored model, "float32" or "int8"; by default the command's.
        grid_inferer: a MONAI inferer, such as `SlidingWindowInferer`, for each pass over the network's grid.
    """

    def __init__(
        self, pipeline: Pipeline[Any], *, precision: str | None = None, grid_inferer: Inferer | None = None
    ) -> None:
        self.pipeline, self.precision, self.grid_inferer = pipeline, precision, grid_inferer
        self._cached_predictor: tuple[nn.Module, Any] | None = None

    def uses_stored_model(self, network: nn.Module) -> bool:
        if self.grid_inferer is None and is_stored_network(network, self.pipeline):
            return True
        if self.precision == "int8":
            raise InputError("precision 'int8' has no effect, since an overridden network or inferer runs on torch.")
        return False

    def create_predictor(self, network: nn.Module, device: str, **options: Any) -> Any:
        """The `predictor` of `Pipeline.predict_batch`. `options` are those of `Pipeline.create_predictor`."""
        if self.uses_stored_model(network):
            return self.pipeline.create_predictor(device, **{"precision": self.precision} | options)
        forward: Any = pad_to_stride(unwrap_network(network), self.pipeline.config.network.in_channels)
        forward = partial(self.grid_inferer, network=forward) if self.grid_inferer else forward
        return partial(run_network, forward, torch.device(device))

    def get_predictor(self, network: nn.Module, device: torch.device | str) -> Any:
        if self._cached_predictor is None or self._cached_predictor[0] is not network:
            self._cached_predictor = network, self.create_predictor(network, str(device))
        return self._cached_predictor[1]

    def __call__(self, inputs: Sequence[Frame], network: Any, *args: Any, **kwargs: Any) -> list[Prediction]:  # type: ignore[override]
        """`device` among `kwargs` is by default that of the network."""
        device = kwargs.get("device") or next(network.parameters()).device
        return self.pipeline.predict_batch(inputs, self.get_predictor(network, device))
