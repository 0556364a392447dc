import numpy as np
import pytest

from app.inference.calibration import log_softmax
from model_training.calibrating import fit_calibration, threshold_missing


def test_calibration_undoes_overconfidence_and_bias_and_ignores_a_useless_network():
    random = np.random.default_rng(0)
    true_logits = random.normal(0, 2, (6000, 3))
    truth = random.multinomial(1, np.exp(log_softmax(true_logits))).astype(bool)
    logits = {"sure": 4 * (true_logits - [1, 0, -1]), "useless": random.normal(size=(6000, 3))}
    calibration = fit_calibration(logits, truth)
    assert calibration.weights == pytest.approx({"sure": 0.25, "useless": 0}, abs=0.04)
    assert calibration.bias == pytest.approx([1, 0, -1], abs=0.1)


def test_the_threshold_misses_at_most_its_share_of_new_positives():
    # For uniform risks, a threshold is the share of new positives that fall under it.
    missed = [threshold_missing(risks) for risks in np.random.default_rng(0).random((2000, 250))]
    assert 0.02 < np.mean(missed) <= 0.025


def test_too_few_positives_allow_no_low():
    assert threshold_missing(np.full(38, 0.9)) == 0
