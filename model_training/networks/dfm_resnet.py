"""DFM-ResNet: Sha et al., IEICE Trans. Fundamentals E107-A(8), doi:10.1587/transfun.2023EAP1120.

A ResNet in which only the three down-sampling blocks change.
"""

from typing import Any

import torch
from timm.models.resnet import BasicBlock, Bottleneck
from torch import Tensor, nn
from torch.nn import functional

from app.errors import RecipeError
from model_training.networks.config import DFMResNetConfig
from model_training.networks.layers import Output, closed_gate, create_encoder, resized

PHASES = ((0, 0), (0, 1), (1, 0), (1, 1))


class StridedConv2d(nn.Conv2d):
    def __init__(self, channels_in: int, channels: int, size: int, dilation: int = 1) -> None:
        self.margin = dilation * (size // 2)
        super().__init__(channels_in, channels, size, 2, self.margin, dilation, bias=False)


class RegionalConv2d(StridedConv2d):
    """Each quarter of the kernels starts at another pixel, so that the stride skips none."""

    def forward(self, features: Tensor) -> Tensor:
        margin = self.margin
        regions = []
        for kernels, (down, right) in zip(self.weight.chunk(len(PHASES)), PHASES, strict=True):
            shifted = functional.pad(features, (margin - right, margin + right, margin - down, margin + down))
            regions.append(functional.conv2d(shifted, kernels, stride=2, dilation=self.dilation))
        return torch.cat(regions, dim=1)


class DownsamplingBlock(nn.Module):
    """The paper's block: RFM, DM, DFM or MDFM, made from the basic block that it replaces.

    In the transfer layout the second convolution is dilated, so that it reads the same pixels as
    before the stride moved to it, and the new shortcut joins the old one behind a closed gate.
    """

    def __init__(self, original: Any, config: DFMResNetConfig) -> None:
        super().__init__()
        channels_in, channels = original.conv1.in_channels, original.conv1.out_channels
        transfer = config.layout == "transfer"
        matches_dimensions = config.variant != "rfm"
        strided = StridedConv2d if config.variant == "dm" else RegionalConv2d

        self.first = nn.Sequential(nn.Conv2d(channels_in, channels, 3, padding=1, bias=False), original.bn1)
        self.second = nn.Sequential(strided(channels, channels, 3, 2 if transfer else 1), original.bn2)
        self.first[0].weight = original.conv1.weight
        self.second[0].weight = original.conv2.weight

        self.projection = self.lift = self.matched = self.exchange = None
        if transfer or not matches_dimensions:
            self.projection = nn.Sequential(strided(channels_in, channels, 1), original.downsample[1])
            self.projection[0].weight = original.downsample[0].weight
        if matches_dimensions:
            self.lift = nn.Sequential(nn.Conv2d(channels_in, channels, 1, bias=False), nn.BatchNorm2d(channels))
            last_norm = closed_gate(channels) if transfer else nn.BatchNorm2d(channels)
            self.matched = nn.Sequential(nn.ReLU(), strided(channels, channels, 1), last_norm)
        if config.variant == "mdfm":
            self.exchange = closed_gate(channels) if transfer else nn.Identity()

    def forward(self, features: Tensor) -> Tensor:
        main = self.first(features)
        shortcuts = []
        if self.projection is not None:
            shortcuts.append(self.projection(features))
        if self.lift is not None and self.matched is not None:
            lifted = self.lift(features)
            shortcuts.append(self.matched(lifted))
            if self.exchange is not None:
                main = main + self.exchange(lifted)
        summed: Tensor = sum(shortcuts, self.second(main.relu()))
        return summed.relu()


class DFMResNet(nn.Module):
    def __init__(self, config: DFMResNetConfig, class_count: int) -> None:
        super().__init__()
        self.input_size = config.input_size
        self.encoder = create_encoder(config.encoder, pretrained=config.pretrained)
        if {type(block) for block in self.encoder.modules()} & {BasicBlock, Bottleneck} != {BasicBlock}:
            raise RecipeError(f"DFM-ResNet needs a ResNet of basic blocks, not {config.encoder}.")
        for stage in (self.encoder.layer2, self.encoder.layer3, self.encoder.layer4):
            if config.variant == "d":
                stage[0].downsample[0].stride = (1, 1)
                stage[0].downsample.insert(0, nn.AvgPool2d(2, ceil_mode=True, count_include_pad=False))
            elif config.variant != "plain":
                stage[0] = DownsamplingBlock(stage[0], config)
        self.classifier = nn.Linear(self.encoder.num_features, class_count)

    def forward(self, images: Tensor) -> Output:
        features = self.encoder(resized(images, self.input_size))
        return Output(self.classifier(features), features=features if self.training else None)
