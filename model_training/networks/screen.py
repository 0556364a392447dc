"""The screen: scores how unlike the training pictures a picture is.

Its encoder is frozen, so that fine-tuning the diagnosis never changes what is declined.
"""

import torch
from torch import Tensor, nn

from model_training.networks.config import ScreenConfig
from model_training.networks.layers import create_encoder, resized


class StageStatistics(nn.Module):
    """Each channel's mean and spread at every depth, from colour and grain up to objects."""

    def __init__(self, config: ScreenConfig) -> None:
        super().__init__()
        self.input_size = config.input_size
        encoder = create_encoder(config.encoder, pretrained=config.pretrained)
        self.stem = nn.Sequential(encoder.conv_stem, encoder.bn1)
        self.stages = encoder.blocks

    def forward(self, images: Tensor) -> Tensor:
        features = self.stem(resized(images, self.input_size))
        means, spreads = [], []
        for stage in self.stages:
            features = stage(features)
            mean = features.mean((2, 3), keepdim=True)
            means.append(mean.flatten(1))
            spreads.append((features - mean).square().mean((2, 3)).sqrt())
        return torch.cat(means + spreads, dim=1)


class Screen(nn.Module):
    """A distance, which catches kinds of picture never seen, and a log-odds for each known kind."""

    def __init__(self, statistics: StageStatistics, centre: Tensor, scale: Tensor, kinds: int) -> None:
        super().__init__()
        self.statistics = statistics
        self.centre, self.scale = nn.Parameter(centre), nn.Parameter(scale)
        self.mean_count = len(centre) // 2
        self.whitening = nn.Linear(self.mean_count, self.mean_count, bias=False)
        self.probes = nn.Linear(len(centre), kinds)

    def forward(self, images: Tensor) -> tuple[Tensor, ...]:
        standard = (self.statistics(images) - self.centre) / self.scale
        distance = self.whitening(standard[:, : self.mean_count]).square().mean(1).sqrt()
        return distance, *self.probes(standard).unbind(1)
