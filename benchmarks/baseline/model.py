"""A bundle's weights in PyTorch. It returns probabilities and a mask, and does not screen the picture."""

import io
from pathlib import Path
from typing import BinaryIO

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image, ImageOps
from torch import Tensor, nn
from torchvision.ops import deform_conv2d

from app.diagnoses import Specimen
from app.inference.bundle import Bundle
from app.settings import read_settings
from model_training.graphs import load_graph_weights
from model_training.networks.build import build_networks
from model_training.networks.deformable import DeformableConv2d
from model_training.recipe import Recipe

Size = tuple[int, int]
MaskLogits = NDArray[np.float32]


class TorchvisionDeformableConv2d(DeformableConv2d):
    def forward(self, features: Tensor) -> Tensor:
        convolved: Tensor = deform_conv2d(features, self.offsets(features), self.weight, self.bias, self.stride, 1)
        return convolved


def use_torchvisions_deformable_convolution(networks: nn.Module) -> None:
    for module in networks.modules():
        if isinstance(module, DeformableConv2d):
            module.__class__ = TorchvisionDeformableConv2d


def installed_bundle(specimen: Specimen) -> Bundle:
    return Bundle.open(read_settings().models_dir / specimen)


def networks_of(bundle: Bundle) -> nn.ModuleDict:
    recipe = Recipe.model_validate(bundle.manifest.recipe)
    networks = build_networks(recipe.stnet, recipe.dfm_resnet, len(bundle.manifest.classes), download=False)
    for name, network in networks.items():
        load_graph_weights(network, bundle.graph(name))
    return networks


class EagerModel:
    def __init__(self, specimen: Specimen) -> None:
        bundle = installed_bundle(specimen)
        self.manifest = bundle.manifest
        self.device = read_settings().device
        self.networks = networks_of(bundle).eval().to(self.device).to(memory_format=torch.channels_last)
        use_torchvisions_deformable_convolution(self.networks)

    def decode(self, file: Path | BinaryIO) -> tuple[Tensor, Size]:
        pixels = ImageOps.exif_transpose(Image.open(file))
        return self.planes(pixels), pixels.size

    def planes(self, pixels: Image.Image) -> Tensor:
        preprocessing = self.manifest.preprocessing
        return torch.from_numpy(preprocessing.normalised(preprocessing.square(pixels.convert("RGB"))))

    @torch.inference_mode()
    def predict(self, planes: list[Tensor]) -> list[tuple[dict[str, float], MaskLogits]]:
        images = torch.stack(planes).to(self.device).contiguous(memory_format=torch.channels_last)
        outputs = {name: network(images) for name, network in self.networks.items()}
        logits = {name: output.logits.cpu().numpy() for name, output in outputs.items()}
        rows = self.manifest.ensemble.probabilities(logits)
        named = [dict(zip(self.manifest.classes, row, strict=True)) for row in rows.tolist()]
        return list(zip(named, outputs["stnet"].mask_logits[:, 0].cpu().numpy(), strict=True))


def drawn_mask(logits: MaskLogits, size: Size) -> Image.Image:
    return Image.fromarray(np.asarray(Image.fromarray(logits).resize(size, Image.Resampling.BILINEAR)) > 0)


def as_png(mask: Image.Image) -> bytes:
    mask.save(png := io.BytesIO(), "PNG", compress_level=1)
    return png.getvalue()
