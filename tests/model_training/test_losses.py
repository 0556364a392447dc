from math import log

import pytest
import torch

from model_training import losses

PAPER = {"gamma_positive": 1, "gamma_negative": 3, "shift": 0.05}


def logits_of(*probabilities):
    return torch.tensor(probabilities).logit()


@pytest.mark.parametrize(
    ("probability", "target", "by_hand"),
    [
        (0.8, 1, -0.2 * log(0.8)),
        (0.1, 1, -0.9 * log(0.1)),
        # The shift is in the weight only: the logarithm is of 1 - 0.55, not of 1 - 0.5.
        (0.55, 0, -(0.5**3) * log(0.45)),
        (0.04, 0, 0),
    ],
)
def test_asymmetric_loss_equals_the_papers_equation(probability, target, by_hand):
    loss = losses.asymmetric_loss(logits_of([probability]), torch.tensor([[target]]), **PAPER)
    assert loss.item() == pytest.approx(by_hand, abs=1e-6)


def test_asymmetric_loss_sums_classes_and_averages_images():
    loss = losses.asymmetric_loss(logits_of([0.8, 0.55], [0.04, 0.1]), torch.eye(2), **PAPER)
    assert loss.item() == pytest.approx((-0.2 * log(0.8) - 0.125 * log(0.45) - 0.9 * log(0.1)) / 2)


def test_asymmetric_loss_has_finite_gradients_when_sure_and_wrong():
    logits = torch.tensor([[-80.0, 80.0, 80.0, -80.0]], requires_grad=True)
    targets = torch.tensor([[1.0, 0, 1, 0]])
    losses.asymmetric_loss(logits, targets, gamma_positive=0.5, gamma_negative=0.5, shift=0.05).backward()
    assert logits.grad.isfinite().all()
    assert logits.grad[0, 0] < 0 < logits.grad[0, 1]


def test_mask_loss_is_the_squared_error_of_the_images_that_have_a_mask():
    logits = logits_of([[[0.9, 0.2]]], [[[0.5, 0.5]]]).requires_grad_()
    masks = torch.tensor([[[[1.0, 0]]], [[[0, 0]]]])
    loss = losses.mask_loss(logits, masks, torch.tensor([1.0, 0]), dice_weight=0)
    loss.backward()
    assert loss.item() == pytest.approx((0.1**2 + 0.2**2) / 2)
    assert logits.grad[0].all()
    assert not logits.grad[1].any()


def test_mask_loss_adds_soft_dice():
    loss = losses.mask_loss(logits_of([[[0.9, 0.2]]]), torch.tensor([[[[1.0, 0]]]]), torch.ones(1), dice_weight=2)
    assert loss.item() == pytest.approx(0.025 + 2 * (1 - (1.8 + 1) / (2.1 + 1)))


def test_mask_loss_is_zero_for_a_batch_without_masks():
    assert losses.mask_loss(torch.randn(2, 1, 4, 4), torch.zeros(2, 1, 4, 4), torch.zeros(2), dice_weight=1) == 0


def test_cross_entropy_asks_for_no_preference_outside_the_classes():
    logits = torch.tensor([[0.75, 0.25]]).log()
    assert losses.cross_entropy(logits, torch.tensor([[1.0, 0]])).item() == pytest.approx(-log(0.75))
    assert losses.cross_entropy(logits, torch.zeros(1, 2)).item() == pytest.approx(-(log(0.75) + log(0.25)) / 2)


def test_distillation_is_the_divergence_from_the_teacher_and_does_not_train_it():
    teacher = torch.tensor([[log(81), 0]], requires_grad=True)
    loss = losses.distillation_loss(torch.zeros(1, 2, requires_grad=True), teacher, temperature=2)
    loss.backward()
    assert loss.item() == pytest.approx(4 * (0.9 * log(1.8) + 0.1 * log(0.2)))
    assert teacher.grad is None
