"""Training losses. All take logits, and compute in single precision."""

import torch
from torch import Tensor
from torch.nn import functional


def asymmetric_loss(
    logits: Tensor, targets: Tensor, *, gamma_positive: float, gamma_negative: float, shift: float
) -> Tensor:
    """STNet's loss, each class against the rest: summed over classes, averaged over images.

    The shift is in the weight alone, not in the logarithm as it is in timm's loss of this name.
    """
    logits = logits.float()
    scores = logits.sigmoid()
    # The floor keeps the gradient finite for exponents below one.
    tiny = torch.finfo(scores.dtype).tiny
    positive = (1 - scores).clamp(min=tiny).pow(gamma_positive) * functional.logsigmoid(logits)
    negative = (scores - shift).clamp(min=tiny).pow(gamma_negative) * functional.logsigmoid(-logits)
    return -(targets * positive + (1 - targets) * negative).sum(1).mean()


def cross_entropy(logits: Tensor, targets: Tensor) -> Tensor:
    """A row of zeros, a lesion outside every class, asks for no preference among them."""
    unassigned = (1 - targets.sum(1, keepdim=True)) / targets.shape[1]
    return functional.cross_entropy(logits.float(), targets + unassigned)


def distillation_loss(pupil_logits: Tensor, teacher_logits: Tensor, *, temperature: float) -> Tensor:
    pupil, teacher = ((logits.float() / temperature).log_softmax(1) for logits in (pupil_logits, teacher_logits))
    return temperature**2 * functional.kl_div(pupil, teacher.detach(), reduction="batchmean", log_target=True)


def feature_loss(pupil_features: Tensor, teacher_features: Tensor) -> Tensor:
    return 1 - functional.cosine_similarity(pupil_features.float(), teacher_features).mean()


def mask_loss(logits: Tensor, masks: Tensor, has_mask: Tensor, *, dice_weight: float) -> Tensor:
    """Pixel-wise squared error, plus an optional soft Dice term, over the images with a mask."""
    predicted = functional.interpolate(logits.float(), masks.shape[2:], mode="bilinear").sigmoid()
    pixels = (1, 2, 3)
    squared_error = (predicted - masks).square().mean(pixels)
    dice = (2 * (predicted * masks).sum(pixels) + 1) / ((predicted + masks).sum(pixels) + 1)
    # Weighting, not selecting: with several GPUs every weight must get a gradient at every step.
    return ((squared_error + dice_weight * (1 - dice)) * has_mask).sum() / has_mask.sum().clamp(min=1)
