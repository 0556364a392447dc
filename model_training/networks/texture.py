"""STNet's texture stream: a pretrained encoder with pyramid-grouped convolution."""

import torch
from timm.models.resnet import Bottleneck
from torch import Tensor, nn

from app.errors import RecipeError
from model_training.networks.config import STNetConfig
from model_training.networks.layers import closed_gate, create_encoder


def pyramid_group_counts(factors: tuple[int, int]) -> tuple[int, int, int]:
    return 1, factors[0], factors[0] * factors[1]


def regrouped(dense: nn.Conv2d, groups: int) -> nn.Conv2d:
    """A grouped copy of `dense` that keeps the connections inside each group."""
    size, stride = dense.kernel_size[0], dense.stride[0]
    grouped = nn.Conv2d(dense.in_channels, dense.out_channels, size, stride, size // 2, groups=groups, bias=False)
    kernels = dense.weight.detach().chunk(groups)
    grouped.weight = nn.Parameter(
        torch.cat([kernel.chunk(groups, dim=1)[group] for group, kernel in enumerate(kernels)])
    )
    return grouped


class PyramidBranch(nn.Module):
    """A residual bottleneck whose connections go from dense to sparse."""

    def __init__(self, channels: int, factors: tuple[int, int]) -> None:
        super().__init__()
        first, second, third = pyramid_group_counts(factors)
        width = channels // 4
        self.layers = nn.Sequential(
            nn.Conv2d(channels, width, 1, groups=first, bias=False),
            nn.BatchNorm2d(width),
            nn.ReLU(),
            nn.Conv2d(width, width, 3, padding=1, groups=second, bias=False),
            nn.BatchNorm2d(width),
            nn.ReLU(),
            nn.Conv2d(width, channels, 1, groups=third, bias=False),
            closed_gate(channels),
        )

    def forward(self, features: Tensor) -> Tensor:
        summed: Tensor = features + self.layers(features)
        return summed


class PooledNorm(nn.Module):
    """ConvNeXt's final norm, moved in front of the pooling so that fusion gets a map.

    The map's average is what the pretrained head would have seen.
    """

    def __init__(self, norm: nn.LayerNorm) -> None:
        super().__init__()
        self.weight, self.bias, self.eps = norm.weight, norm.bias, norm.eps

    def forward(self, features: Tensor) -> Tensor:
        pooled = features.float().mean((2, 3), keepdim=True)
        mean = pooled.mean(1, keepdim=True)
        variance = (pooled - mean).square().mean(1, keepdim=True)
        scale = self.weight.view(-1, 1, 1) / (variance + self.eps).sqrt()
        return (features - mean) * scale + self.bias.view(-1, 1, 1)


class TextureStream(nn.Module):
    BRANCHED_STAGES = 2

    def __init__(self, config: STNetConfig) -> None:
        super().__init__()
        self.encoder = create_encoder(config.texture_encoder, pretrained=config.pretrained)
        self.channels: int = self.encoder.num_features
        self.norm: nn.Module = nn.Identity()
        if type(self.encoder).__name__ == "ConvNeXt":
            self.norm = PooledNorm(self.encoder.head.norm)
            self.encoder.head = nn.Identity()
        if config.pyramid == "rebuilt":
            self._rebuild_bottlenecks(config)
        elif config.pyramid == "branch":
            self._append_branches(config)

    def _rebuild_bottlenecks(self, config: STNetConfig) -> None:
        blocks = [block for block in self.encoder.modules() if isinstance(block, Bottleneck)]
        if not blocks:
            raise RecipeError(f'{config.texture_encoder} has no bottlenecks: set pyramid = "branch".')
        _, second, third = pyramid_group_counts(config.pyramid_groups)
        for block in blocks:
            block.conv2 = regrouped(block.conv2, second)
            block.conv3 = regrouped(block.conv3, third)

    def _append_branches(self, config: STNetConfig) -> None:
        for stage in self.encoder.feature_info[-self.BRANCHED_STAGES :]:
            branch = PyramidBranch(stage["num_chs"], config.pyramid_groups)
            branched = nn.Sequential()
            branched.add_module("stage", self.encoder.get_submodule(stage["module"]))
            branched.add_module("pyramid", branch)
            self.encoder.set_submodule(stage["module"], branched)

    def forward(self, images: Tensor) -> Tensor:
        features: Tensor = self.norm(self.encoder.forward_features(images))
        return features
