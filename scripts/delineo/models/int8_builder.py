"""Builds an ONNX graph whose activations are float32 with channels first, or uint8 with channels last.

An activation x is quantised as q = round(x / scale) + zero_point. Channels last is the layout of ONNX Runtime's
integer kernels, so consecutive ones need no transposition.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import helper, numpy_helper

CONTRIB_DOMAIN = "com.microsoft"
CHANNELS_LAST, CHANNELS_FIRST = (0, 2, 3, 1), (0, 3, 1, 2)


class ActivationStatistics(NamedTuple):
    """The range that a tensor's 256 levels cover, the mean of each of its channels, and its number of axes."""

    low: float = 0.0
    high: float = 1.0
    channel_means: NDArray[np.floating] | float = 0.0
    rank: int = 4


class QuantisedTensor(NamedTuple):
    """The names of a uint8 tensor's values and parameters, in the order in which operators take them."""

    values: str
    scale: str
    zero_point: str


class Int8GraphBuilder:
    """Activations go by their names in the float32 graph, and are converted where a consumer needs the other type."""

    def __init__(self, statistics: Mapping[str, ActivationStatistics]) -> None:
        self.statistics = statistics
        self.nodes: list[onnx.NodeProto] = []
        self.constants: dict[str, NDArray[Any]] = {}
        self.quantised: dict[str, QuantisedTensor] = {}
        self._uint8_only: set[str] = set()

    def add_constant(self, value: Any, dtype: type = np.int64) -> str:
        name = f"constant_{len(self.constants)}"
        self.constants[name] = np.asarray(value, dtype)
        return name

    def add_node(self, op_type: str, *inputs: str, output: str | None = None, **attributes: Any) -> str:
        output = output or f"tensor_{len(self.nodes)}"
        self.nodes.append(helper.make_node(op_type, inputs, [output], **attributes))
        return output

    def add_parameters(self, name: str) -> tuple[str, str]:
        """The scale and zero point that cover the calibrated range of the activation `name`, and 0."""
        low, high = min(self.statistics[name].low, 0), max(self.statistics[name].high, 1e-6)
        scale = (high - low) / 255
        return self.add_constant(scale, np.float32), self.add_constant(round(-low / scale), np.uint8)

    def set_quantised(self, name: str, values: str, *parameters: str) -> None:
        """Record that the activation `name` is computed in uint8."""
        self.quantised[name] = QuantisedTensor(values, *parameters)
        self._uint8_only.add(name)

    def quantise_activation(self, name: str) -> QuantisedTensor:
        if name not in self.quantised:
            parameters = self.add_parameters(name)
            values = self.add_node("Transpose", self.add_node("QuantizeLinear", name, *parameters), perm=CHANNELS_LAST)
            self.quantised[name] = QuantisedTensor(values, *parameters)
        return self.quantised[name]

    def dequantise_activation(self, name: str) -> None:
        if name in self._uint8_only:
            self._uint8_only.remove(name)
            values, *parameters = self.quantised[name]
            transposed = self.add_node("Transpose", values, perm=CHANNELS_FIRST)
            self.add_node("DequantizeLinear", transposed, *parameters, output=name)

    def build_graph(self, original: onnx.GraphProto) -> onnx.GraphProto:
        """The graph with the inputs and outputs of `original`, and only the nodes on which the outputs depend."""
        required, nodes = {output.name for output in original.output}, []
        for name in sorted(required):
            self.dequantise_activation(name)
        for node in reversed(self.nodes):
            if required.intersection(node.output):
                required.update(node.input)
                nodes.append(node)
        constants = [numpy_helper.from_array(value, name) for name, value in self.constants.items()]
        initializers = [tensor for tensor in (*original.initializer, *constants) if tensor.name in required]
        return helper.make_graph(nodes[::-1], original.name, original.input, original.output, initializers)
