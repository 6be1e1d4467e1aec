"""Network weights as safetensors data."""

import json
from collections.abc import Mapping
from typing import Any

import numpy as np
import safetensors.numpy
from numpy.typing import NDArray

from delineo.core.errors import ModelError

type Weights = Mapping[str, NDArray[Any]]


def encode_weights(weights: Weights) -> bytes:
    """Store float32 kernels and matrices in half precision, which halves a model and moves no score."""
    return safetensors.numpy.save(
        {
            name: np.array(array, np.float16 if array.ndim > 1 and array.dtype == np.float32 else None, order="C")
            for name, array in weights.items()
        }
    )


def decode_weights(data: bytes) -> Weights:
    """The stored tensors, with half precision converted to float32."""
    stored = safetensors.numpy.load(data)
    return {name: array.astype(np.float32) if array.dtype == np.float16 else array for name, array in stored.items()}


def read_byte_ranges(data: bytes) -> dict[str, tuple[int, int]]:
    """The (offset, length) of each tensor in safetensors `data`, which starts with the size of its JSON header."""
    header_end = 8 + int.from_bytes(data[:8], "little")
    offsets = {name: entry["data_offsets"] for name, entry in json.loads(data[8:header_end]).items()}
    return {name: (header_end + start, end - start) for name, (start, end) in offsets.items()}


def validate_weights(weights: Weights, expected_shapes: Mapping[str, Any]) -> None:
    """Raise `ModelError` unless `weights` have exactly the expected names and shapes."""
    for name in sorted({*weights, *expected_shapes}):
        shape = weights[name].shape if name in weights else "absent"
        expected_shape = tuple(expected_shapes[name]) if name in expected_shapes else "absent"
        if shape != expected_shape:
            raise ModelError(
                f"The weights do not fit the recipe's network: {name} should be {expected_shape} and is {shape}."
            )
