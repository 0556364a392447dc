"""Turns the networks' scores into probabilities."""

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel

Scores = NDArray[np.floating]


def log_softmax(logits: Scores) -> Scores:
    shifted = logits - logits.max(axis=-1, keepdims=True)
    normalised: Scores = shifted - np.log(np.exp(shifted).sum(axis=-1, keepdims=True))
    return normalised


class Calibration(BaseModel):
    """softmax(sum of weight x logits, plus bias), for one network or for several together."""

    weights: dict[str, float]
    bias: list[float]

    def log_probabilities(self, logits: dict[str, Scores]) -> Scores:
        return log_softmax(sum((weight * logits[name] for name, weight in self.weights.items()), np.array(self.bias)))

    def probabilities(self, logits: dict[str, Scores]) -> Scores:
        return np.exp(self.log_probabilities(logits))
