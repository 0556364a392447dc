"""What every REST router shares."""

from http import HTTPStatus
from typing import Annotated, Any

from fastapi import APIRouter, Depends, Header, Request, Response
from fastapi.routing import APIRoute
from fastapi.security import HTTPBearer

from app import errors
from app.web.problems import documented

PREFIX = "/api/v1"
USUAL_ERRORS = documented(
    errors.TooLargeError,
    errors.NotSignedInError,
    errors.ForbiddenError,
    errors.NotFoundError,
    errors.ConflictError,
    errors.InvalidInputError,
    errors.UnavailableError,
)
# FastAPI's own answer to a body that it cannot parse.
USUAL_ERRORS[400] = USUAL_ERRORS[422] | {"description": HTTPStatus.BAD_REQUEST.phrase}
IdempotencyKey = Annotated[
    str | None,
    Header(
        alias="Idempotency-Key",
        min_length=1,
        max_length=255,
        description="Sent again with the same request, it gives what the first made. With another, it is refused.",
    ),
]


class RouteWithoutNulls(APIRoute):
    """A field that does not apply is left out."""

    def __init__(self, *arguments: Any, **options: Any) -> None:
        options["response_model_exclude_none"] = True
        super().__init__(*arguments, **options)


def api_router(tag: str, prefix: str = PREFIX) -> APIRouter:
    return APIRouter(
        prefix=prefix,
        tags=[tag],
        route_class=RouteWithoutNulls,
        # Only for the OpenAPI document: the gate has checked the key by now.
        dependencies=[Depends(HTTPBearer(auto_error=False))],
        responses=USUAL_ERRORS,
    )


def note_replay(response: Response, is_replay: bool) -> None:
    if is_replay:
        response.headers["Idempotent-Replayed"] = "true"


async def only_filled(request: Request) -> None:
    """A look-up by a blank number would otherwise list every patient's cases."""
    for name, value in request.query_params.multi_items():
        if not value.strip() and name != "cursor":
            raise errors.InvalidInputError(f"{name}: it is blank.")


def file_of(*media_types: str, example: object = "(the file)") -> dict[str, Any]:
    content = {each: {"example": example} for each in media_types}
    return {"response_class": Response, "responses": {HTTPStatus.OK.value: {"content": content}}}
