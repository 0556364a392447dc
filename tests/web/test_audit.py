import uuid
from datetime import timedelta

import pytest
from sqlalchemy import event, exc, insert, select, text
from sqlalchemy.orm import Session

from app.audit import disclosures
from app.audit.tables import AuditEvent
from app.batches.taking_in import TAKE_IN
from app.db import now, today
from app.inference.bundle import Bundle
from app.registry.tables import Origin
from tests.clinic import command
from tests.dicom_files import photograph
from tests.histology import COLON
from tests.peers.receivers import archive
from tests.support import PASSWORD, lesion, saved
from tests.web.integrating import stow, work
from tests.web.test_every_route import OPEN, address, ids, routes  # noqa: F401

PICTURE = saved(lesion((160, 120)))


@pytest.fixture
def news(store):
    """The rows that have come since the last call."""
    known = set()

    def taken():
        with store.database.read() as db:
            rows = [row for row in db.scalars(select(AuditEvent).order_by("created_at")) if row.id not in known]
        known.update(row.id for row in rows)
        return rows

    return taken


def told(rows):
    return sorted((row.action, str(row.case_id or row.patient_id or row.subject)) for row in rows)


def test_every_reply_that_shows_a_patient_is_recorded(routes, ids, admin, doctor, news, monkeypatch):  # noqa: F811
    monkeypatch.setattr(disclosures, "SAME_LOOK", timedelta(0))
    doctor.call("PATCH", f"/lesions/{ids['lesion_id']}", next_look=str(today()))
    me, recorded = uuid.UUID(admin.call("GET", "/me")["id"]), {}
    for (method, name), path in routes.items():
        if method == "GET" and (method, name) not in OPEN and "audit" not in name:
            news()
            reply = admin.get(
                address(path, ids),
                params={"state": "all"} if name in ("/cases", "~/worklist", "~/worklist.csv") else {},
            )
            shows = any(word in reply.text for word in ("Private Person", ids["case_id"], ids["biopsy_id"]))
            rows = news()
            if reply.is_success and (shows or name.startswith("@")):
                assert {(row.account_id, str(row.patient_id), row.way) for row in rows} == {
                    (me, ids["patient_id"], f"GET {path}")
                }, name
                recorded[name] = {row.action for row in rows}
            else:
                assert not rows, name
    exports = {"@/original", "@/report.pdf", "@/fhir", "@/dicom/{}", "@/dicom.zip", "~/worklist.csv"}
    assert {name for name, actions in recorded.items() if actions == {"exported"}} == exports
    assert all(recorded[name] == {"viewed"} for name in ("@", "@/image", "/cases/{}"))
    assert all(recorded[name] == {"listed"} for name in ("/cases", "~/cases", "/follow-up", "~/lesions"))
    assert recorded["/patients/{}"] == {"viewed", "listed"}


def test_no_route_commits_without_its_audit_row(app, routes, ids, admin, store, news):  # noqa: F811
    commits, changed = [], set()
    event.listen(store.database.writing, "after_commit", lambda db: commits.append(db.info.get("is_recorded")))
    last = ("/void", "/erasure")
    for (method, name), path in sorted(routes.items(), key=lambda route: route[1].endswith(last)):
        if method != "GET" and (method, name) not in OPEN and not name.endswith(("/webhooks", "/archives")):
            body = app.openapi()["paths"].get(path, {}).get(method.lower(), {}).get("requestBody", {})
            example = body.get("content", {}).get("application/json", {}).get("example", {})
            example |= dict.fromkeys(example.keys() & {"confirm", "patient_ref"}, "P-1")
            field = {"~/cases": "image", "@/images": "image", "~/batches": "images"}.get(name)
            commits.clear()
            news()
            reply = admin.request(
                method, address(path, ids), **{"files": {field: PICTURE}} if field else {"json": example}
            )
            if reply.status_code < 400:
                assert commits[0], name
                assert {row.way for row in news()} == {f"{method} {path}"}
                changed.add(name)
    assert len(changed) >= 12, changed


