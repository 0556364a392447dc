"""Errors as RFC 9457 problem details for programs, and as a page for people."""

import errno
import logging
from collections.abc import Callable, Coroutine, Mapping
from http import HTTPStatus
from typing import Any
from urllib.parse import urlencode

from fastapi import Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse, RedirectResponse
from pydantic import BaseModel, Field
from starlette.exceptions import HTTPException

from app.errors import (
    BundleError,
    InvalidInputError,
    LesionLensError,
    NotSignedInError,
    OverloadedError,
    SetupError,
    UnavailableError,
)
from app.logs import cause_of, request_id
from app.typed_text import in_words
from app.web.rendering import page

logger = logging.getLogger(__name__)
REQUEST_ID = "X-Request-ID"
MEDIA_TYPE = "application/problem+json"
FOR_PROGRAMS = ("/api/", "/dicomweb/", "/openapi.json", "/healthz", "/readyz", "/metrics")


class Problem(BaseModel):
    type: str = "about:blank"
    title: str
    status: int
    detail: str = Field(description="Names the cause, for people.")
    code: str = Field(description="Stable, for programs.")


def documented(*errors: type[LesionLensError]) -> dict[int | str, dict[str, Any]]:
    content = {MEDIA_TYPE: {"schema": Problem.model_json_schema()}}
    return {int(error.status): {"description": error.status.phrase, "content": content} for error in errors}


def retry_headers(error: LesionLensError) -> dict[str, str]:
    return {"Retry-After": str(error.retry_after_seconds)} if error.retry_after_seconds else {}


def error_response(request: Request, error: LesionLensError) -> Response:
    headers = retry_headers(error)
    if isinstance(error, UnavailableError | BundleError | SetupError) and not isinstance(error, OverloadedError):
        logger.error("%s", error, extra={"fields": {"cause": cause_of(error)}})
    if isinstance(error, NotSignedInError):
        if not _is_for_programs(request):
            back = f"?{urlencode({'next': request.scope['path']})}" if request.method == "GET" else ""
            return RedirectResponse(f"/sign-in{back}", HTTPStatus.SEE_OTHER)
        headers["WWW-Authenticate"] = "Bearer"
    return _response(request, error.status, error.code, str(error), headers)


def _is_for_programs(request: Request) -> bool:
    return bool(request.scope["path"].startswith(FOR_PROGRAMS))


def _response(request: Request, status: HTTPStatus, code: str, detail: str, headers: Mapping[str, str]) -> Response:
    problem = Problem(title=status.phrase, status=status, detail=detail, code=code)
    if _is_for_programs(request):
        return JSONResponse(problem.model_dump(), status, headers, MEDIA_TYPE)
    return page(request, "error.html", status=status, headers=headers, problem=problem)


async def _own_error(request: Request, error: LesionLensError) -> Response:
    return error_response(request, error)


async def _http_error(request: Request, error: HTTPException) -> Response:
    # FastAPI wraps whatever is raised while it reads a body.
    if isinstance(error.__cause__, LesionLensError):
        return error_response(request, error.__cause__)
    if isinstance(error.__cause__, OSError):
        return error_response(request, UnavailableError("The disk has no room for the upload. Please try again."))
    status = HTTPStatus(error.status_code)
    return _response(request, status, status.name.lower(), error.detail, error.headers or {})


async def _invalid_request(request: Request, error: RequestValidationError) -> Response:
    return error_response(request, InvalidInputError(in_words(error.errors())))


async def _unexpected(request: Request, error: Exception) -> Response:
    message = f"Something went wrong on the server. Its log has the details, under {request_id.get()}."
    response = error_response(request, LesionLensError(message))
    # Starlette calls this handler outside all middleware.
    response.headers[REQUEST_ID] = request_id.get()
    return response


async def _disk_error(request: Request, error: OSError) -> Response:
    if error.errno not in (errno.ENOSPC, errno.EDQUOT):
        raise error
    return error_response(request, UnavailableError("The server's disk is full. Please try again."))


HANDLERS: dict[int | type[Exception], Callable[[Request, Any], Coroutine[Any, Any, Response]]] = {
    LesionLensError: _own_error,
    HTTPException: _http_error,
    RequestValidationError: _invalid_request,
    OSError: _disk_error,
    Exception: _unexpected,
}
