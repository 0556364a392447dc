import uuid
from collections.abc import Callable
from functools import partial
from http import HTTPStatus
from typing import Annotated

from anyio import CapacityLimiter, to_thread
from fastapi import Depends, File, Query, Response, UploadFile

from app import corrections, errors
from app.accounts.roles import Caller
from app.cases import editing, idempotency, service
from app.cases.intake import Besides
from app.cases.schemas import CaseChanges, CaseDetails, CaseFilters, CaseView, CorrectionView, ImageDetails
from app.imaging.limits import MEGA
from app.paging import Page
from app.web.api.routing import PREFIX, IdempotencyKey, api_router, note_replay, only_filled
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
    form: Annotated[NewCase, File()],
    caller: SignedIn,
    services: WithServices,
    response: Response,
    key: IdempotencyKey = None,
) -> CaseView:
    """Assesses a picture and stores it as a new case. The reply is sent once both are on disk."""
    store = partial(services.intake.create_case, caller, form.image.file, form, form)
    case = await _take_in(services, caller, key, None, form, store, response)
    response.headers["Location"] = f"{PREFIX}/cases/{case.id}"
    return case


@router.post("/cases/{case_id}/images", status_code=HTTPStatus.CREATED, responses=TAKEN_IN)
async def add_image(
    case_id: uuid.UUID,
    form: Annotated[NewImage, File()],
    caller: SignedIn,
    services: WithServices,
    response: Response,
    key: IdempotencyKey = None,
) -> CaseView:
    """Adds another picture of the same lesion at the same visit. A scored one makes a signed case unread."""
    store = partial(services.intake.add_image, caller, form.image.file, case_id, form)
    return await _take_in(services, caller, key, case_id, form, store, response)


async def _take_in(
    services: Services,
    caller: Caller,
    key: str | None,
    case_id: uuid.UUID | None,
    form: NewImage,
    store: Callable[[Besides], CaseView],
    response: Response,
) -> CaseView:
    def store_once() -> tuple[CaseView, bool]:
        return idempotency.once(
            services.database,
            caller,
            key,
            # Without defaults, so that a release which adds a field still knows an earlier request.
            stated=f"{case_id} {form.model_dump_json(exclude={'image'}, exclude_defaults=True)}",
            files=[form.image.file],
            make=lambda claim: store(lambda db, case: claim(db, case.id)),
            find=lambda db, found: service.full_view(db, caller, service.get_case(db, caller, found)),
        )

    case, is_replay = await to_thread.run_sync(store_once, limiter=turns_for(services, form.image.size or 0))
    note_replay(response, is_replay)
    if case.images[-1].is_slide:
        response.status_code = HTTPStatus.ACCEPTED
    return case


def turns_for(services: Services, size: int) -> CapacityLimiter:
    """Copying gigabytes must not use up the turns that photographs wait for."""
    return services.slide_turns if size > services.intake.limits.megabytes * MEGA else services.intake_turns


@router.get("/cases", dependencies=[Depends(only_filled)])
def list_cases(filters: Annotated[CaseFilters, Query()], caller: SignedIn, services: WithServices) -> Page[CaseView]:
    """Newest first, without voided cases. An integration key sees its account's cases, unless it was granted all."""
    with services.database.read() as db:
        return service.list_cases(db, caller, filters)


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
