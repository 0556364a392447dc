from pathlib import Path

import numpy as np
import pytest

from app.diagnoses import Specimen
from app.evaluation import gate
from app.evaluation.comparison import CLINIC, OTHER_DATA, Comparison, trial_of
from app.evaluation.outcomes import Outcomes
from app.manifest import Sample, Split

CLASSES = ["melanoma", "nevus"]
TRUTH = [0] * 100 + [1] * 300
IS_MELANOMA = np.array(TRUTH) == 0
NOISE = np.random.default_rng(0).normal(size=len(TRUTH))


def answers(separation=2.0, *, low_under=0.04, sharpness=1.0, noise=NOISE, patients=400):
    """A model that is calibrated at a sharpness of 1."""
    log_odds = separation * (noise + separation * (IS_MELANOMA - 0.5)) + np.log(1 / 3)
    risk = 1 / (1 + np.exp(-sharpness * log_odds))
    groups = [str(number * patients // len(TRUTH)) for number in range(len(TRUTH))]
    outcomes = Outcomes.of_scores(Specimen.DERMOSCOPY, CLASSES, groups, TRUTH, np.c_[risk, 1 - risk].tolist())
    outcomes.rows["triage"] = np.where(log_odds < np.log(low_under), "low", "suspicious")
    return outcomes


def trial(candidate, active):
    samples = [Sample(Path(f"{row}.jpg"), None, CLASSES[name], Split.TEST, "") for row, name in enumerate(TRUTH)]
    return trial_of(samples, candidate, active)


def refusals(candidate, active, **others):
    fields = {
        "candidate": "new",
        "active": "old",
        "keeps_screen": True,
        "widens_low_on_few_cases": False,
        "lost_classes": [],
    }
    trials = {CLINIC: trial(candidate, active)} | others
    return " ".join(gate.refusals(Comparison(specimen=Specimen.DERMOSCOPY, trials=trials, **fields)))


@pytest.mark.parametrize("separation", [2, 2.5])
def test_an_equal_or_better_model_passes(separation):
    assert refusals(answers(separation), answers()) == ""


@pytest.mark.parametrize(
    ("candidate", "fault"),
    [
        ({"low_under": 0.3}, "Melanomas triaged low is worse"),
        ({"low_under": 0.01}, "Benign lesions triaged low is worse"),
        ({"sharpness": 0.3}, "Expected calibration error is worse"),
        ({"separation": 1.5}, "Melanoma AUROC is worse"),
    ],
)
def test_each_kind_of_loss_is_refused(candidate, fault):
    assert fault in refusals(answers(**candidate), answers())


def test_a_first_model_must_not_call_many_melanomas_low():
    assert refusals(answers(), None) == ""
    assert "Melanomas triaged low is 0." in refusals(answers(low_under=0.5), None)


def test_a_loss_on_other_data_is_refused_too():
    assert refusals(answers(), answers(), **{OTHER_DATA: trial(answers(1.5), answers())}).startswith("Other data:")


def test_many_pictures_of_few_patients_are_thin_evidence():
    assert "Too little evidence: 10 held-out" in refusals(answers(patients=40), answers(patients=40))


def test_a_tie_that_could_hide_a_loss_is_thin_evidence():
    unrelated = np.r_[NOISE[:100][::-1], NOISE[100:][::-1]]
    found = refusals(answers(1, noise=unrelated), answers(1))
    assert "too little evidence that Melanoma AUROC is no worse" in found


def test_a_tie_between_two_useless_models_is_refused():
    assert "not shown to tell cancers" in refusals(answers(0.1), answers(0.1))


def test_pairing_cancels_what_the_models_share():
    compared = trial(answers(2.05), answers())
    alone, paired = compared.candidate.figures["melanoma_auroc"], compared.differences["melanoma_auroc"]
    assert 0 < paired.low < paired.high < (alone.high - alone.low) / 2
