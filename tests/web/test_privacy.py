"""What a real server logs, whom it calls, and whom it believes."""

import json
import os
import re
import signal
import ssl
import subprocess
import sys
from contextlib import suppress

import httpx
from sqlalchemy import text

from app.web.cookies import COOKIE, csrf_token
from tests.histology import COLON, section, svs
from tests.peers.programs import free_port, program, running
from tests.peers.stack import tool
from tests.support import COMMAND, PASSWORD, ROOT, lesion, saved, serving, wait_for

NAME = "Quillfeather"
JPEG = saved(lesion())
CARELESS_LIBRARY = f"""
import logging, threading, warnings
from app.logs import log_as_json

log_as_json("debug")
name = "{NAME}"
logging.getLogger("pydicom").warning(f"Invalid value: {{name}}")
warnings.warn(name)
thread = threading.Thread(target=lambda: int(name))
thread.start(), thread.join()
open(name)
"""


def sign_in(client):
    client.get("/sign-in")
    form = {"name": "Reader", "password": PASSWORD, "csrf_token": csrf_token(client.cookies[COOKIE])}
    return client.post("/sign-in", data=form)


def test_logs_metrics_and_errors_hold_no_patient_data_or_secret(either, account, doctor, store, tmp_path, monkeypatch):
    monkeypatch.setenv("LESIONLENS_LOG_LEVEL", "DEBUG")
    patient = {"patient_ref": NAME, "patient_name": NAME, "birth_date": "1961-03-14", "note": NAME}
    with (log := tmp_path / "log").open("w") as file, serving(stderr=file) as server:
        browser = httpx.Client(base_url=server.url, timeout=60)
        client = httpx.Client(base_url=server.url, headers=doctor.headers, timeout=60)
        assert (browser.get("/metrics").status_code, browser.get(server.setup_link).status_code) == (401, 200)
        assert sign_in(browser).status_code == 303
        made = client.post("/api/v1/cases", files={"image": (f"{NAME}.jpg", JPEG)}, data=patient)
        assert NAME in browser.get("/cases", params={"q": NAME}).text
        refused = [
            client.get(f"/api/v1/{NAME}", headers={"X-Request-ID": NAME}),
            client.get(f"/api/v1/cases/{NAME}"),
            client.post("/api/v1/cases", files={"image": (NAME, NAME)}, data=patient),
            client.post("/api/v1/cases", files={"image": JPEG}, data=patient | {"age": NAME}),
        ]
        # PostgreSQL quotes the row that breaks a constraint.
        with store.database.write() as db:
            db.execute(text("CREATE UNIQUE INDEX surprise ON cases (note)"))
        failed = client.post("/api/v1/cases", files={"image": JPEG}, data=patient)
        metrics = httpx.get(f"{server.url}/metrics", headers=doctor.headers).text
        server.process.terminate()
        server.process.wait()

    assert [reply.status_code for reply in (*refused, failed)] == [404, 422, 415, 422, 500]
    said = log.read_text() + metrics + "".join(reply.text for reply in (*refused, failed))
    secrets = [PASSWORD, browser.cookies[COOKIE], doctor.headers["Authorization"][7:], server.setup_link[-20:]]
    assert [each for each in (NAME, "1961-03-14", *secrets) if each in said] == []

    def lines_of(reply):
        lines = map(json.loads, log.read_text().splitlines())
        return [line for line in lines if line.get("request_id") == reply.headers["X-Request-ID"]]

    assert [(line["route"], line["status"]) for line in lines_of(made)] == [("/api/v1/cases", 201)]
    request, failure = lines_of(failed)
    assert (request["status"], failure["errors"][0]["error"]) == (500, "IntegrityError")
    assert any("intake.py" in frame for frame in failure["errors"][0]["stack"])
    assert 'lesionlens_requests_total{method="POST",route="/api/v1/cases",status="201"} 1' in metrics


def test_what_libraries_quote_stays_out_of_the_log(tmp_path):
    log = subprocess.run([sys.executable, "-c", CARELESS_LIBRARY], capture_output=True, text=True, cwd=ROOT).stderr
    assert [json.loads(line)["level"] for line in log.splitlines()] == ["warning", "warning", "error", "critical"]
    assert (NAME in log, "ValueError" in log, "No such file" in log) == (False, True, True)


