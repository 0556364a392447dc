"""Puts every request into the audit trail, so that no route has to, and none can forget to.

A change is recorded by its own transaction. Any other reply is recorded before it leaves, by the ids that it holds.
"""

import re
import uuid
from contextlib import suppress
from http import HTTPStatus

from anyio import to_thread
from fastapi import Request
from starlette.datastructures import Headers
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from app.audit.activity import Action, Activity, acting, current
from app.audit.disclosures import record_shown
from app.db import Database
from app.errors import UnavailableError
from app.web.problems import error_response

# Starts at the first hyphen, which is quick to look for.
ID = re.compile(rb"-(?<=([0-9a-f]{8})-)((?:[0-9a-f]{4}-){3}[0-9a-f]{12})")
SEARCHED_FOR_IDS = ("text/", "application/json")
# A reply of any other kind is an export.
ON_SCREEN = ("text/html", "application/json", "image/")
CHANGES = {"POST /sign-out": Action.SIGNED_OUT}
PARTS_OF_LISTS = {"GET /api/v1/cases/{case_id}/thumbnail"}


async def name_activity(request: Request) -> None:
    """The route is known only once the request has passed the middleware."""
    activity = current.get()
    assert activity
    activity.way = f"{request.method} {request.scope['route'].path}"
    for name, value in request.path_params.items():
        with suppress(ValueError):
            activity.asked += ((name, uuid.UUID(value)),)
    if activity.account_id and request.method != "GET":
        activity.otherwise = CHANGES.get(activity.way, Action.CHANGED)


class Auditing:
    def __init__(self, app: ASGIApp, database: Database) -> None:
        self.app = app
        self.database = database

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self.app(scope, receive, send)
        caller = Request(scope).state.caller
        with acting(Activity(scope["method"], account_id=caller and caller.id)) as activity:
            return await self.app(scope, receive, self._recording(activity, scope, receive, send) if caller else send)

    def _recording(self, activity: Activity, scope: Scope, receive: Receive, send: Send) -> Send:
        start: Message | None = None
        # Only set for a reply that is to be recorded.
        headers: Headers | None = None
        is_refused = False

        async def send_once_recorded(message: Message) -> None:
            nonlocal start, headers, is_refused
            if message["type"] == "http.response.start":
                if activity.is_recorded or message["status"] >= HTTPStatus.MULTIPLE_CHOICES:
                    return await send(message)
                start, headers = message, Headers(raw=message["headers"])
                return None
            if is_refused:
                return None
            if headers and (start or headers.get("Content-Type", "").startswith(SEARCHED_FOR_IDS)):
                try:
                    await to_thread.run_sync(self._record, activity, headers, message.get("body", b""), bool(start))
                except UnavailableError as error:
                    if start is None:
                        raise
                    is_refused = True
                    return await error_response(Request(scope), error)(scope, receive, send)
            if start:
                await send(start)
                start = None
            return await send(message)

        return send_once_recorded

    def _record(self, activity: Activity, headers: Headers, body: bytes, is_first: bool) -> None:
        kind = headers.get("Content-Type", "")
        is_export = not kind.startswith(ON_SCREEN) or "attachment" in headers.get("Content-Disposition", "")
        found = set(ID.findall(body)) if kind.startswith(SEARCHED_FOR_IDS) else set()
        action = Action.EXPORTED if is_export else Action.LISTED
        shown = {uuid.UUID(b"".join(parts).decode()): action for parts in found}
        if is_first:
            is_view = not is_export and activity.way not in PARTS_OF_LISTS
            shown |= {asked_id: Action.VIEWED if is_view else action for _, asked_id in activity.asked}
        if shown and activity.account_id:
            record_shown(self.database, activity.account_id, shown)
