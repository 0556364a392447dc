"""Gives each request an id, and logs and counts it by its route's pattern: an address may hold a patient's name."""

import logging
import re
import time
import uuid
from http import HTTPMethod, HTTPStatus

from starlette.datastructures import Headers, MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from app.logs import request_id
from app.web.gate import STATIC
from app.web.metrics import Metrics
from app.web.problems import REQUEST_ID

logger = logging.getLogger(__name__)
# A proxy's or a client's own id is kept, in a form that cannot hold words.
GIVEN_ID = re.compile(r"[0-9a-fA-F-]{32,36}")
ROUTINE = ("/healthz", "/readyz", "/metrics", STATIC)


class RequestLog:
    def __init__(self, app: ASGIApp, metrics: Metrics) -> None:
        self.app = app
        self.metrics = metrics

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self.app(scope, receive, send)
        given = Headers(scope=scope).get(REQUEST_ID, "")
        # Never reset: each request has a task of its own, and uvicorn logs a failure after this returns.
        request_id.set(given if GIVEN_ID.fullmatch(given) else uuid.uuid4().hex)
        status, start = HTTPStatus.INTERNAL_SERVER_ERROR.value, time.perf_counter()

        async def send_with_id(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status = message["status"]
                MutableHeaders(scope=message)[REQUEST_ID] = request_id.get()
            await send(message)

        try:
            return await self.app(scope, receive, send_with_id)
        finally:
            self._note(scope, status, time.perf_counter() - start)

    def _note(self, scope: Scope, status: int, seconds: float) -> None:
        method = scope["method"] if scope["method"] in HTTPMethod.__members__ else "other"
        # A request that is refused before it is routed has none.
        route = STATIC if scope["path"].startswith(STATIC) else getattr(scope.get("route"), "path", "none")
        self.metrics.requests.labels(method, route, status).inc()
        self.metrics.seconds.labels(method, route).observe(seconds)
        caller, client = scope.get("state", {}).get("caller"), scope.get("client")
        fields = {
            "method": method,
            "route": route,
            "status": status,
            "ms": round(seconds * 1000, 1),
            "account_id": caller and caller.id,
            "address": client and client[0],
        }
        is_routine = route in ROUTINE and status < HTTPStatus.BAD_REQUEST
        logger.log(logging.DEBUG if is_routine else logging.INFO, "Request", extra={"fields": fields})
