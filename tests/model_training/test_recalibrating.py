"""A fine-tuned model's calibration and loss, on made-up scores of a clinic that sees only melanomas and nevi."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch

from app.imaging.picture import read_picture
from app.inference.assessor import judge
from app.inference.calibration import Calibration
from app.inference.triage import Thresholds
from app.manifest import Sample, Split
from model_training.fine_tuning import loss_among
from model_training.recalibrating import recalibrated
from tests.support import lesion, saved


@pytest.fixture(scope="module")
def clinic(lenient_assessors):
    assessor = lenient_assessors["dermoscopy"]
    parent, drawn = assessor.bundle.manifest, assessor.networks.read(read_picture(saved(lesion())))
    drawn = replace(drawn, evidence=None, mask=None)
    plain = Calibration(weights=dict.fromkeys(parent.members, 1 / len(parent.members)), bias=[0] * len(parent.classes))
    known = {"ensemble": plain, "members": dict.fromkeys(parent.members, plain)}
    parent = parent.model_copy(update=known | {"thresholds": Thresholds(melanoma=0.1, malignancy=0.15)})

    def recalibrate(melanomas):
        """The fine-tuned networks tell the two apart far better than the parent's."""
        names = ["melanoma"] * melanomas + ["nevus"] * 150
        noise = np.random.default_rng(0).normal(size=len(names))

        def readings(separation):
            logits = np.full((len(names), len(parent.classes)), -6.0)
            logits[:, parent.classes.index("nevus")] = 0
            logits[:, parent.classes.index("melanoma")] = (
                noise + np.where(np.array(names) == "nevus", -1, 1) * separation
            )
            return [replace(drawn, logits=dict.fromkeys(drawn.logits, row)) for row in logits]

        samples = [Sample(Path(), None, name, Split.VALIDATION, str(number)) for number, name in enumerate(names)]
        before, after = readings(0.7), readings(2.5)
        fitted = parent.model_copy(update={"calibration_positives": melanomas})
        candidate = recalibrated(fitted, after, parent=parent, parent_readings=before, validation=samples)
        lows = [
            sum(judge(reading, manifest, None).assessment.triage == "low" for reading in each)
            for manifest, each in ((parent, before), (candidate, after))
        ]
        return parent, candidate, *lows

    return recalibrate


def test_with_under_60_melanomas_low_is_no_wider(clinic):
    parent, candidate, low_before, low_after = clinic(59)
    assert 0 < low_after <= low_before
    assert candidate.thresholds.melanoma <= parent.thresholds.melanoma
    assert candidate.thresholds.malignancy <= parent.thresholds.malignancy


def test_with_60_it_may_widen_but_not_for_cancers_that_the_clinic_lacks(clinic):
    parent, candidate, low_before, low_after = clinic(60)
    assert low_after > low_before
    assert candidate.thresholds.malignancy <= parent.thresholds.malignancy


def test_an_absent_diagnosis_keeps_its_calibration(clinic):
    parent, candidate, *_ = clinic(30)
    moved = np.array(candidate.ensemble.bias) != parent.ensemble.bias
    assert set(np.array(parent.classes)[moved]) == {"melanoma", "nevus"}
    assert candidate.prevalence["basal_cell_carcinoma"] == parent.prevalence["basal_cell_carcinoma"]


def test_a_rare_diagnosis_is_taught_for_but_never_against():
    scores = torch.zeros(3, 4, requires_grad=True)
    targets = torch.tensor([[1.0, 0, 0, 0], [0, 0, 1, 0], [0, 0, 0, 0]])
    loss_among(torch.tensor([True, True, False, False]), scores, targets).backward()
    assert scores.grad.sign().tolist() == [[-1, 1, 0, 0], [1, 1, -1, 0], [0, 0, 0, 0]]
