"""Distillation from frozen teachers, which see exactly the pictures that their pupils see."""

from typing import TYPE_CHECKING, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from model_training.data.datasets import Batch

if TYPE_CHECKING:
    from model_training.learner import Learner


class Lesson(NamedTuple):
    logits: Tensor
    features: Tensor


class Faculty:
    """Not a module, so that the teachers stay out of their pupils' checkpoints and optimiser."""

    def __init__(self, learner: "Learner") -> None:
        self.learner = learner
        self.teachers = learner.networks
        self.width = sum(feature_width(teacher) for teacher in self.teachers.values())

    def freeze_on(self, device: torch.device) -> None:
        self.teachers.zero_grad()
        self.teachers.to(device).eval().requires_grad_(False)

    def lesson(self, images: Tensor) -> Lesson:
        outputs = [teacher(images) for teacher in self.teachers.values()]
        # Centred, since all pictures share most of a feature vector; normalised, so that teachers count alike.
        features = [functional.normalize(each.features.float() - each.features.float().mean(0)) for each in outputs]
        return Lesson(torch.stack([each.logits.float() for each in outputs]).mean(0), torch.cat(features, dim=1))


def feature_width(network: nn.Module) -> int:
    return int(network.get_parameter("classifier.weight").shape[1])


def mixed_up(batch: Batch, share: float) -> Batch:
    """Blends a share of the pictures with their neighbours.

    A teacher knows its training pictures by heart, and shows its judgement only on new ones.
    """
    device, count = batch.images.device, len(batch.images)
    mixed = torch.rand(count, device=device) < share
    other = mixed * torch.rand(count, device=device) / 2
    return batch._replace(
        images=batch.images.lerp(batch.images.roll(1, 0), other.view(-1, 1, 1, 1)),
        targets=batch.targets.lerp(batch.targets.roll(1, 0), other.view(-1, 1)),
        has_mask=batch.has_mask * ~mixed,
    )
