"""The first account, signing in and out, and the admin's list of accounts."""

import re
from http import HTTPStatus
from typing import TYPE_CHECKING, Annotated, Any

from fastapi import APIRouter, Form, Request, Response
from fastapi.responses import RedirectResponse

from app.accounts import admin, passwords, service, sessions, single_sign_on
from app.accounts.tokens import new_token
from app.errors import (
    ConflictError,
    InvalidInputError,
    LesionLensError,
    NotFoundError,
    NotSignedInError,
    ThrottledError,
)
from app.web.context import Admin, Services, WithServices
from app.web.cookies import FLOW_COOKIE, FLOW_SECONDS, cookie_of, set_cookie
from app.web.problems import retry_headers
from app.web.rendering import page

if TYPE_CHECKING:
    from app.accounts.provider import Provider

router = APIRouter()
Typed = Annotated[str, Form()]
OWN_PATH = re.compile(r"/\w[\w/-]*", re.ASCII)


@router.get("/setup")
def setup_form(request: Request, services: WithServices, token: str = "") -> Response:
    with services.database.read() as db:
        service.check_setup_token(db, token)
    return _form(request, "setup.html", token=token, name="")


@router.post("/setup")
def set_up(
    request: Request, services: WithServices, token: Typed = "", name: Typed = "", password: Typed = ""
) -> Response:
    try:
        with services.database.write() as db:
            first = service.create_first_admin(db, token=token, name=name, password=password)
            session = sessions.start_session(db, first.id)
    except (InvalidInputError, ConflictError) as error:
        return _form(request, "setup.html", error, token=token, name=name)
    return _with_new_cookie(request, session, "/")


@router.get("/sign-in")
def sign_in_form(request: Request, services: WithServices, next: str = "/") -> Response:
    return _sign_in_page(request, services, next)


@router.post("/sign-in")
def sign_in(
    request: Request, services: WithServices, name: Typed = "", password: Typed = "", next: Typed = "/"
) -> Response:
    address = request.client.host if request.client else ""
    try:
        session = sessions.sign_in(services.database, name=name, password=password, address=address)
    except (NotSignedInError, ThrottledError) as error:
        return _sign_in_page(request, services, next, error, name)
    return _with_new_cookie(request, session, _on_this_site(next))


@router.get("/sign-in/oidc")
def leave_for_provider(request: Request, services: WithServices, next: str = "/") -> Response:
    provider, secret = _provider(services), new_token()
    try:
        url = provider.sign_in_url(secret, back_to=str(request.url_for("return_from_provider")))
    except LesionLensError as error:
        return _sign_in_page(request, services, next, error)
    response = RedirectResponse(url, HTTPStatus.SEE_OTHER)
    set_cookie(response, request, secret + _on_this_site(next), name=FLOW_COOKIE, seconds=FLOW_SECONDS)
    return response


@router.get("/sign-in/oidc/callback")
def return_from_provider(request: Request, services: WithServices) -> Response:
    provider, (secret, _, path) = _provider(services), request.cookies.get(FLOW_COOKIE, "").partition("/")
    next = _on_this_site(f"/{path}")
    try:
        person = provider.person_in(request.query_params, secret, back_to=str(request.url_for("return_from_provider")))
        response = _with_new_cookie(request, single_sign_on.sign_in(services.database, person), next)
    except LesionLensError as error:
        response = _sign_in_page(request, services, next, error)
    set_cookie(response, request, "", name=FLOW_COOKIE, seconds=0)
    return response


@router.post("/sign-out")
def sign_out(request: Request, services: WithServices) -> Response:
    with services.database.write() as db:
        sessions.end_session(db, cookie_of(request))
    return _with_new_cookie(request, new_token(), "/sign-in")


@router.get("/accounts")
def accounts(request: Request, _: Admin, services: WithServices) -> Response:
    with services.database.read() as db:
        return page(request, "accounts.html", accounts=admin.list_accounts(db), shortest=passwords.SHORTEST)


def _provider(services: Services) -> "Provider":
    if services.provider is None:
        raise NotFoundError("Single sign-on is not set up.")
    return services.provider


def _on_this_site(path: str) -> str:
    return path if OWN_PATH.fullmatch(path) else "/"


def _sign_in_page(
    request: Request, services: Services, next: str, error: LesionLensError | None = None, name: str = ""
) -> Response:
    with services.database.read() as db:
        is_set_up = service.has_admin(db)
    has_provider = services.provider is not None
    return _form(request, "sign_in.html", error, name=name, next=next, is_set_up=is_set_up, has_provider=has_provider)


def _form(request: Request, template: str, error: LesionLensError | None = None, **values: Any) -> Response:
    status, headers = (error.status, retry_headers(error)) if error else (HTTPStatus.OK, {})
    return page(request, template, status=status, headers=headers, error=error, shortest=passwords.SHORTEST, **values)


def _with_new_cookie(request: Request, token: str, path: str) -> Response:
    response = RedirectResponse(path, HTTPStatus.SEE_OTHER)
    set_cookie(response, request, token)
    return response
