import uuid
from collections.abc import Callable
from http import HTTPStatus
from typing import Annotated, BinaryIO

from anyio import to_thread
from fastapi import File, Query, Response, UploadFile

from app import corrections, errors
from app.cases import editing, service
from app.cases.schemas import CaseChanges, CaseDetails, CasePage, CaseView, CorrectionView, ImageDetails
from app.imaging.limits import MEGA
from app.web.api.routing import PREFIX, api_router
from app.web.context import Reader, Services, SignedIn, WithServices
from app.web.problems import documented

router = api_router("cases")
TAKEN_IN = documented(errors.TooLargeError, errors.NotAnImageError) | {
    HTTPStatus.ACCEPTED.value: {"model": CaseView, "description": "A slide is stored, and its assessment is `pending`."}
}


class NewImage(ImageDetails):
    image: UploadFile


class NewCase(CaseDetails, NewImage):
    pass


@router.post("/cases", status_code=HTTPStatus.CREATED, responses=TAKEN_IN)
async def create_case(
    form: Annotated[NewCase, File()], caller: SignedIn, services: WithServices, response: Response
) -> CaseView:
    """Assesses a picture and stores it as a new case. The reply is sent once both are on disk."""
    case = await _take_in(form, services, response, lambda file: services.intake.create_case(caller, file, form, form))
    response.headers["Location"] = f"{PREFIX}/cases/{case.id}"
    return case


@router.post("/cases/{case_id}/images", status_code=HTTPStatus.CREATED, responses=TAKEN_IN)
async def add_image(
    case_id: uuid.UUID, form: Annotated[NewImage, File()], caller: SignedIn, services: WithServices, response: Response
) -> CaseView:
    """Adds another picture of the same lesion at the same visit. A scored one makes a signed case unread."""
    return await _take_in(form, services, response, lambda file: services.intake.add_image(caller, file, case_id, form))


async def _take_in(
    form: NewImage, services: Services, response: Response, store: Callable[[BinaryIO], CaseView]
) -> CaseView:
    # Copying gigabytes must not use up the turns that photographs wait for.
    is_huge = (form.image.size or 0) > services.intake.limits.megabytes * MEGA
    turns = services.slide_turns if is_huge else services.intake_turns
    case = await to_thread.run_sync(store, form.image.file, limiter=turns)
    if case.images[-1].is_slide:
        response.status_code = HTTPStatus.ACCEPTED
    return case


@router.get("/cases")
def list_cases(
    caller: SignedIn,
    services: WithServices,
    cursor: Annotated[uuid.UUID | None, Query(description="`next` from the page before.")] = None,
    limit: Annotated[int, Query(ge=1, le=200)] = 50,
) -> CasePage:
    """Newest first, without voided cases. An integration key sees only the cases that its account sent."""
    with services.database.read() as db:
        return service.list_cases(db, caller, after=cursor, limit=limit)


@router.get("/cases/{case_id}")
def get_case(case_id: uuid.UUID, caller: SignedIn, services: WithServices) -> CaseView:
    service.note_opening(services.database, caller, case_id)
    with services.database.read() as db:
        return service.full_view(db, caller, service.get_case(db, caller, case_id))


@router.patch("/cases/{case_id}")
def edit_case(case_id: uuid.UUID, changes: CaseChanges, caller: SignedIn, services: WithServices) -> CaseView:
    """Corrects the details. A new age or site may change the triage."""
    with services.database.write() as db:
        return service.full_view(db, caller, editing.edit_case(db, caller, case_id, changes))


@router.post("/cases/{case_id}/move")
def move_case(case_id: uuid.UUID, move: corrections.Move, caller: Reader, services: WithServices) -> CaseView:
    """Moves the case to the right patient. It then needs signing again."""
    with services.database.write() as db:
        return service.full_view(db, caller, corrections.move_case(db, caller, case_id, move))


@router.post("/cases/{case_id}/void")
def void_case(case_id: uuid.UUID, why: corrections.Reasoned, caller: Reader, services: WithServices) -> CaseView:
    """Takes the case out of lists and timelines, for good. It can still be opened by its id."""
    with services.database.write() as db:
        return service.full_view(db, caller, corrections.void_case(db, caller, case_id, why.reason))


@router.get("/cases/{case_id}/corrections")
def list_corrections(case_id: uuid.UUID, caller: Reader, services: WithServices) -> list[CorrectionView]:
    with services.database.read() as db:
        return editing.corrections_of(db, service.get_case(db, caller, case_id).id)
