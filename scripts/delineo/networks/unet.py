"""The U-Net body of GVF-Net and BEFD-UNet. Attribute names are the keys of stored weights."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

from delineo.core.errors import validate_choice
from delineo.networks import resnet
from delineo.networks.befd import BoundaryEnhancement, FeatureDenoising, compute_edge_attention

BEFD_LEVEL_COUNT = 3
"""The deepest encoder levels that are enhanced, and the shallowest skip connections that are denoised."""


def create_double_convolution(in_channels: int, out_channels: int, *, batch_norm: bool) -> nn.Sequential:
    layers: list[nn.Module] = []
    for channels in (in_channels, out_channels):
        layers.append(nn.Conv2d(channels, out_channels, 3, padding=1, bias=not batch_norm))
        layers += [nn.BatchNorm2d(out_channels)] if batch_norm else []
        layers.append(nn.ReLU(inplace=True))
    return nn.Sequential(*layers)


class DecoderBlock(nn.Module):
    """Upsamples features by 2 and merges them with a skip connection, by concatenation or addition."""

    def __init__(
        self, in_channels: int, skip_channels: int, width: int, *, concatenate: bool, batch_norm: bool, denoise: bool
    ) -> None:
        super().__init__()
        self.concatenate = concatenate
        self.denoise = FeatureDenoising(skip_channels) if denoise else nn.Identity()
        needs_projection = not concatenate and skip_channels != width
        self.project = nn.Conv2d(skip_channels, width, 1, bias=False) if needs_projection else nn.Identity()
        self.enlarge = (
            nn.ConvTranspose2d(in_channels, width, 2, 2)
            if concatenate
            else nn.Sequential(nn.Conv2d(in_channels, width, 1, bias=False), nn.Upsample(scale_factor=2))
        )
        self.merge = create_double_convolution(width + skip_channels * concatenate, width, batch_norm=batch_norm)

    def forward(self, features: Tensor, skip: Tensor) -> Tensor:
        features, skip = self.enlarge(features), self.project(self.denoise(skip))
        return self.merge(torch.cat([features, skip], 1) if self.concatenate else features + skip)


class UNet(nn.Module):
    """Maps (batch, `in_channels`, rows, columns) of any size to (batch, `out_channels`, rows, columns).

    Args:
        widths: the channels of each level. The `resnet18` encoder has its own in its first four levels.
        encoder: `plain` or `resnet18`.
        decoder: `classic` uses transposed convolutions and concatenation; `light` projects, upsamples and adds.
        enhance: apply boundary enhancement.
        denoise: apply feature denoising.
        edge_attention: `low`, `high`, `alpha` and `beta` of `compute_edge_attention`.
    """

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        *,
        widths: Sequence[int] = (16, 32, 64, 96, 128),
        encoder: str = "plain",
        decoder: str = "light",
        batch_norm: bool = True,
        enhance: bool = False,
        denoise: bool = False,
        edge_attention: Sequence[float] = (0.8, 5.0, 2.0, 1.0),
    ) -> None:
        super().__init__()
        validate_choice("encoder", encoder, ("plain", "resnet18"))
        validate_choice("decoder", decoder, ("light", "classic"))
        if encoder == "resnet18":
            stages, stride = resnet.create_stages(in_channels)[: len(widths)], 2
            skip_widths = (*resnet.WIDTHS[: len(stages)], *widths[len(stages) :])
        else:
            stages, stride = [create_double_convolution(in_channels, widths[0], batch_norm=batch_norm)], 1
            skip_widths = tuple(widths)
        for channels in pairwise(skip_widths[len(stages) - 1 :]):
            stages.append(nn.Sequential(nn.MaxPool2d(2), create_double_convolution(*channels, batch_norm=batch_norm)))
        self.encoder = nn.ModuleList(stages)
        self.enhancement = BoundaryEnhancement()
        self.first_enhanced_level = len(stages) - BEFD_LEVEL_COUNT * enhance
        self.enhance, self.edge_attention = enhance, [float(value) for value in edge_attention]
        input_widths = (*widths[1:-1], skip_widths[-1])
        self.decoder = nn.ModuleList(
            DecoderBlock(
                input_widths[level],
                skip_widths[level],
                widths[level],
                concatenate=decoder == "classic",
                batch_norm=batch_norm,
                denoise=denoise and level < BEFD_LEVEL_COUNT,
            )
            for level in reversed(range(len(input_widths)))
        )
        self.head = nn.Conv2d(widths[0], out_channels * stride**2, 1)
        self.unfold = nn.PixelShuffle(stride) if stride > 1 else nn.Identity()
        self.total_stride = stride * 2 ** len(input_widths)

    def forward(self, image: Tensor, attention: Tensor | None = None) -> Tensor:
        """`attention` (batch, 1, rows, columns) replaces the edge attention that is computed from `image`."""
        rows, columns = image.shape[2], image.shape[3]
        padded_rows = (rows + self.total_stride - 1) // self.total_stride * self.total_stride
        padded_columns = (columns + self.total_stride - 1) // self.total_stride * self.total_stride
        padding = [0, padded_columns - columns, 0, padded_rows - rows]
        x = functional.pad(image, padding, mode="replicate")
        if attention is not None:
            weights = functional.pad(attention, padding, mode="replicate")
        else:
            low, high, alpha, beta = self.edge_attention
            weights = compute_edge_attention(x, low, high, alpha, beta) if self.enhance else x
        skips = []
        for level, stage in enumerate(self.encoder):
            x = stage(x)
            if level >= self.first_enhanced_level:
                x = self.enhancement(x, weights)
            skips.append(x)
        skips.pop()
        for block in self.decoder:
            x = block(x, skips.pop())
        return functional.pad(self.unfold(self.head(x)), [0, columns - padded_columns, 0, rows - padded_rows])
