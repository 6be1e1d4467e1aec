"""The first four stages of ResNet-18 (He et al. 2016), as an encoder that can start from ImageNet weights."""

from collections import OrderedDict

from torch import Tensor, nn

WIDTHS = (64, 64, 128, 256)
PRETRAINED = "timm/resnet18.a1_in1k"


class ResidualBlock(nn.Module):
    def __init__(self, in_channels: int, out_channels: int) -> None:
        super().__init__()
        stride = out_channels // in_channels
        self.conv1, self.bn1 = (
            nn.Conv2d(in_channels, out_channels, 3, stride, 1, bias=False),
            nn.BatchNorm2d(out_channels),
        )
        self.conv2, self.bn2 = nn.Conv2d(out_channels, out_channels, 3, 1, 1, bias=False), nn.BatchNorm2d(out_channels)
        self.downsample = (
            nn.Sequential(nn.Conv2d(in_channels, out_channels, 1, stride, bias=False), nn.BatchNorm2d(out_channels))
            if stride > 1
            else nn.Identity()
        )

    def forward(self, x: Tensor) -> Tensor:
        return (self.bn2(self.conv2(self.bn1(self.conv1(x)).relu_())) + self.downsample(x)).relu_()


def create_stages(in_channels: int) -> list[nn.Module]:
    """Stages at strides 2, 4, 8 and 16. Within each, parameters have their published names."""

    def create_stage(**layers: nn.Module) -> nn.Module:
        return nn.Sequential(OrderedDict(layers))

    def create_layer(in_channels: int, out_channels: int) -> nn.Module:
        return nn.Sequential(ResidualBlock(in_channels, out_channels), ResidualBlock(out_channels, out_channels))

    return [
        create_stage(conv1=nn.Conv2d(in_channels, 64, 7, 2, 3, bias=False), bn1=nn.BatchNorm2d(64), relu=nn.ReLU(True)),
        create_stage(pool=nn.MaxPool2d(3, 2, 1), layer1=create_layer(64, 64)),
        create_stage(layer2=create_layer(64, 128)),
        create_stage(layer3=create_layer(128, 256)),
    ]


def load_pretrained_weights(encoder: nn.ModuleList) -> None:
    """Fill the encoder's ResNet stages with ImageNet weights, which Hugging Face serves and caches."""
    from huggingface_hub import hf_hub_download
    from safetensors.torch import load_file

    weights = load_file(hf_hub_download(PRETRAINED, "model.safetensors"))
    if encoder[0].state_dict()["conv1.weight"].shape[1] == 1:
        weights["conv1.weight"] = weights["conv1.weight"].sum(1, keepdim=True)
    for stage in encoder[: len(WIDTHS)]:
        stage.load_state_dict({name: weights[name] for name in stage.state_dict()})
