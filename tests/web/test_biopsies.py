from datetime import timedelta

import pytest

from app.db import today
from app.reviews import biopsies
from tests.support import pdf_text


@pytest.fixture
def biopsied(doctor, triaged):
    def make(number, **fields):
        case = triaged("suspicious", patient_ref=f"P{number}")
        doctor.sign(case, "nevus", action="biopsy", specimen_number=f"H27-{number}", **fields)
        return doctor.call("GET", f"/cases/{case['id']}/biopsies")[0] | {"case": case}

    return make


def flags(client):
    return {biopsy["specimen_number"]: biopsy["flagged"] for biopsy in client.call("GET", "/biopsies")}


def deliver(client, number, diagnosis, status=200, **fields):
    return client.call("POST", "/biopsies/results", status, specimen_number=number, diagnosis=diagnosis, **fields)


def acknowledge(client, biopsy, status=200):
    result_id = biopsy.get("result", {}).get("id")
    return client.call("POST", f"/biopsies/{biopsy['id']}/acknowledgement", status, result_id=result_id)


def send_csv(client, text, encoding="utf-8"):
    return client.post("/api/v1/biopsies/results.csv", files={"file": text.encode(encoding)})


def test_a_malignant_result_stays_flagged_until_a_clinician_acknowledges_it(doctor, hospital, biopsied):
    awaited = biopsied(1)
    assert (doctor.case(awaited["case"])["state"], flags(doctor)) == ("awaiting_result", {"H27-1": False})
    resulted = deliver(hospital, " h27-1", "melanoma", subtype="Superficial spreading", breslow_mm=0.6)
    assert (resulted["result"]["basis"], resulted["result"]["breslow_mm"]) == ("histopathology", 0.6)
    assert doctor.case(awaited["case"])["final_diagnosis"] == "melanoma"
    assert "1 flagged" in doctor.get("/").text
    acknowledge(hospital, resulted, 403)
    acknowledge(doctor, awaited, 409)
    doctor.call("POST", f"/cases/{awaited['case_id']}/void", 409, reason="Test")
    assert flags(doctor) == {"H27-1": True}
    assert acknowledge(doctor, resulted)["acknowledged_by"] == "Doctor"
    deliver(hospital, "H27-1", "melanoma", subtype="Superficial spreading", breslow_mm=0.6)
    assert flags(doctor) == {}


def test_a_benign_result_closes_the_biopsy_and_a_change_to_it_is_flagged(doctor, hospital, biopsied):
    case = biopsied(1)["case"]
    deliver(hospital, "H27-1", "nevus")
    assert (doctor.case(case)["state"], flags(doctor)) == ("signed", {})
    assert "reason" in deliver(hospital, "H27-1", "melanoma", 409)["detail"]
    deliver(hospital, "H27-1", "melanoma", reason="Deeper sections")
    assert (doctor.case(case)["final_diagnosis"], flags(doctor)) == ("melanoma", {"H27-1": True})


def test_a_result_is_flagged_the_day_after_it_was_due_and_again_if_malignant(doctor, biopsied, monkeypatch):
    biopsy = biopsied(1, due=str(today()))
    assert flags(doctor) == {"H27-1": False}
    monkeypatch.setattr(biopsies, "today", lambda: today() + timedelta(days=1))
    assert flags(doctor) == {"H27-1": True}
    assert acknowledge(doctor, biopsy)["overdue"]
    assert flags(doctor) == {"H27-1": False}
    doctor.sign(biopsy["case"], "basal_cell_carcinoma", "histopathology")
    assert flags(doctor) == {"H27-1": True}


def test_a_result_cannot_land_on_the_wrong_case(doctor, hospital, with_key, biopsied, triaged):
    biopsied(1)
    deliver(hospital, "H27-2", "nevus", 404)
    deliver(hospital, "H27-1", "nevus", 409, patient_ref="P2")
    deliver(with_key("other"), "H27-1", "nevus", 404)
    doctor.sign(triaged("low"), "nevus", status=409, action="excise", specimen_number="h27-1")


def test_a_second_reader_who_asks_for_a_biopsy_means_the_same_one(colleague, biopsied):
    colleague.sign(biopsied(1)["case"], "nevus", action="excise")
    assert flags(colleague) == {"H27-1": False}


def test_a_laboratorys_spreadsheet_is_recorded_whole_or_not_at_all(doctor, biopsied):
    first, _ = biopsied(1), biopsied(2)
    table = "Results, week 1\r\nSpecimen;Diagnosis;Breslow (mm)\r\nH27-1;Melanoma invasive;0,8\r\nH27-2;Naevus;N/A\r\n"
    refusal = send_csv(doctor, table + "H27-3;nevus;\r\nH27-2;mole;\r\nH27-1;melanoma;deep\r\n").json()["detail"]
    assert all(words in refusal for words in ["line 5: No biopsy", "line 6: diagnosis 'mole'", "line 7: breslow_mm"])
    assert flags(doctor) == {"H27-1": False, "H27-2": False}
    assert send_csv(doctor, table, "utf-16").json()["recorded"] == 2
    assert send_csv(doctor, table).json()["summary"] == "Recorded 0; 2 were known already."
    result = doctor.call("GET", f"/cases/{first['case_id']}/biopsies")[0]["result"]
    assert (result["diagnosis"], result["subtype"], result["breslow_mm"]) == ("melanoma", "Melanoma invasive", 0.8)


def test_a_table_with_the_pages_own_labels_checks_the_patient_and_names_what_it_did_not_read(doctor, biopsied):
    biopsied(1)
    table = 'Specimen number,Patient reference,Histopathology,"Breslow depth, mm",Lab\nH27-1,P2,melanoma,3.2,North'
    assert "not that of patient P2" in send_csv(doctor, table).json()["detail"]
    assert send_csv(doctor, table.replace("P2", "P1")).json()["ignored_columns"] == ["lab"]
    assert doctor.call("GET", "/biopsies")[0]["result"]["breslow_mm"] == 3.2


def test_a_clear_re_excision_and_later_signatures_leave_the_melanoma_whole(doctor, colleague, biopsied):
    case = biopsied(1)["case"]
    deliver(doctor, "H27-1", "melanoma", breslow_mm=2.1)
    doctor.sign(case, "melanoma", "histopathology", action="excise", specimen_number="H27-2")
    colleague.sign(case, "melanoma", "histopathology")
    assert doctor.case(case)["state"] == "awaiting_result"
    deliver(doctor, "H27-2", "other", other_text="Scar", other_nature="benign")
    assert doctor.case(case)["final_diagnosis"] == "melanoma"
    assert "2.1 mm" in pdf_text(doctor.get(f"/api/v1/cases/{case['id']}/report.pdf").content)


def test_a_result_does_not_stand_in_for_reading_a_new_picture(doctor, biopsied):
    case = biopsied(1)["case"]
    doctor.upload(path=f"/api/v1/cases/{case['id']}/images")
    deliver(doctor, "H27-1", "nevus")
    assert doctor.case(case)["state"] == "unread"


def test_a_later_due_date_does_not_clear_a_flag(doctor, biopsied, monkeypatch):
    biopsy = biopsied(1, due=str(today() - timedelta(days=1)))
    assert doctor.call("PATCH", f"/biopsies/{biopsy['id']}", due=str(today()))["flagged"]
    assert not acknowledge(doctor, biopsy)["flagged"]
    monkeypatch.setattr(biopsies, "today", lambda: today() + timedelta(days=1))
    assert flags(doctor) == {"H27-1": True}
