"""Real processes on PostgreSQL and S3, and their outages."""

import os
import signal
import subprocess

import httpx
import pytest
from sqlalchemy import select

from app.cases import intake, scanning
from app.inference.assessor import load_assessors
from app.inference.bundle import Bundle
from app.jobs.tables import Job
from app.registry.tables import Origin
from app.settings import Settings
from app.web.application import create_app
from app.web.cookies import COOKIE, csrf_token
from app.worker import worker_for
from tests.histology import COLON, PINK, TILE, section, stained, svs
from tests.peers.programs import running
from tests.support import COMMAND, PASSWORD, lesion, lesionlens, saved, serving, wait_for


def test_two_servers_and_a_worker_share_sessions_jobs_and_a_promotion(
    postgres, lenient, app, store, account, colon_models, tmp_path, monkeypatch
):
    def as_host(name):
        return {"env": os.environ | {"LESIONLENS_DATA_DIR": str(tmp_path / name)}}

    def upload(server, content):
        return browser.post(f"{server.url}/api/v1/cases", files={"image": content}, data={"specimen": COLON.value})

    bundle, field = Bundle.open(colon_models / COLON), saved(stained((TILE, TILE), PINK), "PNG")
    monkeypatch.setenv("LESIONLENS_RUN_JOBS", "false")
    with serving(**as_host("one")) as one, serving(**as_host("two")) as two, httpx.Client(timeout=60) as browser:
        browser.get(f"{one.url}/sign-in")
        form = {"name": "Reader", "password": PASSWORD, "csrf_token": csrf_token(browser.cookies[COOKIE])}
        assert browser.post(f"{one.url}/sign-in", data=form).status_code == 303
        browser.headers["X-CSRF-Token"] = csrf_token(browser.cookies[COOKIE])
        assert upload(two, field).json()["assessment"]["reason"]["code"] == "no_model"

        app.state.services.registry.register(bundle, Origin.IMPORTED)
        lesionlens("models", "promote", bundle.version, "--override", "--reason", "The first", **as_host("admin"))
        assert {upload(each, field).json()["assessment"]["model_version"] for each in (one, two)} == {bundle.version}

        address = two.url + upload(one, slide := svs(section())).headers["Location"]
        assert browser.get(f"{address}/original").content == slide
        assert 'lesionlens_jobs{kind="prepare_slide",state="queued"} 1' in browser.get(f"{two.url}/metrics").text
        with running([*COMMAND, "worker"], **as_host("worker")) as worker:
            assessment = wait_for(lambda: (found := browser.get(address).json()["assessment"]).get("slide") and found)
            worker.send_signal(signal.SIGTERM)
            assert worker.wait() == 0
        assert assessment["model_version"] == bundle.version

        browser.post(f"{two.url}/sign-out", headers={"Cookie": (cookie := f"{COOKIE}={browser.cookies[COOKIE]}")})
        assert httpx.get(f"{one.url}/api/v1/cases", headers={"Cookie": cookie}).status_code == 401
    with store.database.read() as db:
        assert {job.state for job in db.scalars(select(Job))} == {"done"}


@pytest.mark.parametrize(("peer", "words"), [("postgres", "database"), ("s3", "file store")])
def test_an_outage_gives_503_and_heals_without_a_restart(postgres, hospital, peer, words):
    before = hospital.new_case()
    getattr(postgres, peer).crash()
    for reply in (hospital.upload(), hospital.get("/readyz")):
        assert (reply.status_code, reply.headers["Retry-After"]) == (503, "5")
        assert words in reply.json()["detail"]
    assert hospital.get("/healthz").status_code == 200
    getattr(postgres, peer).start()
    after = hospital.new_case()
    assert hospital.get("/readyz").json() == {"status": "ok", "device": "cpu"}
    assert [case["id"] for case in hospital.call("GET", "/cases")["items"]] == [after["id"], before["id"]]
    assert hospital.get(f"/api/v1/cases/{before['id']}/original").content == saved(lesion())


