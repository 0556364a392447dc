"""STNet's shape stream: a deformable ResNet, and a decoder that sees only its deepest features."""

from torch import Tensor, nn

from app.errors import RecipeError
from model_training.networks.config import STNetConfig
from model_training.networks.deformable import DeformableConv2d
from model_training.networks.layers import create_encoder, resized


class ShapeEncoder(nn.Module):
    def __init__(self, config: STNetConfig) -> None:
        super().__init__()
        resnet = create_encoder(config.shape_encoder, pretrained=config.pretrained)
        if type(resnet).__name__ != "ResNet":
            raise RecipeError(f"The shape encoder must be a ResNet, not {config.shape_encoder}.")
        self.input_size = config.shape_input_size
        self.channels: int = resnet.feature_info[config.shape_stages]["num_chs"]
        self.stem = nn.Sequential(resnet.conv1, resnet.bn1, resnet.act1, resnet.maxpool)
        self.stages = nn.Sequential()
        for number in range(1, config.shape_stages + 1):
            stage = getattr(resnet, f"layer{number}")
            if number in config.deformable_stages:
                for block in stage:
                    block.conv2 = DeformableConv2d(block.conv2)
            self.stages.append(stage)

    def forward(self, images: Tensor) -> Tensor:
        features: Tensor = self.stages(self.stem(resized(images, self.input_size)))
        return features


class DecoderBlock(nn.Module):
    """ResNet-18's basic block, with transposed convolutions where it changes size."""

    def __init__(self, channels_in: int, channels: int, *, upsample: bool) -> None:
        super().__init__()
        first: nn.Module
        self.shortcut: nn.Module
        if upsample:
            # A kernel that its stride divides leaves no checkerboard.
            first = nn.ConvTranspose2d(channels_in, channels, 4, stride=2, padding=1, bias=False)
            self.shortcut = nn.Sequential(
                nn.Conv2d(channels_in, channels, 1, bias=False),
                nn.BatchNorm2d(channels),
                nn.Upsample(scale_factor=2),
            )
        else:
            first = nn.Conv2d(channels_in, channels, 3, padding=1, bias=False)
            self.shortcut = nn.Identity()
        self.main = nn.Sequential(
            first,
            nn.BatchNorm2d(channels),
            nn.ReLU(),
            nn.Conv2d(channels, channels, 3, padding=1, bias=False),
            nn.BatchNorm2d(channels),
        )

    def forward(self, features: Tensor) -> Tensor:
        summed: Tensor = self.main(features) + self.shortcut(features)
        return summed.relu()


class MaskDecoder(nn.Sequential):
    """Doubles the map's size once for each width, and ends in one channel of logits."""

    def __init__(self, channels: int, config: STNetConfig) -> None:
        super().__init__()
        for width in config.decoder_widths:
            self.append(DecoderBlock(channels, width, upsample=True))
            for _ in range(config.decoder_blocks - 1):
                self.append(DecoderBlock(width, width, upsample=False))
            channels = width
        self.append(nn.Conv2d(channels, 1, 3, padding=1))
