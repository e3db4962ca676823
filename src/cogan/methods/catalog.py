"""The training methods by name. Importing this module does not import torch."""

from typing import NamedTuple


class MethodInfo(NamedTuple):
    """What the window and the command line show about a method."""

    title: str
    paper: str  # the name of the method whose paper it comes from
    description: str
    has_pretrained_encoder: bool = False


METHODS = {
    "diff-cogan": MethodInfo(
        "Diff-CoGAN",
        "diff-cogan",
        "Two different networks train each other. It downloads ImageNet weights once.",
        has_pretrained_encoder=True,
    ),
    "agan": MethodInfo(
        "AGAN",
        "agan",
        "Two networks train in turns, chosen by a discriminator. For radiographs; no download.",
    ),
    "co-training": MethodInfo(
        "Co-training", "diff-cogan", "Diff-CoGAN without its discriminator.", True
    ),
    "semi-gan-g1": MethodInfo("Semi-GAN (G1)", "diff-cogan", "Diff-CoGAN's G1 and discriminator."),
    "semi-gan-g2": MethodInfo(
        "Semi-GAN (G2)", "diff-cogan", "Diff-CoGAN's G2 and discriminator.", True
    ),
    "supervised": MethodInfo(
        "Supervised", "diff-cogan", "Diff-CoGAN's generators, on the labels alone.", True
    ),
    "gan": MethodInfo("GAN", "agan", "AGAN's G1 and discriminator, on the labels alone."),
    "unet": MethodInfo("U-Net", "agan", "a U-Net, on the labels alone."),
    "segnet": MethodInfo("SegNet", "agan", "a SegNet, on the labels alone."),
}
