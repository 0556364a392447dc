"""Renders a page with what every page needs."""

from collections.abc import Mapping
from http import HTTPStatus
from typing import Any

from fastapi import Request
from fastapi.responses import HTMLResponse

from app.accounts.roles import Caller
from app.accounts.tokens import new_token
from app.db import today
from app.diagnoses import SPECIMEN_LABELS, VOCABULARY, label_of
from app.inference.assessment import TRIAGE_WORDS, triage_words
from app.reviews.biopsies import count_flagged
from app.templating import environment, render
from app.web.cookies import cookie_of, csrf_token, set_cookie

environment.globals.update(VOCABULARY=VOCABULARY, SPECIMEN_LABELS=SPECIMEN_LABELS, TRIAGE_WORDS=TRIAGE_WORDS)
environment.globals.update(label_of=label_of, today=today, triage_words=triage_words)


def page(
    request: Request,
    template: str,
    *,
    status: HTTPStatus = HTTPStatus.OK,
    headers: Mapping[str, str] | None = None,
    **values: Any,
) -> HTMLResponse:
    cookie = cookie_of(request) or new_token()
    caller = getattr(request.state, "caller", None)
    html = render(
        template,
        caller=caller,
        flagged=_flagged(request, caller) if status is HTTPStatus.OK else 0,
        csrf_token=csrf_token(cookie),
        path=request.scope["path"],
        **values,
    )
    response = HTMLResponse(html, status, headers)
    # Another site's POST arrives without the cookie; replacing it then would sign the user out.
    if request.method == "GET" and not cookie_of(request):
        set_cookie(response, request, cookie)
    return response


def _flagged(request: Request, caller: Caller | None) -> int:
    """Every reader's page shows the count, so that a flagged result cannot go unnoticed."""
    if not (caller and caller.is_reader):
        return 0
    with request.app.state.services.database.read() as db:
        return count_flagged(db)
