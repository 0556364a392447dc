import re
import uuid
from datetime import timedelta

import pytest
from sqlalchemy import update

from app.accounts.roles import Role
from app.cases.tables import Case, StoredAssessment
from app.db import now
from app.diagnoses import Specimen
from app.evaluation.intervals import Share
from app.monitoring import second_reads, service

HISTOLOGY = "histopathology"


@pytest.fixture
def monitored(store):
    def look():
        with store.database.read() as db:
            return service.monitor(db, Specimen.DERMOSCOPY)

    return look


@pytest.fixture
def backdate(store):
    def move(cases, days):
        ids = [uuid.UUID(case["id"]) for case in cases]
        with store.database.write() as db:
            db.execute(update(Case).where(Case.id.in_(ids)).values(created_at=now() - timedelta(days=days)))

    return move


def offered_to(reader):
    found = re.search(r"/cases/([\w-]+)/second-read", reader.get("/second-reads").text)
    return found and found[1]


def test_only_confirmed_diagnoses_count_towards_sensitivity(triaged, doctor, colleague, monitored, backdate, with_key):
    for triage, diagnosis in [("high", "melanoma"), ("low", "melanoma"), ("low", "nevus"), ("declined", "melanoma")]:
        doctor.sign(triaged(triage), diagnosis, HISTOLOGY)
    doctor.sign(triaged("low"), "nevus")
    agreed, voided = triaged("suspicious"), triaged("low")
    for reader in (doctor, colleague):
        reader.sign(agreed, "nevus")
    backdate([agreed], 62)
    doctor.sign(voided, "melanoma", HISTOLOGY)
    doctor.call("POST", f"/cases/{voided['id']}/void", reason="A test picture")
    triaged("low")

    found = monitored()
    expected = {"sensitivity": (1, 2), "specificity": (1, 2), "agreement": (3, 5), "declined": (1, 7)}
    assert found.overall.shares == expected
    assert [period.shares["specificity"] for period in found.months.values() if period.cases] == [(0, 1), (1, 1)]
    assert found.confirmed_by_band == {"high": (1, 1), "suspicious": (1, 1), "low": (2, 4), "declined": (1, 1)}
    (miss,) = found.misses
    assert f"/cases/{miss.case_id}" in with_key("Admin", Role.ADMIN).get("/monitoring").text
    assert doctor.get("/monitoring").status_code == 403


@pytest.mark.parametrize("specimen", Specimen)
def test_an_empty_clinic_has_a_page(with_key, specimen):
    assert "None is known" in with_key("Admin", Role.ADMIN).get("/monitoring", params={"specimen": specimen}).text


def test_a_low_case_is_a_miss_once_its_lesion_proves_malignant(triaged, doctor, monitored):
    def visit(triage, day, lesion_ref="1"):
        return triaged(triage, doctor, patient_ref="A", lesion_ref=lesion_ref, captured_at=day)

    never_read, reassured = visit("low", "2020-01-01"), visit("low", "2020-03-01")
    doctor.sign(reassured, "nevus")
    doctor.sign(visit("high", "2020-06-01"), "melanoma", HISTOLOGY)
    visit("low", "2020-09-01")
    visit("low", "2020-01-01", lesion_ref="2")
    assert [(str(miss.case_id), miss.diagnosis, miss.found_later) for miss in monitored().misses] == [
        (case["id"], "melanoma", True) for case in (reassured, never_read)
    ]


def test_every_earlier_visit_of_a_proven_cancer_counts_towards_sensitivity(triaged, doctor, monitored):
    def visit(triage, month):
        return triaged(triage, doctor, patient_ref="A", lesion_ref="1", captured_at=f"2020-0{month}-01")

    visit("low", 1)
    doctor.sign(visit("low", 2), "nevus", HISTOLOGY)
    doctor.sign(visit("high", 3), "melanoma")
    doctor.sign(visit("high", 4), "melanoma", HISTOLOGY)
    found = monitored()
    assert (found.overall.shares["sensitivity"], found.overall.shares["specificity"]) == ((2, 4), (0, 0))
    assert len(found.misses) == 2


def test_assessing_again_does_not_hide_a_miss(triaged, doctor, monitored, lenient_assessors, monkeypatch):
    doctor.sign(case := triaged("low"), "melanoma", HISTOLOGY)
    monkeypatch.setattr(lenient_assessors["dermoscopy"].bundle.manifest.thresholds, "malignancy", 0)
    assert doctor.call("POST", f"/cases/{case['id']}/assessments", 201)["assessment"]["triage"] != "low"
    assert [str(miss.case_id) for miss in monitored().misses] == [case["id"]]
    assert monitored().overall.shares["sensitivity"] == (0, 1)


@pytest.mark.parametrize(("shift", "has_drifted"), [(0, False), (0.5, True), (-0.5, True)])
def test_drift_is_a_shift_in_the_screens_distance(triaged, store, backdate, monitored, monkeypatch, shift, has_drifted):
    monkeypatch.setattr(service, "FEWEST_FOR_DRIFT", 4)
    cases = [triaged("low") for _ in range(8)]
    assert monitored().overall.distance.value > 0
    backdate(cases[:4], 62)
    with store.database.write() as db:
        for number, case in enumerate(cases):
            stored = db.get_one(StoredAssessment, uuid.UUID(case["assessment"]["id"]))
            stored.screen_distance = 1 + number % 4 / 10 + shift * (number >= 4)
    assert monitored().has_drifted is has_drifted


def test_three_of_three_is_not_certainty():
    assert (Share(3, 3).figure.low, Share(3, 3).figure.high) == pytest.approx((0.4385, 1), abs=1e-4)
    assert Share(0, 0).figure is None


def test_the_draw_for_second_reads_goes_by_the_random_id(triaged, doctor, monitored, monkeypatch):
    monkeypatch.setattr(second_reads, "LOW_SHARE", 0.5)
    monkeypatch.setattr(second_reads, "OTHER_SHARE", 0.25)
    drawn = 0
    for triage, first_digits in [("low", "01234567"), ("high", "0123")] * 10:
        doctor.sign(case := triaged(triage), "nevus")
        drawn += case["id"][0] in first_digits
    assert monitored().second_reads_waiting == drawn


def test_a_second_read_is_blind_and_a_differing_one_is_a_dispute(triaged, doctor, colleague, monitored, monkeypatch):
    monkeypatch.setattr(second_reads, "LOW_SHARE", 1)
    doctor.sign(triaged("low"), "nevus", HISTOLOGY)
    triaged("low")
    opened, case = triaged("low"), triaged("low")
    for each in (opened, case):
        doctor.sign(each, "nevus", note="Looks harmless")
    colleague.case(opened)
    assert (offered_to(doctor), offered_to(colleague)) == (None, case["id"])
    assert not re.search(r"harmless|\blow\b|checked|Doctor", colleague.get("/second-reads").text, re.IGNORECASE)
    assert colleague.get(f"/api/v1/cases/{case['id']}/image").is_success

    colleague.call("POST", f"/cases/{opened['id']}/second-read", 409, diagnosis="nevus")
    assert colleague.call("POST", f"/cases/{case['id']}/second-read", 201, diagnosis="melanoma")["blind"]
    assert (doctor.case(case)["state"], offered_to(colleague)) == ("disputed", None)
    assert monitored().second_reads_alarmed == (1, 1)
    doctor.call("POST", f"/cases/{case['id']}/void", reason="A test picture")
    assert monitored().second_reads_alarmed == (0, 0)
