"""The Lightning module. All its networks learn from the same batches."""

import os
from functools import partial

import lightning
import numpy as np
import torch
from lightning.pytorch.utilities.types import OptimizerLRSchedulerConfig
from torch import Tensor, nn
from torch.utils.data import DataLoader
from torchmetrics.classification import BinaryAUROC

from app.diagnoses import MELANOMA, Nature, of_nature
from app.errors import RecipeError
from app.manifest import Sample, Split, in_split
from model_training import losses
from model_training.data.datasets import Batch, PlainImages, TrainingEpoch
from model_training.networks.layers import Output
from model_training.optimisation import assign_learning_rates, build_optimizer, rate_factor
from model_training.recipe import Recipe
from model_training.teaching import Faculty, feature_width, mixed_up

MOST_WORKERS = 16


class Learner(lightning.LightningModule):
    def __init__(
        self,
        networks: nn.ModuleDict,
        recipe: Recipe,
        classes: list[str],
        samples: list[Sample],
        teachers: "Learner | None" = None,
    ) -> None:
        super().__init__()
        self.networks = networks.to(memory_format=torch.channels_last)
        self.recipe = recipe
        self.classes = classes
        self.training_samples = in_split(samples, Split.TRAIN)
        self.validation_samples = in_split(samples, Split.VALIDATION)
        training = recipe.training
        images, batch = training.images_per_epoch or len(self.training_samples), training.batch_size * training.devices
        if images < batch:
            raise RecipeError(f"An epoch has {images} images, fewer than one batch of {batch}. Lower batch_size.")
        self.faculty = faculty = Faculty(teachers) if teachers else None
        # From each network's features to the teachers'. They are trained, but never served.
        self.translators = nn.ModuleDict()
        if faculty and recipe.loss.feature_weight:
            self.translators.update(
                {name: nn.Linear(feature_width(each), faculty.width) for name, each in networks.items()}
            )
        self.rates = assign_learning_rates(networks, training) | dict.fromkeys(
            self.translators.parameters(), training.learning_rate
        )
        # Progress is watched on melanoma where that is a class, and otherwise on all cancers.
        self.watched = of_nature(recipe.specimen, classes, Nature.MALIGNANT)
        if MELANOMA in classes:
            self.watched = [name == MELANOMA for name in classes]
        self.aurocs = nn.ModuleDict({name: BinaryAUROC() for name in networks})

    def forward(self, images: Tensor) -> dict[str, Output]:
        images = images.contiguous(memory_format=torch.channels_last)
        return {name: network(images) for name, network in self.networks.items()}

    def on_train_start(self) -> None:
        if self.faculty:
            self.faculty.freeze_on(self.device)

    def on_train_epoch_start(self) -> None:
        # Dropout's state is not in a checkpoint; reseeding makes a resumed run match an unbroken one.
        seeds = np.random.SeedSequence([self.recipe.seed, self.current_epoch, self.global_rank])
        torch.manual_seed(int(seeds.generate_state(1)[0]))

    def training_step(self, batch: Batch) -> Tensor:
        if self.recipe.data.mixup_share:
            batch = mixed_up(batch, self.recipe.data.mixup_share)
        terms = self.loss_terms(self(batch.images), batch)
        self.log_dict(terms, prog_bar=True, on_step=False, on_epoch=True, batch_size=len(batch.images), sync_dist=True)
        return torch.stack(list(terms.values())).sum()

    def loss_terms(self, outputs: dict[str, Output], batch: Batch) -> dict[str, Tensor]:
        loss, terms = self.recipe.loss, {}
        lesson = self.faculty.lesson(batch.images) if self.faculty else None
        for name, output in outputs.items():
            terms[name] = self._label_loss(name, output.logits, batch.targets)
            if output.mask_logits is not None:
                terms["mask"] = loss.mask_weight * losses.mask_loss(
                    output.mask_logits, batch.masks, batch.has_mask, dice_weight=loss.dice_weight
                )
            if loss.distillation and (lesson or name != "stnet"):
                teacher = (lesson or outputs["stnet"]).logits
                taught = losses.distillation_loss(output.logits, teacher, temperature=loss.temperature)
                terms[name] = terms[name].lerp(taught, loss.distillation)
            if lesson and loss.feature_weight:
                translated = self.translators[name](output.features)
                terms[f"{name}_features"] = loss.feature_weight * losses.feature_loss(translated, lesson.features)
        return terms

    def _label_loss(self, network: str, logits: Tensor, targets: Tensor) -> Tensor:
        loss = self.recipe.loss
        if network != "stnet" or loss.stnet != "asymmetric":
            return losses.cross_entropy(logits, targets)
        return losses.asymmetric_loss(
            logits, targets, gamma_positive=loss.gamma_positive, gamma_negative=loss.gamma_negative, shift=loss.shift
        )

    def validation_step(self, batch: Batch) -> None:
        for name, output in self(batch.images).items():
            risk = output.logits.float().softmax(1)[:, self.watched].sum(1).clamp(max=1)
            correct = batch.targets.gather(1, output.logits.argmax(1, keepdim=True))
            self.log(f"{name}_accuracy", correct.mean(), batch_size=len(risk), sync_dist=True)
            self.aurocs[name](risk, batch.targets[:, self.watched].sum(1).long())
            self.log(f"{name}_auroc", self.aurocs[name], prog_bar=True, batch_size=len(risk))  # type: ignore[arg-type]

    def configure_optimizers(self) -> OptimizerLRSchedulerConfig:
        training = self.recipe.training
        optimizer = build_optimizer(self.rates, training)
        factor = partial(rate_factor, steps=int(self.trainer.estimated_stepping_batches), training=training)
        schedule = torch.optim.lr_scheduler.LambdaLR(optimizer, lambda step: factor(step))
        return {"optimizer": optimizer, "lr_scheduler": {"scheduler": schedule, "interval": "step"}}

    def train_dataloader(self) -> DataLoader[Batch]:
        epoch = TrainingEpoch(self.training_samples, self.classes, self.recipe, self.current_epoch)
        return self.loader(epoch, drop_last=True)

    def val_dataloader(self) -> DataLoader[Batch]:
        return self.loader(PlainImages(self.validation_samples, self.classes, self.recipe), drop_last=False)

    def loader(self, images: PlainImages, *, drop_last: bool) -> DataLoader[Batch]:
        on_gpu = self.device.type == "cuda"
        workers = self.recipe.data.workers
        if workers is None:
            cores_each = (os.cpu_count() or 1) // self.trainer.world_size
            workers = min(cores_each, MOST_WORKERS) if on_gpu else 1 + cores_each // 8
        # With a generator of its own, starting a loader does not move dropout's.
        return DataLoader(
            images,
            self.recipe.training.batch_size,
            num_workers=workers,
            pin_memory=on_gpu,
            drop_last=drop_last,
            generator=torch.Generator(),
        )
