"""BEFD-UNet (Zhang et al. 2020): a U-Net with boundary enhancement and feature denoising."""

from typing import Any

from delineo.networks.unet import UNet


class BEFDUNet(UNet):
    """Outputs one logit for each of `out_channels` classes, the main class's last.

    Without `enhance` and `denoise` it is a plain U-Net. `UNet` documents the other keyword arguments.
    """

    def __init__(
        self, in_channels: int = 1, out_channels: int = 1, *, enhance: bool = True, denoise: bool = True, **options: Any
    ) -> None:
        super().__init__(in_channels, out_channels, enhance=enhance, denoise=denoise, **options)
