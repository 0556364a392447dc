"""The optimiser and its schedule, as a recipe describes them."""

import math
from collections import defaultdict
from fnmatch import fnmatchcase

from torch import nn, optim

from app.errors import RecipeError
from model_training.recipe import Training

MOMENTUM = 0.9


def assign_learning_rates(networks: nn.Module, training: Training) -> dict[nn.Parameter, float]:
    """Each weight's rate. Freezes those whose rate is zero, which also skips their gradients."""
    weights = dict(networks.named_parameters())
    for pattern in training.learning_rates:
        if not any(fnmatchcase(name, pattern) for name in weights):
            raise RecipeError(f"training.learning_rates: no weight's name matches {pattern!r}.")
    rates = {}
    for name, weight in weights.items():
        matching = (rate for pattern, rate in training.learning_rates.items() if fnmatchcase(name, pattern))
        rates[weight] = next(matching, training.learning_rate)
        weight.requires_grad_(rates[weight] > 0)
    return rates


def build_optimizer(rates: dict[nn.Parameter, float], training: Training) -> optim.Optimizer:
    alike = defaultdict(list)
    for weight, rate in rates.items():
        if rate:
            alike[rate, training.weight_decay if weight.ndim > 1 else 0.0].append(weight)
    groups = [{"params": weights, "lr": rate, "weight_decay": decay} for (rate, decay), weights in alike.items()]
    if training.optimizer == "adamw":
        return optim.AdamW(groups, fused=True)
    if training.optimizer == "rmsprop":
        return optim.RMSprop(groups, momentum=MOMENTUM)
    return optim.SGD(groups, momentum=MOMENTUM)


def rate_factor(step: int, *, steps: int, training: Training) -> float:
    warmup = int(training.warmup_share * steps)
    if step < warmup:
        return (step + 1) / warmup
    if training.schedule == "constant":
        return 1.0
    return (1 + math.cos(math.pi * (step - warmup) / (steps - warmup))) / 2
