"""Checks that run before every handler that changes something."""

import hmac
from collections import Counter

from fastapi import Request

from app.errors import ForbiddenError, InvalidInputError
from app.web.cookies import cookie_of, csrf_token

BATCH_FILES = ("/api/v1/batches", "images")


async def check_form(request: Request) -> None:
    if request.method in ("GET", "HEAD"):
        return
    form = await request.form()
    # Only the last would be read, and the sender would believe that two pictures were assessed.
    for name, count in Counter(name for name, _ in form.multi_items()).items():
        if count > 1 and (request.scope["path"], name) != BATCH_FILES:
            raise InvalidInputError(f"The field {name} was sent {count} times; it can be sent once.")
    # A browser attaches a cookie to another site's request, but never a key.
    if not request.state.has_key:
        cookie, sent = cookie_of(request), request.headers.get("X-CSRF-Token") or str(form.get("csrf_token"))
        if not cookie or not hmac.compare_digest(sent.encode(), csrf_token(cookie).encode()):
            raise ForbiddenError("This form is out of date or came from another site. Reload the page and try again.")
