import pytest

from app.diagnoses import Specimen
from app.inference.assessment import Assessment, Notice, percent
from app.inference.triage import Thresholds, coverage_warnings, disagreement_warnings, triage_of
from app.templating import environment
from app.web import rendering  # noqa: F401 - gives the templates their vocabulary

THRESHOLDS = Thresholds(melanoma=0.02, malignancy=0.1)


@pytest.mark.parametrize(
    ("probabilities", "triage"),
    [
        ({"nevus": 0.98, "melanoma": 0.01, "basal_cell_carcinoma": 0.01}, "low"),
        ({"nevus": 0.97, "melanoma": 0.03}, "suspicious"),
        ({"nevus": 0.85, "basal_cell_carcinoma": 0.15}, "suspicious"),
        ({"nevus": 0.69, "actinic_keratosis": 0.31}, "suspicious"),
        ({"nevus": 0.4, "melanoma": 0.3, "squamous_cell_carcinoma": 0.3}, "high"),
    ],
)
def test_triage(probabilities, triage):
    assert triage_of(probabilities, Specimen.DERMOSCOPY, THRESHOLDS) == triage


@pytest.mark.parametrize(("before", "after"), [("low", "suspicious"), ("high", "high")])
def test_a_warning_rules_out_low_and_never_lowers_the_triage(before, after):
    assert Assessment(status="assessed", triage=before).with_warnings([Notice(code="x", message="")]).triage == after


def test_only_strong_disagreement_is_a_warning():
    def warnings(first, second):
        return disagreement_warnings({"a": {"melanoma": first}, "b": {"melanoma": second}}, Specimen.DERMOSCOPY)

    assert warnings(0.02, 0.7)
    assert not warnings(0.3, 0.6)


@pytest.mark.parametrize(
    "site", ["oral/genital", "Toenail", "subungual", "lower_lip", "buccal mucosa", "nailbed", "foreskin"]
)
def test_mucosa_and_nails_are_not_covered(site):
    assert coverage_warnings(age=40, site=site)


@pytest.mark.parametrize("site", ["temporal", "femoral", "palms/soles", "ear canal", "head/neck", None])
def test_ordinary_sites_of_adults_are_covered(site):
    assert not coverage_warnings(age=18, site=site)


@pytest.mark.parametrize(("triage", "caveat"), [("low", False), ("suspicious", True), ("high", True)])
def test_a_benign_name_stands_alone_only_when_the_triage_is_low(triage, caveat):
    words = environment.get_template("macros.html").module.likeliest("nevus", triage, "dermoscopy")
    assert ("cancer is not excluded" in words) == caveat


def test_a_percentage_never_claims_certainty():
    assert [percent(share) for share in (0, 0.004, 0.5, 0.996)] == ["<1%", "<1%", "50%", ">99%"]
