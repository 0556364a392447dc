from functools import partial
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from sklearn import metrics as reference

from app.diagnoses import Specimen
from app.evaluation import figures, metrics
from app.evaluation.outcomes import Outcomes
from app.evaluation.report import build_report
from app.imaging.masks import SoftMask
from app.inference.assessment import Assessment
from app.inference.assessor import Result
from app.manifest import Sample, Split
from model_training.bundling import is_close_enough
from tests.support import lesion_mask

MODEL = SimpleNamespace(
    specimen=Specimen.DERMOSCOPY,
    classes=["melanoma", "nevus"],
    prevalence={"melanoma": 0.2, "nevus": 0.8},
    mask_depicts="lesion",
)


def answer(truth, risk, *, group="g", mask=None, drawn=None, **traits):
    sample = Sample(Path("unread"), mask, truth, Split.TEST, group, traits=traits)
    if risk is None:
        return sample, Result(Assessment(status="declined"))
    probabilities = {"melanoma": risk, "nevus": 1 - risk}
    triage = "low" if risk < 0.15 else "suspicious"
    return sample, Result(Assessment(status="assessed", probabilities=probabilities, triage=triage), drawn)


def random_answers(count, **traits):
    random = np.random.default_rng(0)
    return [
        answer(
            MODEL.classes[number % 2],
            np.clip(random.normal(0.6 - number % 2 / 4, 0.2), 0, 1),
            group=str(number),
            **traits,
        )
        for number in range(count)
    ]


def test_ranking_equals_scikit_learns_with_ties_and_weights():
    random = np.random.default_rng(0)
    truth, weights = random.random(200) < 0.3, random.integers(0, 4, (3, 200)).astype(float)
    scores = (random.random(200) + truth / 3).round(1)
    ranking = metrics.Ranking(weights, truth, scores, among=np.ones(200, bool))
    for row, weight in enumerate(weights):
        false_alarms, found, _ = reference.roc_curve(truth, scores, sample_weight=weight, drop_intermediate=False)
        assert ranking.auroc()[row] == pytest.approx(reference.roc_auc_score(truth, scores, sample_weight=weight))
        assert ranking.specificity_at(0.95)[row] == pytest.approx(1 - false_alarms[found >= 0.95].min())


def test_figures_equal_values_worked_out_by_hand():
    melanomas, nevi = [0.9, 0.42, 0.1], [0.7, 0.05]
    answers = [answer("melanoma", risk) for risk in melanomas] + [answer("nevus", risk) for risk in nevi]
    outcomes = Outcomes.of(MODEL, [*answers, answer("other", 0.99)])
    assert figures.point_values(outcomes) == pytest.approx(
        {
            "melanoma_auroc": 4 / 6,
            "cancer_auroc": 4 / 6,
            "specificity_at_95_sensitivity": 1 / 2,
            "accuracy": 2 / 5,
            "balanced_accuracy": (2 / 3 + 1 / 2) / 2,
            "melanoma_nevus_f1": 2 / 5,
            "calibration_error": (abs(1.8 - 1) + 0.58 + 0.7 + 0.05) / 5,
            "melanomas_low": 1 / 3,
            "cancers_low": 1 / 3,
            "benign_low": 1 / 2,
            "declined": 0,
            "warned": 0,
        }
    )
    assert figures.point_values(outcomes, partial(figures.of_class, name="melanoma")) == pytest.approx(
        {"sensitivity": 1 / 3, "specificity": 1 / 2, "precision": 1 / 2, "f1": 2 / 5, "auroc": 4 / 6}
    )


def test_a_declined_image_is_a_miss(tmp_path):
    lesion_mask((40, 40)).point(bool).save(mask := tmp_path / "mask.png")
    drawn = SoftMask(lesion_mask((40, 40)))
    answers = [answer("melanoma", 0.9, mask=mask, drawn=drawn), answer("melanoma", None, mask=mask)]
    values = figures.point_values(Outcomes.of(MODEL, [*answers, answer("nevus", 0.1), answer("nevus", None)]))
    assert (values["melanoma_auroc"], values["melanoma_nevus_f1"]) == (0.25, 0.5)
    assert values["accuracy"] == values["dice"] == values["benign_low"] == values["declined"] == 0.5


def test_more_pictures_of_the_same_lesions_do_not_narrow_the_interval():
    def width(answers):
        figure = figures.with_intervals(Outcomes.of(MODEL, answers))["melanoma_auroc"]
        assert figure.low < figure.value < figure.high
        return figure.high - figure.low

    assert width(random_answers(50) * 4) == pytest.approx(width(random_answers(50)))
    assert width(random_answers(200)) < 0.8 * width(random_answers(50))


def test_a_small_subgroup_gets_counts_and_no_figures(tmp_path):
    answers = random_answers(20, age="45", site="<arm>") + random_answers(18, age="80.0")
    report = build_report(Outcomes.of(MODEL, answers), [sample for sample, _ in answers], "test")
    large, small = report.subgroups["age"]["40 to 59"], report.subgroups["age"]["80 and over"]
    assert (large.melanoma_groups, "melanoma_auroc" in large.figures) == (10, True)
    assert (small.melanoma_groups, small.figures) == (9, {})
    assert sum(report.confusion["melanoma"].values()) == 19
    assert "&lt;arm&gt;" in report.write(tmp_path)[0].read_text()


def test_eight_bits_are_refused_when_they_cost_auroc_or_change_the_triage():
    exact = Outcomes.of(MODEL, random_answers(100))
    worse, moved = exact.where(np.ones(100, bool)), exact.where(np.ones(100, bool))
    worse.rows["probabilities"][:4:2] = [0, 1]
    moved.rows["triage"][:4] = "high"
    assert [is_close_enough(served, exact) for served in (exact, worse, moved)] == [True, False, False]