def test_serving_and_predicting_open_no_outbound_connection(doctor, colon_models, data_dir, tmp_path, monkeypatch):
    """By the system calls, since ONNX Runtime and obstore would not go through Python's sockets."""

    def traced(name):
        calls = "trace=bind,connect,sendto,sendmsg,sendmmsg"
        return [program("strace"), "-f", "--seccomp-bpf", "-qq", "-e", calls, "-o", tmp_path / name]

    def addressed(name):
        return re.findall(r"(\w+)\(.*sa_family=AF_INET", (tmp_path / name).read_text())

    monkeypatch.setenv("LESIONLENS_MODELS_DIR", str(colon_models))
    (tmp_path / "lesion.jpg").write_bytes(JPEG)
    subprocess.run([*traced("predict"), *COMMAND, "predict", tmp_path / "lesion.jpg"], check=True)
    with serving([*traced("serve"), *COMMAND], start_new_session=True) as server:
        try:
            client = httpx.Client(base_url=server.url, headers=doctor.headers, timeout=120)
            case = client.post("/api/v1/cases", files={"image": JPEG}).headers["Location"]
            slide = client.post("/api/v1/cases", files={"image": svs(section())}, data={"specimen": COLON.value})
            for path in ("/readyz", "/cases", *(f"{case}/{part}" for part in ("report.pdf", "fhir", "dicom/seg"))):
                client.get(path).raise_for_status()
            wait_for(lambda: client.get(slide.headers["Location"]).json()["assessment"].get("slide"))
            # Shows that a connection would have been seen.
            caller = f"import urllib.request; urllib.request.urlopen('{server.url}/healthz')"
            subprocess.run([*traced("caller"), sys.executable, "-c", caller], check=True)
        finally:
            os.killpg(server.process.pid, signal.SIGTERM)
            server.process.wait()
    assert "connect" in addressed("caller")
    assert (set(addressed("serve")), set(addressed("predict")) - {"bind"}) == ({"bind"}, set())


def test_behind_the_guides_proxy_the_cookie_is_secure_and_the_address_is_the_clients(account, data_dir, tmp_path):
    def client_at(address, url):
        trusted = ssl.create_default_context(cafile=tmp_path / "certificate.pem")
        transport = httpx.HTTPTransport(local_address=address, verify=trusted)
        forged = {"X-Forwarded-For": "127.0.0.9", "X-Forwarded-Proto": "https"}
        return httpx.Client(base_url=url, transport=transport, headers=forged, timeout=60)

    def answers(client):
        with suppress(httpx.ConnectError):
            return client.get("/healthz")

    certificate = "req -x509 -nodes -newkey rsa:2048 -keyout key.pem -out certificate.pem -subj /CN=clinic -addext"
    subprocess.run([program("openssl"), *certificate.split(), "subjectAltName=IP:127.0.0.1"], cwd=tmp_path, check=True)
    with (log := tmp_path / "log").open("w") as file, serving(stderr=file) as server:
        site, port = (ROOT / "docs/nginx.conf").read_text(), free_port()
        site = site.replace("listen 443", f"listen 127.0.0.1:{port}").replace(":8000", f":{httpx.URL(server.url).port}")
        site = re.sub("/etc/ssl/lesionlens|/var/log/nginx", str(tmp_path), site)
        folders = "".join(f"{each}_temp_path {each};" for each in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi"))
        process = f"daemon off; master_process off; pid pid; user {tmp_path.owner()} {tmp_path.group()};"
        whole = f"{process} events {{}} http {{ access_log off; {folders} {site} }}"
        (tmp_path / "nginx.conf").write_text(whole)
        with running([tool("nginx"), "-p", tmp_path, "-c", "nginx.conf", "-e", "stderr"]):
            ward, direct = client_at("127.0.0.2", f"https://127.0.0.1:{port}"), client_at("127.0.0.3", server.url)
            wait_for(lambda: answers(ward))
            replies = [sign_in(ward), sign_in(direct)]
            assert ward.get("/cases", params={"q": NAME}).status_code == 200
    assert ["Secure" in reply.headers["Set-Cookie"] for reply in replies] == [True, False]
    addresses = {line.get("request_id"): line.get("address") for line in map(json.loads, log.read_text().splitlines())}
    assert [addresses[reply.headers["X-Request-ID"]] for reply in replies] == ["127.0.0.2", "127.0.0.3"]
    proxy_log = (tmp_path / "lesionlens.log").read_text()
    assert (replies[0].headers["X-Request-ID"] in proxy_log, NAME in proxy_log) == (True, False)