def test_a_cases_life(either, app, hospital, doctor, admin, store, news):
    news()
    commits = []
    event.listen(store.database.engine, "commit", commits.append)
    case = hospital.new_case(PICTURE, patient_ref="P-1", patient_name="Private Person", lesion_ref="mole")
    path, patient = f"/cases/{case['id']}", case["patient_id"]
    assert (len(commits), told(news())) == (1, [("created", case["id"])])
    for part in ("", "/image", "/mask", "", "/original", "/original"):
        doctor.get(f"/api/v1{path}{part}").raise_for_status()
    assert [row.action for row in news()] == ["viewed", "exported", "exported"]
    doctor.sign(case, "nevus", action="biopsy")
    assert told(news()) == [("changed", case["id"])]
    moved = doctor.call("POST", f"{path}/move", patient_ref="P-2", reason="Not Private Person")
    assert {str(row.patient_id) for row in news() if row.case_id} == {patient, moved["patient_id"]}
    doctor.call("POST", f"{path}/move", 409, patient_ref="P-2", reason="Again")
    assert not news()

    def found(**filters):
        return [each["action"] for each in admin.call("GET", "/audit", **filters)["items"]]

    assert found(person="doctor", patient="P-1") == ["changed", "changed", "exported", "exported", "viewed"]
    assert found(case_id=case["id"], person="hospital", since=str(today()), until=str(today())) == ["created"]
    assert found(action="created", until=str(today() - timedelta(1))) == []
    assert found(patient="P-2", action="viewed") == ["viewed"]
    assert found(person="Admin") == ["searched"] * 4
    first = admin.call("GET", "/audit", action="exported", limit=1)
    assert admin.call("GET", "/audit", action="exported", cursor=first["next"])["items"][0]["person"] == "Doctor"
    for filters, status in [({"person": "Nobody"}, 404), ({"patient": "P-3"}, 404), ({"patient": " "}, 422)]:
        admin.call("GET", "/audit", status, **filters)
    assert "Private" not in admin.get("/api/v1/audit").text + admin.get("/audit?person=&patient=P-1").text


def test_dicom_and_batches_in_and_dicom_out(app, hospital, doctor, admin, news):
    sender = uuid.UUID(hospital.call("GET", "/me")["id"])
    news()
    stow(hospital, photograph()).raise_for_status()
    hospital.post("/api/v1/batches", files={"images": ("a.jpg", PICTURE)}).raise_for_status()
    work(app, TAKE_IN)
    ways = ["POST /dicomweb/studies", "POST /api/v1/batches", "job batch_file"]
    assert [(row.action, row.way, row.account_id) for row in news()] == [("created", way, sender) for way in ways]
    with archive() as pacs:
        destination = admin.call("POST", "/archives", 201, **pacs.address)
        doctor.sign(case := doctor.new_case(PICTURE, patient_ref="7"), "nevus")
        work(app, "archive")
    sent = news()[-1]
    assert (sent.action, str(sent.case_id), str(sent.subject_id)) == ("exported", case["id"], destination["id"])


@pytest.mark.usefixtures("lenient")
def test_sign_ins_accounts_keys_models_and_backups(app, account, stranger, admin, news, colon_models, tmp_path):
    news()
    for name, password in [("my secret", "x"), ("Reader", "wrong"), ("Reader", PASSWORD)]:
        stranger.submit("/sign-in", name=name, password=password)
    stranger.submit("/sign-out")
    assert [(row.action, row.account_id) for row in news()] == [
        ("sign_in_failed", None),
        *((action, account.id) for action in ("sign_in_failed", "signed_in", "signed_out")),
    ]
    admin.call("PATCH", f"/accounts/{account.id}", disabled=True)
    command("keys", "create", "Reader", "--role", "clinician")
    command("keys", "revoke", "Reader")
    app.state.services.registry.register(bundle := Bundle.open(colon_models / COLON), Origin.IMPORTED)
    command("models", "promote", bundle.version, "--override", "--reason", "First")
    command("models", "export", bundle.version, tmp_path / "model.zip")
    command("models", "rollback", "--specimen", COLON)
    command("backup", tmp_path / "backup")
    shown = admin.call("GET", "/audit", limit=7)["items"][::-1]
    assert [(each["action"], each["subject"], each.get("subject_name")) for each in shown] == [
        ("changed", "account", "Reader"),
        ("created", "key of account", "Reader"),
        ("removed", "key of account", "Reader"),
        ("overrode_gate", "switch", bundle.version),
        ("exported", "model", bundle.version),
        ("rolled_back", "switch", None),
        ("exported", "backup", None),
    ]
    assert all(each["os_user"] and each["way"].startswith("lesionlens ") for each in shown[1:])


