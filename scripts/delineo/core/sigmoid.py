"""The logistic function for NumPy arrays."""

from typing import Any

import numpy as np
from numpy.typing import NDArray


def compute_sigmoid(logits: NDArray[Any] | float) -> Any:
    """1 / (1 + exp(−logits)), through tanh, which cannot overflow."""
    return 0.5 + 0.5 * np.tanh(logits / 2)
