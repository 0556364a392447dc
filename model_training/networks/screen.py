"""The screen: scores how unlike the training pictures a picture is.

Its encoder is frozen, so that fine-tuning the diagnosis never changes what is declined.
"""

import torch
from torch import Tensor, nn

from app.errors import RecipeError
from model_training.networks.config import ScreenConfig
from model_training.networks.layers import create_encoder, resized


class ScreenEncoder(nn.Module):
    """The class token and the mean patch of a vision transformer: halfway, then at its last block that is kept."""

    def __init__(self, config: ScreenConfig) -> None:
        super().__init__()
        self.input_size = config.input_size
        self.encoder = create_encoder(config.encoder, pretrained=config.pretrained, img_size=config.input_size)
        if type(self.encoder).__name__ != "VisionTransformer" or len(self.encoder.blocks) < config.blocks:
            raise RecipeError(f"screen.encoder must be a vision transformer of at least {config.blocks} blocks.")
        self.depths = [config.blocks // 2 - 1, config.blocks - 1]

    def forward(self, images: Tensor) -> tuple[Tensor]:
        tokens = self.encoder.forward_intermediates(
            resized(images, self.input_size),
            self.depths,
            return_prefix_tokens=True,
            norm=True,
            stop_early=True,
            output_fmt="NLC",
            intermediates_only=True,
        )
        return (torch.cat([part for patches, prefix in tokens for part in (prefix[:, 0], patches.mean(1))], dim=1),)


class ScreenHead(nn.Module):
    """A distance, which catches kinds of picture never seen, and a log-odds for each known kind."""

    def __init__(self, centre: Tensor, scale: Tensor, kinds: int) -> None:
        super().__init__()
        self.centre, self.scale = nn.Parameter(centre), nn.Parameter(scale)
        # The shallower half of the features tells cameras apart, which a distance must not.
        self.deep = len(centre) // 2
        # As convolutions, these stay exact when the encoder's matrix products are served in eight bits.
        self.whitening = nn.Conv1d(self.deep, self.deep, 1, bias=False)
        self.probes = nn.Conv1d(len(centre), kinds, 1)

    def forward(self, features: Tensor) -> tuple[Tensor, ...]:
        standard = ((features - self.centre) / self.scale).unsqueeze(2)
        distance = self.whitening(standard[:, self.deep :]).square().mean((1, 2)).sqrt()
        return distance, *self.probes(standard).squeeze(2).unbind(1)
