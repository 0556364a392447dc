"""What a program that talks to the REST API relies on."""

from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
from sqlalchemy import func, select, update

from app.accounts.tables import ApiKey
from app.cases import tables
from app.db import now
from tests.peers.programs import fhir_faults
from tests.support import lesion, saved
from tests.web.integrating import grant, overlap_in_pairs

PICTURE, OTHER = (saved(lesion((160, 120), seed=seed)) for seed in range(2))
IDS = {"accession": "A-1001", "encounter_id": "V-2002", "external_id": "photo 3003"}


def send(client, key, content=PICTURE, path="/api/v1/cases", **fields):
    return client.post(path, files={"image": ("a.jpg", content)}, data=fields, headers={"Idempotency-Key": key})


def ids(client, **filters):
    return [case["id"] for case in client.call("GET", "/cases", **filters)["items"]]


def test_a_retry_gives_the_same_case_and_another_request_is_refused(hospital, with_key):
    first, again = send(hospital, "k", age=54, sex="F"), send(hospital, '"k"', sex="female", age="54.0")
    assert (first.status_code, again.status_code, again.json()) == (201, 201, first.json())
    assert again.headers["Location"] == first.headers["Location"]
    assert ["Idempotent-Replayed" in reply.headers for reply in (first, again)] == [False, True]
    images = f"{first.headers['Location']}/images"
    for other in (
        send(hospital, "k", OTHER, age=54, sex="F"),
        send(hospital, "k", age=55, sex="F"),
        send(hospital, "k", path=images),
    ):
        assert (other.status_code, other.json()["code"]) == (422, "idempotency_key_reused")
    assert [len(send(hospital, "next", OTHER, images).json()["images"]) for _ in range(2)] == [2, 2]
    assert ids(hospital) == [first.json()["id"]]
    assert send(with_key("other"), "k", age=54, sex="F").json()["id"] != first.json()["id"]


def test_a_refused_request_does_not_use_its_key_up(hospital):
    assert [send(hospital, "k", content).status_code for content in (b"not a picture", PICTURE)] == [415, 201]


def test_retries_that_overlap_make_one_case_and_one_file(
    app, hospital, store, lenient_assessors, monkeypatch, data_dir
):
    overlap_in_pairs(lenient_assessors, monkeypatch)
    with hospital, ThreadPoolExecutor(2) as pool:
        replies = list(pool.map(lambda _: send(hospital, "k", patient_ref="1"), range(2)))
    assert {(reply.status_code, reply.json()["id"]) for reply in replies} == {(201, *ids(hospital))}
    assert len([path for path in (data_dir / "files").rglob("*") if path.is_file()]) == 1


def test_other_systems_ids_are_echoed_found_and_exported(hospital, doctor, triaged):
    case, _ = triaged("high", patient_ref="7", **IDS), triaged("high", accession="A-10011", patient_ref="77")
    assert IDS.items() <= case.items()
    for name, value in (IDS | {"patient_ref": "7"}).items():
        assert ids(hospital, **{name: f" {value} "}) == [case["id"]]
        hospital.call("GET", "/cases", 422, **{name: ""})
    hospital.call("GET", "/cases", 422, acession="A-1001")
    assert doctor.listed(q="v-2002") == [case["id"]]
    bundle = hospital.call("GET", f"/cases/{case['id']}/fhir")
    report = bundle["entry"][0]["resource"]
    assert [
        each["value"]
        for each in (report["basedOn"][0]["identifier"], report["encounter"]["identifier"], report["identifier"][1])
    ] == list(IDS.values())
    assert fhir_faults(bundle) == [[]]
    moved = doctor.call("POST", f"/cases/{case['id']}/move", patient_ref="8", reason="Wrong patient")
    assert moved.keys() & IDS.keys() == {"external_id"}


def test_a_poller_sees_each_kind_of_change_once(hospital, doctor, colleague, triaged):
    case, other = triaged("high", patient_ref="1"), triaged("low")
    path, since = f"/cases/{case['id']}", other["changed_at"]
    changes = [
        lambda: hospital.call("PATCH", path, site="back"),
        lambda: doctor.sign(case, "melanoma"),
        lambda: colleague.sign(case, "melanoma"),
        lambda: doctor.call("POST", f"{path}/biopsies", 201, specimen_number="H1"),
        lambda: hospital.call("POST", "/biopsies/results", specimen_number="H1", diagnosis="nevus"),
        lambda: hospital.upload(OTHER, f"/api/v1{path}/images", kind="overview"),
        lambda: doctor.call("POST", f"{path}/assessments", 201),
        lambda: doctor.call("PATCH", f"/patients/{case['patient_id']}", name="Renamed", reason="Mistyped"),
        lambda: doctor.call("POST", f"{path}/void", reason="A test"),
    ]
    for change in changes:
        doctor.case(case)
        assert ids(hospital, changed_since=since) == []
        change()
        (changed,) = hospital.call("GET", "/cases", changed_since=since)["items"]
        since = changed["changed_at"]
    assert (changed["id"], changed["state"]) == (case["id"], "voided")


