"""Refuses at once, before its body is read, a request for which there is no room. That bounds every queue behind it."""

import asyncio
import math
from collections import Counter
from dataclasses import dataclass, field

from fastapi import Request
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from app.errors import OverloadedError, StalledError
from app.settings import Settings
from app.web.cookies import cookie_of
from app.web.gate import FORM_BYTES
from app.web.metrics import Metrics
from app.web.problems import error_response

# One system that sends its whole archive must leave room for the clinicians.
ONE_SENDERS_SHARE = 2 / 3
STALL_SECONDS = 60


@dataclass(slots=True)
class Lane:
    places: int
    senders: Counter[str] = field(default_factory=Counter)

    def enter(self, sender: str) -> bool:
        if self.senders.total() >= self.places or self.senders[sender] >= math.ceil(self.places * ONE_SENDERS_SHARE):
            return False
        self.senders[sender] += 1
        return True

    def leave(self, sender: str) -> None:
        self.senders[sender] -= 1
        if not self.senders[sender]:
            del self.senders[sender]


class Admission:
    """Uploads have a lane of their own, so that a flood of them leaves reading and signing alone."""

    def __init__(self, app: ASGIApp, settings: Settings, metrics: Metrics) -> None:
        self.app = app
        self.uploads, self.others = Lane(settings.uploads_at_once), Lane(settings.requests_at_once)
        metrics.in_hand.labels("uploads").set_function(self.uploads.senders.total)
        metrics.in_hand.labels("others").set_function(self.others.senders.total)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http" or scope["path"] == "/healthz":
            return await self.app(scope, receive, send)
        request = Request(scope)
        lane = self.uploads if _is_upload(request) else self.others
        sender = request.headers.get("Authorization") or cookie_of(request)
        if not lane.enter(sender):
            refusal = OverloadedError("The server is too busy to take this now. Nothing was stored. Please try again.")
            return await error_response(request, refusal)(scope, receive, send)
        try:
            return await self.app(scope, _impatient(receive), send)
        finally:
            lane.leave(sender)


def _is_upload(request: Request) -> bool:
    headers = request.headers
    return (
        headers.get("Content-Type", "").lower().startswith("multipart/")
        or int(headers.get("Content-Length", 0)) > FORM_BYTES
        or "Transfer-Encoding" in headers
    )


def _impatient(receive: Receive) -> Receive:
    """A sender that has lost its network would hold its place for ever."""
    is_awaited = True

    async def receive_in_time() -> Message:
        nonlocal is_awaited
        try:
            async with asyncio.timeout(STALL_SECONDS if is_awaited else None):
                message = await receive()
        except TimeoutError:
            raise StalledError(f"Nothing more of the request came for {STALL_SECONDS} seconds.") from None
        is_awaited = message.get("more_body", False)
        return message

    return receive_in_time
