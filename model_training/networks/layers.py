"""Small layers that both networks use."""

from typing import Any, NamedTuple

import timm
from torch import Tensor, nn
from torch.nn import functional

from app.errors import RecipeError, SetupError


class Output(NamedTuple):
    logits: Tensor
    mask_logits: Tensor | None = None
    # Each place's share in each class's logit, from the texture stream alone. Not made in training.
    evidence: Tensor | None = None
    # What the classifier reads. A served network gives it only in training.
    features: Tensor | None = None


def create_encoder(name: str, *, pretrained: bool, **options: Any) -> Any:
    """A timm model without its classifier. Pretrained weights come from the Hugging Face Hub, or its cache."""
    if not timm.is_model(name):
        raise RecipeError(f"timm has no model named {name}.")
    try:
        return timm.create_model(name, pretrained, num_classes=0, **options)
    except TypeError as error:
        raise RecipeError(f"{name} does not take these options: {error}.") from error
    except (OSError, RuntimeError) as error:
        raise SetupError(f"The pretrained weights of {name} cannot be loaded: {error}") from error


def resized(images: Tensor, size: int | None) -> Tensor:
    if size is None:
        return images
    return functional.interpolate(images, size=(size, size), mode="bilinear")


def closed_gate(channels: int) -> nn.BatchNorm2d:
    """A norm that outputs zero until trained, so that a new branch starts out silent."""
    norm = nn.BatchNorm2d(channels)
    nn.init.zeros_(norm.weight)
    return norm
