"""The baseline: the bundled weights in eager single-precision PyTorch, behind LitServe.

It returns probabilities and a mask. It does not screen the picture, check a key or store anything.
"""

import base64
import io
import sys
from typing import Any

import litserve
import numpy as np
import torch
from fastapi import Request
from PIL import Image, ImageOps
from torch import Tensor
from torchvision.ops import deform_conv2d

from app.inference.bundle import Bundle
from app.resources import resource_folder
from model_training.graphs import load_graph_weights
from model_training.networks.build import build_networks
from model_training.networks.deformable import DeformableConv2d
from model_training.recipe import Recipe

# With one client at a time, a second worker would idle, and waiting for a batch to fill only adds delay.
WORKERS, LARGEST_BATCH, BATCH_WAIT_SECONDS = 1, 8, 0.0
Item = tuple[Tensor, tuple[int, int]]


class TorchvisionDeformableConv2d(DeformableConv2d):
    def forward(self, features: Tensor) -> Tensor:
        convolved: Tensor = deform_conv2d(features, self.offsets(features), self.weight, self.bias, self.stride, 1)
        return convolved


class Baseline(litserve.LitAPI):  # type: ignore[misc]
    def setup(self, device: str) -> None:
        bundle = Bundle.open(resource_folder("models") / "dermoscopy")
        self.manifest = bundle.manifest
        recipe = Recipe.model_validate(self.manifest.recipe)
        self.networks = build_networks(recipe.stnet, recipe.dfm_resnet, len(self.manifest.classes), download=False)
        for name, network in self.networks.items():
            load_graph_weights(network, bundle.graph(name))
        for module in self.networks.modules():
            if isinstance(module, DeformableConv2d):
                module.__class__ = TorchvisionDeformableConv2d
        self.networks.eval().to(memory_format=torch.channels_last)

    def decode_request(self, request: Request) -> Item:
        pixels = ImageOps.exif_transpose(Image.open(request["image"].file)).convert("RGB")
        preprocessing = self.manifest.preprocessing
        return torch.from_numpy(preprocessing.normalised(preprocessing.square(pixels))), pixels.size

    def batch(self, items: list[Item]) -> list[Item]:
        return items

    def predict(self, items: list[Item]) -> list[Any]:
        images = torch.stack([image for image, _ in items]).contiguous(memory_format=torch.channels_last)
        with torch.inference_mode():
            outputs = {name: network(images) for name, network in self.networks.items()}
        probabilities = self.manifest.ensemble.probabilities(
            {name: out.logits.numpy() for name, out in outputs.items()}
        )
        masks = outputs["stnet"].mask_logits[:, 0].numpy()
        return list(zip(probabilities, masks, (size for _, size in items), strict=True))

    def encode_response(self, output: Any) -> dict[str, Any]:
        probabilities, logits, size = output
        mask = np.asarray(Image.fromarray(logits).resize(size, Image.Resampling.BILINEAR)) > 0
        png = io.BytesIO()
        Image.fromarray(mask).save(png, "PNG", compress_level=1)
        return {
            "probabilities": dict(zip(self.manifest.classes, probabilities.tolist(), strict=True)),
            "mask": base64.b64encode(png.getvalue()).decode(),
        }


if __name__ == "__main__":
    api = Baseline(max_batch_size=LARGEST_BATCH, batch_timeout=BATCH_WAIT_SECONDS)
    server = litserve.LitServer(api, accelerator="cpu", workers_per_device=WORKERS)
    server.run(host="127.0.0.1", port=int(sys.argv[1]), log_level="error", generate_client_file=False)
