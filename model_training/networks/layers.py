"""Small layers that both networks use."""

from typing import NamedTuple

from torch import Tensor, nn
from torch.nn import functional


class Output(NamedTuple):
    logits: Tensor
    mask_logits: Tensor | None = None


def resized(images: Tensor, size: int | None) -> Tensor:
    if size is None:
        return images
    return functional.interpolate(images, size=(size, size), mode="bilinear")


def closed_gate(channels: int) -> nn.BatchNorm2d:
    """A norm that outputs zero until trained, so that a new branch starts out silent."""
    norm = nn.BatchNorm2d(channels)
    nn.init.zeros_(norm.weight)
    return norm
