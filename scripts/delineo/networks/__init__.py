"""GVF-Net and BEFD-UNet, on one U-Net body."""

from delineo.networks.befd_unet import BEFDUNet
from delineo.networks.factory import build_network
from delineo.networks.gvf_net import CascadedGVFNet, GVFNet

__all__ = ["BEFDUNet", "CascadedGVFNet", "GVFNet", "build_network"]
