"""Adapts a bundle to a clinic's few hundred cases, with no copy of the data that it was trained on.

What holds forgetting back: the early layers and the norms' statistics are frozen, a diagnosis that the clinic seldom
sees is never taught against, and the weights end part of the way back at the parent's (Wortsman et al., "Robust
fine-tuning of zero-shot models", arXiv:2109.01903).
"""

from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torch.utils.data import DataLoader

from app.evaluation.outcomes import read_listed_picture
from app.inference.assessor import Assessor
from app.inference.bundle import Bundle
from app.manifest import Sample, Split, in_split
from app.parallel import on_every_core
from model_training.bundling import Run, write_bundle
from model_training.data.datasets import Batch, TrainingEpoch, draw_chances
from model_training.fitting import fit
from model_training.learner import Learner
from model_training.recalibrating import common_classes, recalibrated
from model_training.train import prepare
from model_training.tuning import Tuning, other_per_epoch, tuning_recipe

# Of each encoder's weights, counted from its end. They are most of its weights, but a third of its work.
TRAINED_SHARE = 0.7
FEWEST_MASKS = 10
HEAD_RATE_FACTOR = 3


def fine_tune(parent: Bundle, own: list[Sample], other: list[Sample], tuning: Tuning, folder: Path) -> Bundle:
    """Resumes from a checkpoint in `folder`, if there is one."""
    recipe = tuning_recipe(parent, tuning, own=len(_trained(own)), other=len(_trained(other)))
    prepared, run = prepare(recipe, own + other, parent=parent)
    tuner = FineTuner(prepared.networks, run, parent, _trained(own), _trained(other))
    start = {name: weight.detach().clone() for name, weight in tuner.networks.named_parameters()}
    fit(tuner, folder / "progress")
    with torch.no_grad():
        for name, weight in tuner.networks.cpu().named_parameters():
            weight.lerp_(start[name], 1 - tuning.blend)
    validation, assessor = in_split(run.samples, Split.VALIDATION), Assessor(parent)
    pictures = partial(read_listed_picture, shortest_side=assessor.decode_side)
    readings = list(
        on_every_core(lambda each: assessor.networks.read(pictures(each.image)), validation, "The active model")
    )
    recalibration = partial(recalibrated, parent=parent.manifest, parent_readings=readings, validation=validation)
    return write_bundle(tuner.networks, replace(run, recalibrated=recalibration), folder)


def _trained(samples: list[Sample]) -> list[Sample]:
    return [sample for sample in samples if sample.split is Split.TRAIN]


def loss_among(common: Tensor, scores: Tensor, targets: Tensor) -> Tensor:
    """Cross-entropy among the common diagnoses and the true one."""
    rivals = common | targets.bool()
    return -(targets * scores.masked_fill(~rivals, -1e4).log_softmax(1)).sum(1).mean()


class FineTuner(Learner):
    def __init__(
        self, networks: nn.ModuleDict, run: Run, parent: Bundle, own: list[Sample], other: list[Sample]
    ) -> None:
        super().__init__(networks, run.recipe, run.classes, run.samples)
        self.own, self.other, self.members = own, other, parent.manifest.members
        has_masks = sum(sample.mask is not None for sample in self.training_samples) >= FEWEST_MASKS
        self.rates = _rates(networks, run.recipe.training.learning_rate, with_decoder=has_masks)
        self.common = torch.tensor(common_classes(self.training_samples, self.classes))
        drawn = self._pool(epoch=0)
        chances = draw_chances(drawn, run.recipe.data.balance_exponent)
        shares = np.array([chances[[each.diagnosis == name for each in drawn]].sum() for name in self.classes])
        assumed = np.array([parent.manifest.prevalence[name] for name in self.classes])
        # How often a diagnosis is drawn is told to the loss, so that the weights need not learn it.
        self.prior_shift = torch.tensor(np.log(np.where(shares > 0, shares, assumed) / assumed), dtype=torch.float32)

    def on_train_epoch_start(self) -> None:
        super().on_train_epoch_start()
        for module in self.networks.modules():
            if isinstance(module, nn.BatchNorm2d):
                module.eval()

    def _label_loss(self, network: str, logits: Tensor, targets: Tensor) -> Tensor:
        """Of the parent's calibrated scores, so that what it has right already needs no change."""
        calibration = self.members[network]
        offsets = (torch.tensor(calibration.bias) + self.prior_shift).to(logits.device)
        scores = logits.float() * calibration.weights[network] + offsets
        return loss_among(self.common.to(logits.device), scores, targets)

    def train_dataloader(self) -> DataLoader[Batch]:
        epoch = TrainingEpoch(self._pool(self.current_epoch), self.classes, self.recipe, self.current_epoch)
        return self.loader(epoch, drop_last=True)

    def _pool(self, epoch: int) -> list[Sample]:
        """A large public set must not drown the clinic's cases, so each epoch sees another part of it."""
        order = np.random.default_rng([self.recipe.seed, epoch]).permutation(len(self.other))
        return self.own + [self.other[index] for index in order[: other_per_epoch(len(self.own), len(self.other))]]


def _rates(networks: nn.ModuleDict, rate: float, *, with_decoder: bool) -> dict[nn.Parameter, float]:
    """The shape encoder stays as it is, so without corrected masks the model draws the masks that it drew before."""
    rates = dict.fromkeys(networks.parameters(), 0.0)
    for name, part in networks.named_modules():
        if name in ("stnet.texture", "dfm_resnet.encoder"):
            weights = list(part.parameters())
            budget = TRAINED_SHARE * sum(weight.numel() for weight in weights)
            for weight in reversed(weights):
                # A depthwise kernel's gradient is slow on a processor, and holds few weights.
                is_depthwise = weight.ndim == 4 and weight.shape[1] == 1
                rates[weight] = rate if budget > 0 and not is_depthwise else 0.0
                budget -= weight.numel()
        elif name in ("stnet.fusion", "stnet.classifier", "dfm_resnet.classifier"):
            rates |= dict.fromkeys(part.parameters(), rate * HEAD_RATE_FACTOR)
        elif name == "stnet.decoder" and with_decoder:
            rates |= dict.fromkeys(part.parameters(), rate)
    for weight, own_rate in rates.items():
        weight.requires_grad_(own_rate > 0)
    return rates
