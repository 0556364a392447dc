"""Servers on loopback that keep what LesionLens sends them."""

import json
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread

from pynetdicom import AE, AllStoragePresentationContexts, evt


class Receiver(ThreadingHTTPServer):
    """Answers with `status`, or drops the connection if that is None."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Keeper)
        self.url, self.status, self.posts = f"http://127.0.0.1:{self.server_port}/hook", 204, []

    def events(self):
        return [(event["type"], event["data"]["case_id"]) for event in (json.loads(body) for _, body, _ in self.posts)]


class _Keeper(BaseHTTPRequestHandler):
    def do_POST(self):
        status, body = self.server.status, self.rfile.read(int(self.headers["Content-Length"]))
        self.server.posts.append((self.path, body, dict(self.headers)))
        if status:
            self.send_response(status)
            self.send_header("Location", f"{self.server.url}/moved")
            self.end_headers()

    def log_message(self, *_):
        pass


@contextmanager
def receiver():
    with Receiver() as server:
        Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


class Archive:
    def __init__(self):
        self.status, self.objects, self.address = 0, [], {}

    def keep(self, event):
        if not self.status:
            self.objects.append(event.encoded_dataset())
        return self.status


@contextmanager
def archive(without=None):
    kept, entity = Archive(), AE("ARCHIVE")
    entity.require_called_aet = True
    entity.supported_contexts = [each for each in AllStoragePresentationContexts if each.abstract_syntax != without]
    server = entity.start_server(("127.0.0.1", 0), block=False, evt_handlers=[(evt.EVT_C_STORE, kept.keep)])
    kept.address = {"host": "127.0.0.1", "port": server.server_address[1], "ae_title": "ARCHIVE"}
    try:
        yield kept
    finally:
        entity.shutdown()
