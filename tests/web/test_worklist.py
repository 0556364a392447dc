import csv
import io

import pytest
from sqlalchemy import event

from app.worklist import service


def test_unread_cases_come_by_risk_then_by_waiting_time(doctor, triaged):
    made = [triaged(level) for level in ("low", "declined", "suspicious", "high", "declined", "high")]
    doctor.sign(made[5], "melanoma")
    assert doctor.listed() == [made[index]["id"] for index in (3, 1, 2, 4, 0)]
    queues = doctor.call("GET", "/worklist", q="matches nothing")["queues"]
    assert {name: queue["count"] for name, queue in queues.items()} == {
        "high": 1,
        "suspicious": 1,
        "declined": 2,
        "low": 1,
    }


def test_each_filter_finds_its_case(doctor, colleague, triaged):
    other = triaged("low", patient_ref="100", patient_name="Test Other", captured_at="2020-01-01")
    case = triaged("high", patient_ref="10%", patient_name="Éva Test", note="itches", captured_at="2026-03-04 09:30")
    doctor.sign(case, "benign_keratosis")
    doctor.call("POST", "/worklist/assignments", 204, case_ids=[case["id"]], assignee="colleague")
    for filters in [
        {"q": "test EVA"},
        {"q": "10%"},
        {"q": "itch"},
        {"q": case["id"][:8]},
        {"triage": "high"},
        {"state": "signed"},
        {"diagnosis": "benign_keratosis"},
        {"since": "2026-03-04", "until": "2026-03-04"},
        {"assignee": "Colleague"},
        {"model_disagrees": True},
    ]:
        assert doctor.listed(**{"state": "all"} | filters) == [case["id"]], filters
    assert doctor.listed(state="all", assignee="-") == doctor.listed(state="all", diagnosis="nevus") == [other["id"]]
    assert doctor.listed(state="all", specimen="skin_histology") == []


def test_the_next_case_keeps_the_filters_and_passes_over_a_colleagues(doctor, colleague, triaged):
    current, theirs, elsewhere, following = (triaged("high", site=site) for site in ("arm", "arm", "leg", "arm"))
    doctor.call("POST", "/worklist/assignments", 204, case_ids=[theirs["id"]], assignee="Colleague")
    assert doctor.get(f"/cases/{current['id']}/next?q=arm").headers["Location"] == f"/cases/{following['id']}?q=arm"
    assert doctor.get(f"/cases/{elsewhere['id']}/next?q=leg").headers["Location"] == "/cases?q=leg"


def test_going_on_without_signing_visits_every_case_and_wraps_round(doctor, triaged):
    made = [triaged(level)["id"] for level in ("high", "high", "suspicious", "low")]
    assert [doctor.get(f"/cases/{each}/next").headers["Location"][7:-1] for each in made] == made[1:] + made[:1]


def test_only_a_reader_can_be_assigned(doctor, triaged):
    doctor.call("POST", "/worklist/assignments", 422, case_ids=[triaged("low")["id"]], assignee="hospital")


def test_pages_cost_no_query_for_each_row_and_the_export_has_them_all(doctor, triaged, store, monkeypatch):
    monkeypatch.setattr(service, "PAGE_SIZE", 2)
    made = [triaged("low", patient_ref=f"={number}", patient_name='Ω, "Test"')["id"] for number in range(3)]
    queries = []
    event.listen(store.database.engine, "before_cursor_execute", lambda *call: queries.append(call))
    first, cost = doctor.listed(), len(queries)
    assert (first + doctor.listed(page=2), len(queries)) == (made, 2 * cost)
    rows = list(csv.DictReader(io.StringIO(doctor.get("/api/v1/worklist.csv").content.decode("utf-8-sig"))))
    assert [row["id"] for row in rows] == made
    assert (rows[0]["patient_ref"], rows[0]["patient_name"], rows[0]["triage"]) == ("'=0", 'Ω, "Test"', "low")


@pytest.mark.parametrize(
    "path", ["/api/v1/worklist", "/api/v1/worklist.csv", "/api/v1/lesions", "/cases", "/follow-up"]
)
def test_an_integration_has_no_worklist(hospital, path):
    assert hospital.get(path).status_code == 403