def test_a_host_whose_clock_is_behind_hides_no_change(hospital, triaged, monkeypatch):
    first = triaged("low")
    monkeypatch.setattr(tables, "now", lambda: now() - timedelta(hours=1))
    second = triaged("low")
    assert ids(hospital, changed_since=first["changed_at"]) == [second["id"]]


def test_a_case_that_changes_between_pages_comes_again_and_none_is_skipped(hospital, triaged):
    made, asked = [triaged("low")["id"] for _ in range(3)], {"changed_since": "0001-01-01T00:00:00+05:00", "limit": 2}
    first = hospital.call("GET", "/cases", **asked)
    hospital.call("PATCH", f"/cases/{made[0]}", site="back")
    assert [case["id"] for case in first["items"]] + ids(hospital, cursor=first["next"], **asked) == [*made, made[0]]
    assert len(hospital.get("/api/v1/cases?changed_since=2020-01-01T00:00:00+01:00").json()["items"]) == 3


@pytest.mark.parametrize("asked", [{"cursor": "nonsense"}, {"changed_since": "2026-03-02T09:00"}, {"limit": 201}])
def test_a_faulty_query_is_named(hospital, asked):
    assert next(iter(asked)) in hospital.call("GET", "/cases", 422, **asked)["detail"]


def test_a_key_expires(admin, store, new_client):
    account = admin.call("POST", "/accounts", 201, name="records", role="integration")
    made = admin.call("POST", f"/accounts/{account['id']}/keys", 201, days=30)
    program = new_client(headers={"Authorization": f"Bearer {made['key']}"})
    assert program.call("GET", "/me")["keys"][0]["expires_at"][:10] == str((now() + timedelta(days=30)).date())
    with store.database.write() as db:
        db.execute(update(ApiKey).where(ApiKey.expires_at.is_not(None)).values(expires_at=now()))
    assert "expired" in program.call("GET", "/me", 401)["detail"]
    assert ", expired " in admin.get("/accounts").text


def test_a_granted_integration_reads_all_and_delivers_results_but_changes_and_signs_nothing(
    admin, doctor, with_key, triaged, store
):
    case, laboratory = triaged("high", **IDS), with_key("laboratory")
    doctor.sign(case, "melanoma", action="excise", specimen_number="H1")
    result = {"specimen_number": "H1", "diagnosis": "melanoma"}
    assert ids(laboratory, accession="A-1001") == ids(laboratory, changed_since="2020-01-01T00:00:00Z") == []
    laboratory.call("POST", "/biopsies/results", 404, **result)

    grant(admin, laboratory, all_cases=True)
    assert ids(laboratory, accession="A-1001") == [case["id"]]
    assert laboratory.call("POST", "/biopsies/results", **result)["flagged"]
    laboratory.sign(case, "nevus", status=403)
    laboratory.call("PATCH", f"/cases/{case['id']}", 403, age=9)
    assert laboratory.upload(path=f"/api/v1/cases/{case['id']}/images").status_code == 403
    with store.database.read() as db:
        assert db.scalar(select(func.count(tables.CaseImage.id))) == 1

    grant(admin, laboratory, all_cases=False)
    laboratory.call("GET", f"/cases/{case['id']}", 404)


def test_an_admin_says_whose_patient_numbers_an_integration_uses(admin, hospital, doctor, triaged):
    own = triaged("low", doctor, patient_ref="7")
    assert triaged("low", patient_ref="7")["patient_id"] != own["patient_id"]
    grant(admin, hospital, patient_issuer="clinic", ae_title="CAMERA")
    assert triaged("low", patient_ref="7")["patient_id"] == own["patient_id"]
    grant(admin, doctor, status=409, all_cases=True)
    other = admin.call("POST", "/accounts", 201, name="other", role="integration")
    assert "Another account" in admin.call("PATCH", f"/accounts/{other['id']}", 409, ae_title="CAMERA")["detail"]
