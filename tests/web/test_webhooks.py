import json
from datetime import datetime

import pytest
from standardwebhooks import Webhook, WebhookVerificationError

from app.cases import scanning
from app.db import now
from tests.histology import PINK, stained, svs
from tests.peers.receivers import receiver
from tests.support import lesion, saved, serving, wait_for
from tests.web.integrating import client_of, new_key, skip_the_wait, work


@pytest.fixture
def hook():
    with receiver() as server:
        yield server


@pytest.fixture
def secret(admin, hook):
    return admin.call("POST", "/webhooks", 201, url=hook.url)["secret"]


def log(admin, **filters):
    return admin.call("GET", "/deliveries", **filters)["items"]


def test_each_event_is_signed_and_names_only_the_case(app, admin, doctor, hospital, hook, secret, triaged):
    case = triaged("high", patient_ref="P-1", patient_name="Given Name", accession="A-1")
    doctor.sign(case, "melanoma", action="biopsy", specimen_number="H1")
    for _ in range(2):
        hospital.call("POST", "/biopsies/results", specimen_number="H1", diagnosis="nevus")
        hospital.call("PATCH", f"/cases/{case['id']}", site="back")
    doctor.sign(case, "melanoma", status=409, revision=1)
    doctor.call("POST", f"/cases/{case['id']}/void", reason="A test")
    work(app, "webhook")
    kinds = ["assessed", "signed", "signed", "corrected", "voided"]
    assert hook.events() == [(f"case.{kind}", case["id"]) for kind in kinds]
    for _, body, headers in hook.posts:
        event = Webhook(secret).verify(body, headers)
        assert (event.keys(), event["data"]) == ({"type", "timestamp", "data"}, {"case_id": case["id"]})
        with pytest.raises(WebhookVerificationError):
            Webhook(secret).verify(body.replace(b"case.", b"case:"), headers)
    assert [each["id"] for each in log(admin, state="done")][::-1] == [sent["webhook-id"] for *_, sent in hook.posts]
    assert secret not in admin.get("/api/v1/destinations").text + admin.get("/connections").text


def test_a_dispute_takes_a_signed_diagnosis_back(app, doctor, colleague, hook, secret, triaged):
    doctor.sign(case := triaged("high"), "nevus")
    colleague.sign(case, "melanoma")
    work(app, "webhook")
    assert [kind for kind, _ in hook.events()] == ["case.assessed", "case.signed", "case.corrected"]


def test_a_biopsy_after_signing_puts_the_diagnosis_in_doubt(app, doctor, hook, secret, triaged):
    doctor.sign(case := triaged("low"), "nevus")
    doctor.call("POST", f"/cases/{case['id']}/biopsies", 201)
    work(app, "webhook")
    assert [event for event, _ in hook.events()] == ["case.assessed", "case.signed", "case.corrected"]


def test_a_slide_is_announced_when_its_assessment_has_ended(app, hospital, hook, secret):
    case = hospital.upload(svs(stained((512, 256), PINK)), specimen="skin_histology").json()
    work(app, "webhook")
    assert (case["assessment"]["status"], hook.events()) == ("pending", [])
    for kind in (scanning.PREPARE, "webhook"):
        work(app, kind)
    assert hook.events() == [("case.assessed", case["id"])]


def test_a_webhook_hears_only_of_its_events_and_its_sender(app, admin, doctor, hook, triaged):
    own, other = triaged("high"), triaged("high", doctor)
    added = admin.call("POST", "/webhooks", 201, url=hook.url, events=["case.signed"], sender="Hospital")
    triaged("low")
    for case in (own, other):
        doctor.sign(case, "melanoma")
    work(app, "webhook")
    doctor.sign(own, "nevus", reason="Looked again")
    admin.call("DELETE", f"/destinations/{added['id']}", 204)
    work(app, "webhook")
    assert (hook.events(), log(admin)) == ([("case.signed", own["id"])], [])


@pytest.mark.parametrize(("status", "cause"), [(500, "500"), (307, "not followed"), (None, "did not answer")])
def test_a_failure_is_retried_ever_later_and_can_be_sent_again(app, admin, store, hook, secret, triaged, status, cause):
    hook.status, waits = status, []
    triaged("high")
    while True:
        work(app, "webhook")
        (delivery,) = log(admin)
        if delivery["state"] == "failed":
            break
        waits.append(datetime.fromisoformat(delivery["next_attempt_at"]) - now())
        skip_the_wait(store)
    assert (waits == sorted(waits), waits[-1].total_seconds() > 23 * 3600) == (True, True)
    assert [cause in attempt["outcome"] for attempt in delivery["attempts"]] == [True] * 10
    hook.status = 200
    admin.call("POST", f"/deliveries/{delivery['id']}/retry", 202)
    work(app, "webhook")
    assert log(admin)[0]["state"] == "done"
    assert len({(path, body, headers["webhook-id"]) for path, body, headers in hook.posts}) == 1


def test_an_address_that_is_not_plain_http_is_refused(admin, hook):
    for url in (hook.url.replace("http", "ftp"), hook.url.replace("//", "//name:hidden@"), "/hook"):
        assert "hidden" not in admin.call("POST", "/webhooks", 422, url=url)["detail"]


@pytest.mark.usefixtures("lenient")
def test_an_event_outlasts_a_killed_server(hook, monkeypatch):
    monkeypatch.setenv("LESIONLENS_JOB_LEASE_SECONDS", "2")
    key, hook.status = new_key("admin", "admin"), 503
    with serving() as server, client_of(server, key) as admin:
        admin.post("/api/v1/webhooks", json={"url": hook.url}).raise_for_status()
        case = admin.post("/api/v1/cases", files={"image": saved(lesion())}).json()
    hook.status = 204
    with serving() as server, client_of(server, key) as admin:
        wait_for(lambda: admin.get("/api/v1/deliveries?state=done").json()["items"])
    assert json.loads(hook.posts[-1][1])["data"] == {"case_id": case["id"]}