def test_without_its_audit_row_nothing_is_shown_or_changed(hospital, doctor, store):
    case = hospital.new_case(PICTURE, patient_name="Private Person", patient_ref="1")

    def full(_connection, _cursor, statement, *_):
        if statement.startswith("INSERT INTO audit_events"):
            raise exc.OperationalError(statement, None, Exception("database or disk is full"))

    event.listen(store.database.engine, "before_cursor_execute", full)
    for path in ("/api/v1/cases", f"/api/v1/cases/{case['id']}/original", "/cases"):
        reply = doctor.get(path)
        assert (reply.status_code, "Private" in reply.text) == (503, False), path
    # Its header line has gone by then, so the download breaks off.
    with pytest.raises(RuntimeError, match="response already started"):
        doctor.get("/api/v1/worklist.csv")
    doctor.sign(case, "nevus", status=503)
    event.remove(store.database.engine, "before_cursor_execute", full)
    assert doctor.call("GET", f"/cases/{case['id']}/reviews") == []


def test_the_database_refuses_to_change_the_trail(either, admin, store, news):
    admin.call("GET", "/audit")
    own = "INSERT OR REPLACE INTO audit_events SELECT * FROM" if either == "sqlite" else "TRUNCATE"
    for statement in ("UPDATE audit_events SET way = ''", "DELETE FROM audit_events", f"{own} audit_events"):
        with pytest.raises(exc.IntegrityError, match="append-only"), store.database.write() as db:
            db.execute(text(statement))
    assert [row.way for row in news()] == ["GET /api/v1/audit"]


@pytest.mark.parametrize("either", ["sqlite"], indirect=True)  # Only SQLite counts its steps.
def test_no_search_and_no_look_walks_the_trail(either, hospital, admin, store):
    case = hospital.new_case(PICTURE, patient_ref="P-1")
    me, start, steps = uuid.UUID(admin.call("GET", "/me")["id"]), now(), []
    with store.database.write() as db:
        busy = {"action": "viewed", "way": "", "account_id": me, "created_at": start}
        db.execute(insert(AuditEvent), [busy | {"case_id": uuid.uuid4()} for _ in range(10_000)])

    def count_steps(_session, _transaction, connection):
        connection.connection.driver_connection.set_progress_handler(lambda: steps.append(1), 1000)

    event.listen(Session, "after_begin", count_steps)
    try:
        people, actions = ({}, {"person": "Admin"}), ({}, {"action": "viewed"}, {"action": "erased"})
        for which in ({}, {"case_id": case["id"]}, {"patient": "P-1"}):
            for filters in (which | person | action for person in people for action in actions):
                steps.clear()
                admin.call("GET", "/audit", since="2020-01-01", **filters)
                assert len(steps) < 10, filters
        steps.clear()
        admin.case(case)
        assert len(steps) < 10
    finally:
        event.remove(Session, "after_begin", count_steps)


def test_a_change_that_changes_nothing_is_still_a_look_at_the_patient(doctor, colleague, admin):
    case = doctor.new_case(PICTURE, patient_ref="P-1", patient_name="Private Person")
    biopsy = doctor.call("POST", f"/cases/{case['id']}/biopsies", 201, specimen_number="S-1")
    assert colleague.call("PATCH", f"/biopsies/{biopsy['id']}")["patient_name"] == "Private Person"
    assert admin.call("GET", "/audit", patient="P-1", person="Colleague")["items"]


def test_an_erased_patients_id_leads_to_their_whole_trail(either, doctor, admin):
    named_later, twin = doctor.new_case(PICTURE), doctor.new_case(PICTURE, patient_ref="P-2")
    doctor.get(f"/api/v1/cases/{named_later['id']}/original").raise_for_status()
    doctor.call("GET", f"/patients/{twin['patient_id']}")
    kept = doctor.call("POST", f"/cases/{named_later['id']}/move", patient_ref="P-1", reason="Known")["patient_id"]
    doctor.call("POST", f"/patients/{twin['patient_id']}/merge", into_ref="P-1", reason="Twice")
    before = admin.call("GET", "/audit", patient=kept, person="Doctor")["items"]
    assert {"exported", "viewed"} <= {each["action"] for each in before}
    admin.call("POST", f"/patients/{kept}/erasure", 201, confirm="P-1")
    for patient_id in (kept, twin["patient_id"]):
        assert admin.call("GET", "/audit", patient=patient_id, person="Doctor")["items"] == before


def test_a_reference_that_looks_like_an_id_stays_out_of_the_trail(doctor, admin):
    case = doctor.new_case(PICTURE, patient_ref=(reference := str(uuid.uuid4())))
    assert admin.call("GET", "/audit", patient=reference)["items"]
    admin.call("POST", f"/patients/{case['patient_id']}/erasure", 201, confirm=reference)
    admin.call("GET", "/audit", 404, patient=reference)
    assert reference not in admin.get("/api/v1/audit").text
