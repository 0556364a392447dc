"""STOW-RS (PS3.18, section 10.5)."""

import io
from http import HTTPStatus
from typing import TYPE_CHECKING, Any, BinaryIO

from anyio import to_thread
from fastapi import Request, Response
from fastapi.responses import JSONResponse

from app import errors
from app.accounts.roles import Caller
from app.web.api.cases import turns_for
from app.web.api.exports import DICOM
from app.web.api.routing import api_router
from app.web.context import Services, SignedIn, WithServices
from app.web.problems import documented
from app.web.related_parts import RELATED, parts_of

if TYPE_CHECKING:
    from app.dicom.receiving import Outcome

router = api_router("dicomweb", prefix="/dicomweb")
DICOM_JSON = "application/dicom+json"
BODY = "--BOUNDARY\r\nContent-Type: application/dicom\r\n\r\n(the file)\r\n--BOUNDARY--"
INSTANCE = {"00081155": {"vr": "UI", "Value": ["2.25.1"]}}
STORED = {"00081199": {"vr": "SQ", "Value": [INSTANCE]}}
FAILED = {"00081198": {"vr": "SQ", "Value": [INSTANCE | {"00081197": {"vr": "US", "Value": [0xC000]}}]}}
REPLIES = {
    HTTPStatus.OK: ("All were stored.", STORED),
    HTTPStatus.ACCEPTED: ("Only some were stored.", STORED | FAILED),
    HTTPStatus.CONFLICT: ("None was stored.", FAILED),
}
DESCRIBED: dict[str, Any] = {
    "response_class": Response,
    "responses": documented(errors.MediaTypeError)
    | {
        int(status): {"description": words, "content": {DICOM_JSON: {"schema": {"type": "object"}, "example": example}}}
        for status, (words, example) in REPLIES.items()
    },
    "openapi_extra": {
        "requestBody": {"required": True, "content": {RELATED: {"schema": {"type": "string"}, "example": BODY}}}
    },
}


@router.post("/studies", **DESCRIBED)
async def store_instances(request: Request, caller: SignedIn, services: WithServices) -> Response:
    """Takes `multipart/related; type="application/dicom"`. An instance that is sent twice is one case."""
    return await _store(request, caller, services, None)


@router.post("/studies/{study_uid}", **DESCRIBED)
async def store_instances_of_study(
    study_uid: str, request: Request, caller: SignedIn, services: WithServices
) -> Response:
    """The same, refusing any instance of another study."""
    return await _store(request, caller, services, study_uid)


async def _store(request: Request, caller: Caller, services: Services, study_uid: str | None) -> Response:
    def store(part: BinaryIO) -> "Outcome":
        # highdicom would slow every start.
        from app.dicom.receiving import receive

        return receive(services.intake, caller, part, study_uid=study_uid)

    async with parts_of(request, DICOM) as parts:
        outcomes = [
            await to_thread.run_sync(store, part, limiter=turns_for(services, part.seek(0, io.SEEK_END)))
            for part in parts
        ]
    return _reply(request, outcomes)


def _reply(request: Request, outcomes: list["Outcome"]) -> Response:
    from pydicom import Dataset

    from app.dicom.receiving import Status
    from app.dicom.values import long_string

    stored, failed = [], []
    for outcome in outcomes:
        if outcome.status is Status.OUT_OF_RESOURCES:
            # Sending all of them again does no harm.
            raise errors.UnavailableError(outcome.cause)
        item = Dataset()
        item.ReferencedSOPClassUID, item.ReferencedSOPInstanceUID = outcome.sop_class_uid, outcome.sop_instance_uid
        if outcome.status is Status.STORED:
            item.RetrieveURL = str(request.url_for("get_case", case_id=outcome.case_id)) if outcome.case_id else ""
            stored.append(item)
        else:
            item.FailureReason, item.ErrorComment = int(outcome.status), long_string(outcome.cause)
            failed.append(item)
    reply = Dataset()
    reply.RetrieveURL = ""
    if stored:
        reply.ReferencedSOPSequence = stored
    if failed:
        reply.FailedSOPSequence = failed
    status = HTTPStatus.CONFLICT if not stored else HTTPStatus.ACCEPTED if failed else HTTPStatus.OK
    return JSONResponse(reply.to_json_dict(), status, media_type=DICOM_JSON)