@pytest.mark.parametrize("during", ["upload", "scan", "viewing"])
def test_a_slide_is_not_called_damaged_when_its_disk_goes_away(during, hospital, colon_models, data_dir, monkeypatch):
    def away_at(owner, step):
        def leaving(*arguments):
            monkeypatch.setattr(owner, step, original)
            (data_dir / "files").rename(data_dir / "away")
            return original(*arguments)

        original = getattr(owner, step)
        monkeypatch.setattr(owner, step, leaving)

    settings = Settings(models_dir=colon_models)
    app = create_app(settings, assessors := load_assessors(settings.models_dir, device="cpu"))
    client = type(hospital)(app, headers=hospital.headers)
    worker = worker_for(settings, app.state.services.store, assessors)
    if during == "upload":
        away_at(intake, "open_histology")
        assert client.upload(svs(section()), specimen=COLON).status_code == 503
        return
    case = client.upload(svs(section()), specimen=COLON).json()
    worker.run_next(scanning.PREPARE)
    if during == "scan":
        away_at(scanning, "plan_scan")
        worker.run_next(scanning.SCAN)
        assert client.case(case)["assessment"]["status"] == "pending"
    else:
        client.get(f"/api/v1/cases/{case['id']}/slide/tiles/10/0/0").raise_for_status()
        (data_dir / "files").rename(data_dir / "away")
        assert client.get(f"/api/v1/cases/{case['id']}/slide/tiles/10/1/0").status_code == 503


def test_an_admin_resets_a_password_from_the_command_line(either, reader, new_client):
    lesionlens("users", "password", "Reader", input="another long password\n" * 2, start_new_session=True)
    assert reader.get("/api/v1/me").status_code == 401
    tried = [
        new_client().submit("/sign-in", name="Reader", password=each) for each in (PASSWORD, "another long password")
    ]
    assert [reply.status_code for reply in tried] == [401, 303]


def test_a_host_that_was_left_with_its_own_folder_is_not_ready(postgres, hospital, lenient_assessors):
    hospital.new_case()
    reply = type(hospital)(create_app(Settings(storage_url=None), lenient_assessors)).get("/readyz")
    assert (reply.status_code, "LESIONLENS_STORAGE_URL" in reply.text) == (503, True)


@pytest.mark.parametrize("query", ["q=%00", "assignee=%00", "diagnosis=%00", f"page={10**30}"])
def test_what_postgresql_cannot_hold_is_refused(postgres, doctor, query):
    assert doctor.get(f"/api/v1/worklist?{query}").status_code == 422


def test_doctor_names_what_is_in_use_and_what_is_wrong_but_no_secret(postgres, store, monkeypatch):
    printed = lesionlens("doctor").stdout
    assert all(words in printed for words in ("PostgreSQL", "s3://clinic/", "dermoscopy-", "Device: cpu"))
    assert not list(store.files.listing())
    for name, wrong, words in [
        ("AWS_SECRET_ACCESS_KEY", "mistyped", "403"),
        ("LESIONLENS_STORAGE_URL", "s3://absent", "404"),
        ("LESIONLENS_DATABASE_URL", Settings().database_url.replace("@", "mistyped@"), "authentication failed"),
    ]:
        with monkeypatch.context() as patch:
            patch.setenv(name, wrong)
            done = lesionlens("doctor", "--no-models", check=False)
        assert (done.returncode, words in done.stderr) == (1, True), done.stderr
        printed += done.stdout + done.stderr
    assert not [secret for secret in (postgres.postgres.password, postgres.s3.secret, "mistyped") if secret in printed]


@pytest.mark.parametrize("command", [["doctor"], ["serve", "--port", "0"], ["worker"]], ids=lambda each: each[0])
def test_a_gpu_that_does_not_work_is_an_error(command, data_dir, monkeypatch):
    monkeypatch.setenv("LESIONLENS_DEVICE", "cuda")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    done = lesionlens(*command, check=False, timeout=120, stdin=subprocess.DEVNULL)
    assert (done.returncode, "Error: The device is set to cuda" in done.stderr) == (1, True), done.stderr
