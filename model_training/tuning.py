"""The recipe for fine-tuning a bundle, made from the bundle's own. It needs no PyTorch, so a dry run can read it."""

from dataclasses import dataclass

from app.inference.bundle import Bundle
from model_training.recipe import Recipe, validated

BATCH_SIZE = 16
BALANCE_EXPONENT = 0.5
LEAST_OTHER_PER_EPOCH = 500


@dataclass(frozen=True, slots=True)
class Tuning:
    epochs: int = 8
    learning_rate: float = 1.5e-4
    # How far the weights end from the parent's, at 0, towards the fine-tuned ones, at 1.
    blend: float = 0.3


def other_per_epoch(own: int, other: int) -> int:
    return min(other, max(own, LEAST_OTHER_PER_EPOCH))


def images_per_epoch(own: int, other: int) -> int:
    return own + other_per_epoch(own, other)


def tuning_recipe(parent: Bundle, tuning: Tuning, *, own: int, other: int) -> Recipe:
    """Keeps the networks and augmentation. The teachers are not needed, and the screen is copied as it is."""
    fields = {key: value for key, value in parent.manifest.recipe.items() if key not in ("teachers", "screen")}
    fields["data"] = fields["data"] | {"balance_exponent": BALANCE_EXPONENT, "mixup_share": 0}
    fields["loss"] = fields["loss"] | {"stnet": "cross_entropy", "distillation": 0, "feature_weight": 0}
    fields["training"] = {
        "epochs": tuning.epochs,
        # Never: the exported graphs are validated instead.
        "validate_every": tuning.epochs + 1,
        "images_per_epoch": images_per_epoch(own, other),
        "batch_size": BATCH_SIZE,
        "warmup_share": 0.1,
        "learning_rate": tuning.learning_rate,
    }
    return validated(Recipe, fields, f"The recipe of {parent.version}")
