import http.client
import json
import signal
import socket
from contextlib import ExitStack, closing, suppress

import anyio
import httpx

from app.web import admission
from tests.support import lesion, saved, serving, wait_for

UPLOAD = httpx.Request("POST", "/", files={"image": saved(lesion())})
BODY = UPLOAD.read()


def begin_upload(server, client):
    connection = http.client.HTTPConnection(server.url.removeprefix("http://"), timeout=60)
    connection.request("POST", "/api/v1/cases", BODY[:100], {**UPLOAD.headers, "Authorization": key_of(client)})
    return connection


def key_of(client):
    return client.headers["Authorization"]


def is_refusing(server):
    with suppress(ConnectionError), socket.create_connection(("127.0.0.1", httpx.URL(server.url).port)):
        return False
    return True


def test_overload_is_refused_before_its_body_and_sigterm_finishes_what_was_let_in(
    hospital, doctor, colleague, data_dir, monkeypatch
):
    def let_in(client, count):
        connection = connections.enter_context(closing(begin_upload(server, client)))
        wait_for(lambda: f'in_hand{{lane="uploads"}} {count}' in get("/metrics").text)
        return connection

    def get(path):
        return httpx.get(server.url + path, headers={"Authorization": key_of(hospital)})

    def assert_shed(client):
        reply = connections.enter_context(closing(begin_upload(server, client))).getresponse()
        assert (reply.status, reply.headers["Retry-After"], json.load(reply)["code"]) == (503, "5", "overloaded")

    monkeypatch.setenv("LESIONLENS_UPLOADS_AT_ONCE", "3")
    with serving() as server, ExitStack() as connections:
        first, gone = let_in(hospital, 1), let_in(hospital, 2)
        assert_shed(hospital)
        second = let_in(doctor, 3)
        assert_shed(colleague)
        assert {get(path).status_code for path in ("/healthz", "/readyz", "/api/v1/cases")} == {200}
        gone.close()
        wait_for(lambda: 'in_hand{lane="uploads"} 2' in get("/metrics").text)

        server.process.send_signal(signal.SIGTERM)
        wait_for(lambda: is_refusing(server))
        for connection in (first, second):
            connection.send(BODY[100:])
            assert connection.getresponse().status == 201
        assert server.process.wait() == 0
    assert len(doctor.call("GET", "/cases")["items"]) == 2


def test_a_sender_that_falls_silent_loses_its_place(app, hospital, monkeypatch):
    async def body():
        yield BODY[:100]
        await anyio.sleep_forever()

    async def upload():
        async with httpx.AsyncClient(transport=httpx.ASGITransport(app), base_url="http://clinic.test") as client:
            headers = {**UPLOAD.headers, "Authorization": key_of(hospital)}
            return await client.post("/api/v1/cases", content=body(), headers=headers)

    monkeypatch.setattr(admission, "STALL_SECONDS", 0.05)
    assert anyio.run(upload).status_code == 408
    assert 'in_hand{lane="uploads"} 0' in hospital.get("/metrics").text
