"""Rewrites a float32 ONNX graph with 8-bit integer operators.

A kernel becomes int8, with a scale for each output channel that absorbs batch normalisation. The graph derives the
int8 kernels from the stored half-precision ones, and ONNX Runtime folds that when it loads, so the file holds only
scales and biases. Each `_rewrite_` method returns whether it applied; a node that none rewrites stays in float32.
"""

from collections import defaultdict
from collections.abc import Mapping
from typing import Any

import numpy as np
import onnx
from onnx import NodeProto, helper, numpy_helper

from delineo.models.int8_builder import CHANNELS_FIRST, CONTRIB_DOMAIN, ActivationStatistics, Int8GraphBuilder
from delineo.models.weights import Weights

MAX_KERNEL_VALUE = 64
"""Without VNNI, x86 adds pairs of uint8 × int8 products in 16 bits: 2 × 255 × 64 fits, and 2 × 255 × 65 saturates."""
GRAM_ROW_COUNT = 96
"""Feature denoising's Gram matrix is a mean over pixels, which at least this many evenly spaced rows estimate."""
_NON_LOCAL_MEAN_OPERATORS = ("Transpose", "Reshape", "MatMul", "Reshape", "Transpose")


def _get_attributes(node: NodeProto) -> dict[str, Any]:
    return {attribute.name: helper.get_attribute_value(attribute) for attribute in node.attribute}


