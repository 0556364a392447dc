"""Deformable convolution: y(p) = sum of w(pk) x(p + pk + offset k), sampled bilinearly."""

import torch
from torch import Tensor, nn
from torch.nn import functional

TAPS = 9


class DeformableConv2d(nn.Module):
    """Takes over a 3x3 convolution's weight, and equals it until the offsets are trained.

    Offsets are (row, column) pairs, one a tap, as in torchvision's `deform_conv2d`. That operator
    is many times slower on a CPU than the `grid_sample` used here.
    """

    def __init__(self, plain: nn.Conv2d) -> None:
        super().__init__()
        if plain.kernel_size != (3, 3) or plain.groups != 1 or plain.dilation != (1, 1):
            raise ValueError("only a dense, undilated 3x3 convolution can be made deformable")
        self.weight = plain.weight
        self.bias = plain.bias
        self.stride = plain.stride[0]
        self.offsets = nn.Conv2d(plain.in_channels, 2 * TAPS, 3, self.stride, padding=1)
        for parameter in self.offsets.parameters():
            nn.init.zeros_(parameter)

    def forward(self, features: Tensor) -> Tensor:
        channels, height, width = features.shape[1:]
        # Half precision cannot hold a position to a fraction of a pixel.
        offsets = self.offsets(features).float()
        rows, columns = offsets.shape[2:]
        tap = torch.arange(TAPS, device=features.device).view(TAPS, 1, 1)
        row = torch.arange(rows, device=features.device).view(rows, 1) * self.stride
        column = torch.arange(columns, device=features.device) * self.stride
        y = (row + tap // 3 - 1).float() + offsets[:, 0::2]
        x = (column + tap % 3 - 1).float() + offsets[:, 1::2]
        grid = torch.stack([(2 * x + 1) / width - 1, (2 * y + 1) / height - 1], dim=-1)
        sampled = functional.grid_sample(features.float(), grid.flatten(1, 2), align_corners=False)
        stacked_taps = sampled.to(features.dtype).reshape(-1, channels * TAPS, rows, columns)
        return functional.conv2d(stacked_taps, self.weight.reshape(-1, channels * TAPS, 1, 1), self.bias)
