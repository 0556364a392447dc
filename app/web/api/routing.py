"""What every REST router shares."""

from http import HTTPStatus
from typing import Any

from fastapi import APIRouter, Depends, Response
from fastapi.routing import APIRoute
from fastapi.security import HTTPBearer

from app import errors
from app.web.problems import documented

PREFIX = "/api/v1"
USUAL_ERRORS = documented(
    errors.NotSignedInError,
    errors.ForbiddenError,
    errors.NotFoundError,
    errors.ConflictError,
    errors.InvalidInputError,
    errors.UnavailableError,
)


class RouteWithoutNulls(APIRoute):
    """A field that does not apply is left out."""

    def __init__(self, *arguments: Any, **options: Any) -> None:
        options["response_model_exclude_none"] = True
        super().__init__(*arguments, **options)


def api_router(tag: str) -> APIRouter:
    return APIRouter(
        prefix=PREFIX,
        tags=[tag],
        route_class=RouteWithoutNulls,
        # Only for the OpenAPI document: the gate has checked the key by now.
        dependencies=[Depends(HTTPBearer(auto_error=False))],
        responses=USUAL_ERRORS,
    )


def file_of(media_type: str) -> dict[str, Any]:
    return {"response_class": Response, "responses": {HTTPStatus.OK.value: {"content": {media_type: {}}}}}
