"""Clinicians who upload and sign without a pause, a system that takes webhooks, and a ledger of what they were told."""

import hashlib
import itertools
import json
import time
import uuid
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Event, Thread
from typing import Any

import httpx

from tests.histology import COLON, MICRONS, TILE, section, svs, tiff
from tests.support import lesion, saved

NO_REPLY = "no reply"
# Large enough that a job saves several parts, and that kills find jobs running.
ZOOM = 3
SLIDE_TILES = 32 * ZOOM**2


@dataclass(slots=True)
class Ledger:
    # Each acknowledged case as it was shown, and the checksum of what was sent.
    cases: list[tuple[dict[str, Any], str]] = field(default_factory=list)
    reviews: list[tuple[str, dict[str, Any]]] = field(default_factory=list)
    replies: list[str] = field(default_factory=list)
    heard: Counter[tuple[str, str]] = field(default_factory=Counter)


@contextmanager
def loading(client: httpx.Client, ledger: Ledger, clients: int) -> Iterator[None]:
    done, numbers = Event(), itertools.count()
    large = section().resize((12 * TILE * ZOOM, 8 * TILE * ZOOM))
    # The second needs a pyramid written for it.
    slides = itertools.cycle([svs(large), tiff(large, MICRONS, compression="jpeg", Q=95)])

    def post(path: str, **content: Any) -> dict[str, Any] | None:
        try:
            reply = client.post(f"/api/v1{path}", **content)
        except httpx.TransportError:
            ledger.replies.append(NO_REPLY)
        else:
            ledger.replies.append(str(reply.status_code))
            if reply.is_success:
                return dict(reply.json())
        time.sleep(0.2)
        return None

    def work() -> None:
        while not done.is_set():
            number = next(numbers)
            is_slide = number % 5 == 4
            content = next(slides) if is_slide else saved(lesion(seed=number))
            fields = {"patient_ref": f"P{number}"} | ({"specimen": COLON.value} if is_slide else {})
            if case := post("/cases", files={"image": content}, data=fields):
                ledger.cases.append((case, hashlib.sha256(content).hexdigest()))
                opinion = {"diagnosis": "nevus", "basis": "clinical", "note": str(uuid.uuid4())}
                if not is_slide and (review := post(f"/cases/{case['id']}/reviews", json=opinion)):
                    ledger.reviews.append((case["id"], review))

    with ThreadPoolExecutor(clients) as pool:
        working = [pool.submit(work) for _ in range(clients)]
        try:
            yield
        finally:
            done.set()
        for each in working:
            each.result()


@contextmanager
def listening(ledger: Ledger) -> Iterator[str]:
    """Yields the address to post webhooks to."""

    class Receiver(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            # A sender that is killed leaves the body short.
            if body := self.rfile.read(int(self.headers["Content-Length"])):
                event = json.loads(body)
                ledger.heard[event["type"], event["data"]["case_id"]] += 1
                self.send_response(HTTPStatus.NO_CONTENT)
                self.end_headers()

        def log_message(self, *_: Any) -> None:
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Receiver) as server:
        Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/"
        finally:
            server.shutdown()
