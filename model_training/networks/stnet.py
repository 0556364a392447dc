"""STNet: Wang, Han et al., Frontiers in Neuroscience, 2023, doi:10.3389/fnins.2023.1212049."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from model_training.networks.config import STNetConfig
from model_training.networks.layers import Output
from model_training.networks.shape import MaskDecoder, ShapeEncoder
from model_training.networks.texture import TextureStream


def scale_gradient(features: Tensor, scale: float) -> Tensor:
    """The identity going forward; multiplies the gradient by `scale` going back."""
    if not features.requires_grad:
        return features
    constant = features.detach()
    return constant + scale * (features - constant)


class ChannelAttention(nn.Module):
    """Weights each channel by sigmoid(W2 sigmoid(W1 g)), where g = (average + maximum) / 2."""

    REDUCTION = 16

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.squeeze = nn.Conv2d(channels, channels // self.REDUCTION, 1)
        self.expand = nn.Conv2d(channels // self.REDUCTION, channels, 1)

    def forward(self, features: Tensor) -> Tensor:
        summary = (features.mean((2, 3), keepdim=True) + features.amax((2, 3), keepdim=True)) / 2
        weights: Tensor = self.expand(self.squeeze(summary).sigmoid()).sigmoid()
        return weights * features


class STNet(nn.Module):
    def __init__(self, config: STNetConfig, class_count: int) -> None:
        super().__init__()
        self.shape_gradient_scale = config.shape_gradient_scale
        self.cascade = config.cascade
        self.texture = TextureStream(config)
        self.shape = ShapeEncoder(config) if config.shape_stream else None
        shape_channels = self.shape.channels if self.shape else 0
        self.decoder = MaskDecoder(shape_channels, config) if config.draws_mask else None
        channels = self.texture.channels + (0 if config.cascade else shape_channels)
        self.fusion = ChannelAttention(channels) if config.channel_attention else nn.Identity()
        self.dropout = nn.Dropout(config.dropout)
        self.classifier = nn.Linear(channels, class_count)

    def forward(self, images: Tensor) -> Output:
        shape = None if self.shape is None else self.shape(images)
        mask_logits = None if self.decoder is None else self.decoder(shape)
        if self.cascade and mask_logits is not None:
            images = images * functional.interpolate(mask_logits.detach(), images.shape[2:], mode="bilinear").sigmoid()
        features = self.texture(images)
        if shape is not None and not self.cascade:
            shape = scale_gradient(shape, self.shape_gradient_scale)
            if shape.shape[2:] != features.shape[2:]:
                shape = functional.interpolate(shape, features.shape[2:], mode="bilinear")
            features = torch.cat([features, shape], dim=1)
        fused = self.fusion(features)
        pooled = fused.mean((2, 3))
        logits = self.classifier(self.dropout(pooled))
        if self.training:
            return Output(logits, mask_logits, features=pooled)
        return Output(logits, mask_logits, self._evidence(fused))

    def _evidence(self, fused: Tensor) -> Tensor:
        channels = self.texture.channels
        return functional.conv2d(fused[:, :channels], self.classifier.weight[:, :channels, None, None])
