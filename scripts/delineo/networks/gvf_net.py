"""GVF-Net (Rong et al. 2019): a U-Net that predicts the external force of a snake."""

from typing import Any, Self

import torch
from torch import Tensor, nn

from delineo.networks.unet import UNet


class GVFNet(UNet):
    """Outputs the x and y components of each field first, and then the logits, the main class's last.

    `out_channels` is 3 for one class with its field and logit. `UNet` documents the other keyword arguments.

    >>> GVFNet(in_channels=1, widths=(16, 32))(torch.zeros(2, 1, 40, 50)).shape
    torch.Size([2, 3, 40, 50])
    """

    def __init__(self, in_channels: int = 1, out_channels: int = 3, **options: Any) -> None:
        super().__init__(in_channels, out_channels, **options)


class CascadedGVFNet(nn.Module):
    """A second network refines the main field of a trained first one. The other channels pass through."""

    def __init__(self, in_channels: int = 1, out_channels: int = 3, **options: Any) -> None:
        super().__init__()
        self.first = GVFNet(in_channels, out_channels, **options)
        self.second = GVFNet(2, 2, **options | {"encoder": "plain"})

    def train(self, mode: bool = True) -> Self:
        """The first network is frozen, so its batch statistics are not updated."""
        super().train(mode)
        self.first.eval()
        return self

    def forward(self, image: Tensor) -> Tensor:
        output = self.first(image)
        return torch.cat([self.second(output[:, :2]), output[:, 2:]], 1)
