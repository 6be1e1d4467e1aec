"""Sobel derivatives of batched images."""

from torch import Tensor
from torch.nn import functional


def apply_sobel(image: Tensor) -> tuple[Tensor, Tensor]:
    """The x and y responses of unnormalised 3×3 Sobel kernels to (batch, channels, rows, columns)."""
    padded = functional.pad(image, [1, 1, 1, 1], mode="replicate")
    dx = padded[..., 2:] - padded[..., :-2]
    dy = padded[..., 2:, :] - padded[..., :-2, :]
    return (
        dx[..., :-2, :] + 2 * dx[..., 1:-1, :] + dx[..., 2:, :],
        dy[..., :-2] + 2 * dy[..., 1:-1] + dy[..., 2:],
    )
