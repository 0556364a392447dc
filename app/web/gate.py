"""Every request passes here first, so that a new route is closed until it is listed as open.

It is middleware because FastAPI reads a whole form before any dependency runs.
"""

import re
from collections.abc import Callable

from anyio import to_thread
from fastapi import Request
from starlette.datastructures import MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from app.accounts.roles import Caller
from app.accounts.service import caller_with_key
from app.accounts.sessions import caller_in_session
from app.errors import LesionLensError, NotSignedInError, TooLargeError
from app.imaging.limits import GIGA, Limits
from app.imaging.slide import SIGNATURE
from app.web.context import Services
from app.web.cookies import cookie_of
from app.web.problems import error_response

OPEN_PATHS = {"/healthz", "/readyz", "/sign-in", "/sign-in/oidc", "/sign-in/oidc/callback", "/setup"}
STATIC = "/static/"
FORM_BYTES = 64_000
SLIDE_PATHS = re.compile(r"/api/v1/cases(/[^/]+/images)?")
SEVERAL_FILES_PATHS = re.compile(r"/api/v1/batches|/dicomweb/studies(/[^/]+)?")
SLIDE_PART = re.compile(rb"\r\n\r\n(?:%s)" % SIGNATURE)
# Takes the body's length and as much of its start as has come.
SizeCheck = Callable[[int, bytes], None]
HEADERS = {
    "Content-Security-Policy": (
        "default-src 'self'; img-src 'self' blob: data:; object-src 'none'; base-uri 'none'; form-action 'self'; "
        "frame-ancestors 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cross-Origin-Resource-Policy": "same-origin",
}


class Gate:
    def __init__(self, app: ASGIApp, services: Services) -> None:
        self.app = app
        self.services = services

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self.app(scope, receive, send)
        request = Request(scope)
        request.state.caller, request.state.has_key = None, False
        is_static = scope["path"].startswith(STATIC)
        # Cases must not outlive a sign-out in the cache of a shared computer.
        send = _with_headers(send, {**HEADERS, "Cache-Control": "no-cache" if is_static else "no-store"})
        check_size: SizeCheck = _check_form_size
        try:
            if not is_static and scope["path"] not in OPEN_PATHS:
                request.state.caller = await to_thread.run_sync(self._identify, request)
                check_size = self._size_check_for(scope["path"])
            stated = int(request.headers.get("Content-Length", 0))
            check_size(stated, b"")
        except LesionLensError as error:
            return await error_response(request, error)(scope, receive, send)
        return await self.app(scope, _counted(receive, check_size, stated), send)

    def _identify(self, request: Request) -> Caller:
        database = self.services.database
        scheme, _, key = request.headers.get("Authorization", "").partition(" ")
        if scheme.casefold() == "bearer":
            with database.read() as db:
                key_holder = caller_with_key(db, key.strip())
            request.state.has_key = True
            return key_holder
        caller = caller_in_session(database, cookie_of(request), idle_limit=self.services.session_idle_limit)
        if caller is None:
            raise NotSignedInError("Sign in, or send an API key as `Authorization: Bearer KEY`.")
        return caller

    def _size_check_for(self, path: str) -> SizeCheck:
        limits, takes_slides = self.services.intake.limits, SLIDE_PATHS.fullmatch(path)
        if SEVERAL_FILES_PATHS.fullmatch(path):
            return lambda count, _: _check_total_size(count, limits)

        def check(count: int, start: bytes) -> None:
            # The specimen may be named after the file, so only the file's first bytes can tell in time.
            may_be_slide = takes_slides and (len(start) < FORM_BYTES or SLIDE_PART.search(start))
            (limits.check_slide_bytes if may_be_slide else limits.check_bytes)(count - FORM_BYTES)

        return check


def _check_form_size(count: int, _: bytes) -> None:
    if count > FORM_BYTES:
        raise TooLargeError(f"The form is larger than the limit of {FORM_BYTES // 1000} kB.")


def _check_total_size(count: int, limits: Limits) -> None:
    if count - FORM_BYTES > limits.slide_gigabytes * GIGA:
        raise TooLargeError(f"The files are larger together than the limit of {limits.slide_gigabytes:g} GB.")


def _counted(receive: Receive, check_size: SizeCheck, stated: int) -> Receive:
    """A chunked body states no length beforehand."""
    received, start = 0, b""

    async def receive_counted() -> Message:
        nonlocal received, start
        message = await receive()
        body = message.get("body", b"")
        received, start = received + len(body), start + body[: FORM_BYTES - len(start)]
        check_size(max(received, stated), start)
        return message

    return receive_counted


def _with_headers(send: Send, headers: dict[str, str]) -> Send:
    async def send_with_headers(message: Message) -> None:
        if message["type"] == "http.response.start":
            MutableHeaders(scope=message).update(headers)
        await send(message)

    return send_with_headers