class _GraphRewriter(Int8GraphBuilder):
    def __init__(self, graph: onnx.GraphProto, weights: Weights, statistics: Mapping[str, ActivationStatistics]):
        super().__init__(statistics)
        self.weights = weights
        self.fused_outputs: set[str] = set()
        self.producers = {name: node for node in graph.node for name in node.output}
        self.consumers: dict[str, list[NodeProto]] = defaultdict(list)
        self.hidden: set[str] = set()
        """The tensors from which a further convolution follows. The others belong to the output layer."""
        for node in reversed(graph.node):
            for name in node.input:
                self.consumers[name].append(node)
            if node.op_type in ("Conv", "ConvTranspose") or self.hidden.intersection(node.output):
                self.hidden.update(node.input)

    def _get_only_consumer(self, name: str, op_type: str) -> NodeProto | None:
        return self.consumers[name][0] if [node.op_type for node in self.consumers[name]] == [op_type] else None

    def _fuse_node(self, node: NodeProto) -> str:
        self.fused_outputs.add(node.output[0])
        return node.output[0]

    def _fuse_relu(self, name: str) -> str:
        """A ReLU after `name` needs no operator: its output's range starts at 0, where uint8 saturates."""
        relu = self._get_only_consumer(name, "Relu")
        return self._fuse_node(relu) if relu else name

    def _has_stored_kernel(self, node: NodeProto) -> bool:
        is_stored = node.op_type == "Conv" and all(name in self.weights for name in node.input[1:])
        return is_stored and self.weights[node.input[1]].ndim == 4

    def _is_pointwise(self, node: NodeProto) -> bool:
        attributes = _get_attributes(node)
        return (
            self._has_stored_kernel(node)
            and self.weights[node.input[1]].shape[2:] == (1, 1)
            and {attributes.get("group", 1), *attributes.get("strides", ())} == {1}
            and not any(attributes.get("pads", ()))
        )

    def _get_bias(self, node: NodeProto) -> Any:
        return self.weights[node.input[2]] if len(node.input) > 2 else np.zeros(len(self.weights[node.input[1]]))

    def _add_kernel_matrix(self, node: NodeProto) -> str:
        """A 1×1 convolution's kernel as (input channels, output channels)."""
        return self.add_node("Transpose", self.add_node("Flatten", node.input[1]))

    def _rewrite_convolution(self, node: NodeProto) -> bool:
        if not self._has_stored_kernel(node) or node.output[0] not in self.hidden:
            return False
        kernel, bias, output = self.weights[node.input[1]].astype(np.float64), self._get_bias(node), node.output[0]
        gain, attributes = np.ones(len(kernel)), _get_attributes(node)
        normalisation = self._get_only_consumer(output, "BatchNormalization")
        if normalisation and all(name in self.weights for name in normalisation.input[1:]):
            gamma, beta, mean, variance = (self.weights[name] for name in normalisation.input[1:])
            gain = gamma / np.sqrt(variance.astype(np.float64) + _get_attributes(normalisation).get("epsilon", 1e-5))
            bias, output = (bias - mean) * gain + beta, self._fuse_node(normalisation)
        source, output = self.quantise_activation(node.input[0]), self._fuse_relu(output)
        source_scale = self.constants[source.scale]
        kernel_scale = np.abs(kernel).max((1, 2, 3)) * np.abs(gain) / MAX_KERNEL_VALUE
        # Where a channel's kernel has almost no effect, a larger scale keeps its bias within int32.
        kernel_scale = np.maximum(kernel_scale, np.maximum(np.abs(bias) / source_scale / 2**30, 1e-20))
        step = (kernel_scale / np.where(gain == 0, 1e-30, gain))[:, None, None, None].astype(np.float32)
        channel_means = self.statistics[node.input[0]].channel_means
        if attributes.get("group", 1) == 1:
            # Bias correction (Nagel et al. 2019): rounding the kernel must not move the output's mean.
            bias = bias - gain * ((np.rint(kernel / step) * step - kernel).sum((2, 3)) * channel_means).sum(1)
        zero_points, parameters = self.add_constant(np.zeros(len(kernel)), np.int8), self.add_parameters(output)
        values = self.add_node(
            "QLinearConv",
            *source,
            self.add_node(
                "QuantizeLinear", node.input[1], self.add_constant(step.flat, np.float32), zero_points, axis=0
            ),
            self.add_constant(kernel_scale, np.float32),
            zero_points,
            *parameters,
            self.add_constant(np.rint(bias / (kernel_scale * source_scale)), np.int32),
            domain=CONTRIB_DOMAIN,
            channels_last=1,
            **attributes,
        )
        self.set_quantised(output, values, *parameters)
        return True

    def _rewrite_output_layer(self, node: NodeProto) -> bool:
        """A last 1×1 convolution stays in float32, for sub-pixel outlines, as a product that needs no transposition."""
        if not self._is_pointwise(node) or node.output[0] in self.hidden or node.input[0] not in self.quantised:
            return False
        features = self.add_node("DequantizeLinear", *self.quantised[node.input[0]])
        product = self.add_node("MatMul", features, self._add_kernel_matrix(node))
        bias = self.add_constant(self._get_bias(node)[:, None, None], np.float32)
        self.add_node("Add", self.add_node("Transpose", product, perm=CHANNELS_FIRST), bias, output=node.output[0])
        return True

    def _rewrite_arithmetic(self, node: NodeProto) -> bool:
        if node.op_type not in ("Add", "Mul") or node.output[0] not in self.hidden:
            return False
        if self.quantised.keys().isdisjoint(node.input) or {self.statistics[name].rank for name in node.input} != {4}:
            return False
        left, right = map(self.quantise_activation, node.input)
        parameters = self.add_parameters(output := self._fuse_relu(node.output[0]))
        values = self.add_node(f"QLinear{node.op_type}", *left, *right, *parameters, domain=CONTRIB_DOMAIN)
        self.set_quantised(output, values, *parameters)
        return True

    def _rewrite_pooling(self, node: NodeProto) -> bool:
        if node.op_type != "MaxPool" or len(node.output) > 1 or node.input[0] not in self.quantised:
            return False
        attributes = {name: value for name, value in _get_attributes(node).items() if name != "storage_order"}
        values, *parameters = self.quantised[node.input[0]]
        pooled = self.add_node("NhwcMaxPool", values, domain=CONTRIB_DOMAIN, **attributes)
        self.set_quantised(node.output[0], pooled, *parameters)
        return True

    def _rewrite_upsampling(self, node: NodeProto) -> bool:
        """Nearest-neighbour upsampling by 2 repeats each pixel and then each row, which is faster than `Resize`."""
        if node.op_type != "Resize" or node.input[0] not in self.quantised or node.input[2] not in self.producers:
            return False
        scales = _get_attributes(self.producers[node.input[2]])
        factors = list(numpy_helper.to_array(scales["value"]) if "value" in scales else scales.get("value_floats", ()))
        if _get_attributes(node).get("mode") != b"nearest" or factors != [1, 1, 2, 2]:
            return False
        values, *parameters = self.quantised[node.input[0]]
        shape = self.add_node("Mul", self.add_node("Shape", values), self.add_constant([1, 2, 2, 1]))
        for axis in (3, 2):
            values = self.add_node("Concat", values, values, axis=axis)
        self.set_quantised(node.output[0], self.add_node("Reshape", values, shape), *parameters)
        return True

    def _rewrite_shape(self, node: NodeProto) -> bool:
        if node.op_type != "Shape" or node.input[0] not in self.quantised:
            return False
        attributes = _get_attributes(node)
        axes = self.add_constant(CHANNELS_FIRST[attributes.get("start") : attributes.get("end")])
        self.add_node(
            "Gather", self.add_node("Shape", self.quantised[node.input[0]].values), axes, output=node.output[0]
        )
        return True

    def _find_denoised_features(self, node: NodeProto) -> str | None:
        """The input of the `FeatureDenoising` whose convolution is `node`, if it is one."""
        if not self._is_pointwise(node) or not node.input[1].endswith(".mix.weight"):
            return None
        name = node.input[0]
        for op_type in _NON_LOCAL_MEAN_OPERATORS:
            if name not in self.producers or self.producers[name].op_type != op_type:
                return None
            name = self.producers[name].input[0]
        residual = self._get_only_consumer(node.output[0], "Add")
        return name if residual and name in residual.input else None

    def _add_gram_matrix(self, features: str, channel_count: int) -> str:
        """XᵀX / N as (batch, 1, channels, channels), from every few rows of the quantised `features`."""
        values, *parameters = self.quantised[features]
        row_count, one = self.add_node("Shape", values, start=1, end=2), self.add_constant([1])
        step = self.add_node("Max", self.add_node("Div", row_count, self.add_constant(GRAM_ROW_COUNT)), one)
        rows = self.add_node("Slice", values, self.add_constant([0]), row_count, one, step)
        pixels = self.add_node("Reshape", rows, self.add_constant([0, 1, -1, channel_count]))
        pixel_count = self.add_node("Cast", self.add_node("Shape", pixels, start=2, end=3), to=onnx.TensorProto.FLOAT)
        pixels = self.add_node("DequantizeLinear", pixels, *parameters)
        return self.add_node(
            "Div", self.add_node("FusedMatMul", pixels, pixels, transA=1, domain=CONTRIB_DOMAIN), pixel_count
        )

    def _rewrite_denoising(self, node: NodeProto) -> bool:
        """X + X G W + b, and the projection P that may follow, as the one float32 product X (I + G W) P + b P."""
        if (features := self._find_denoised_features(node)) not in self.quantised:
            return False
        bias, output = self._get_bias(node), self._fuse_node(self.consumers[node.output[0]][0])
        matrix = self.add_node("MatMul", self._add_gram_matrix(features, len(bias)), self._add_kernel_matrix(node))
        matrix = self.add_node("Add", matrix, self.add_node("EyeLike", self._add_kernel_matrix(node)))
        if (projection := self._get_only_consumer(output, "Conv")) and self._is_pointwise(projection):
            matrix = self.add_node("MatMul", matrix, self._add_kernel_matrix(projection))
            bias = self.weights[projection.input[1]][:, :, 0, 0] @ bias + self._get_bias(projection)
            output = self._fuse_node(projection)
        product = self.add_node("MatMul", self.add_node("DequantizeLinear", *self.quantised[features]), matrix)
        product = self.add_node("Add", product, self.add_constant(bias, np.float32))
        parameters = self.add_parameters(output)
        self.set_quantised(output, self.add_node("QuantizeLinear", product, *parameters), *parameters)
        return True

    def rewrite_node(self, node: NodeProto) -> None:
        rules = (
            self._rewrite_denoising,
            self._rewrite_convolution,
            self._rewrite_output_layer,
            self._rewrite_arithmetic,
            self._rewrite_pooling,
            self._rewrite_upsampling,
            self._rewrite_shape,
        )
        if node.output[0] not in self.fused_outputs and not any(rule(node) for rule in rules):
            for name in node.input:
                self.dequantise_activation(name)
            self.nodes.append(node)


def convert_to_int8(
    model: onnx.ModelProto, weights: Weights, statistics: Mapping[str, ActivationStatistics]
) -> onnx.ModelProto:
    """A copy of `model` with int8 convolutions.

    Args:
        weights: the values of the graph's stored initializers, by their names in the graph.
        statistics: looked up for each activation that is quantised.
    """
    rewriter = _GraphRewriter(model.graph, weights, statistics)
    for node in model.graph.node:
        rewriter.rewrite_node(node)
    converted = onnx.ModelProto()
    converted.CopyFrom(model)
    converted.graph.CopyFrom(rewriter.build_graph(model.graph))
    converted.opset_import.append(helper.make_opsetid(CONTRIB_DOMAIN, 1))
    return converted
