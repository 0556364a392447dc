"""The upload page, the case list and a case's result. Uploads themselves go to the REST route."""

import uuid

from fastapi import APIRouter, Request, Response

from app.cases import service
from app.cases.views import view_of
from app.web.context import SignedIn, WithServices
from app.web.rendering import page

router = APIRouter()
CASES_ON_A_PAGE = 50


@router.get("/")
def new_case(request: Request, services: WithServices) -> Response:
    return page(request, "upload.html", limits=services.intake.limits)


@router.get("/cases")
def case_list(request: Request, caller: SignedIn, services: WithServices, cursor: uuid.UUID | None = None) -> Response:
    with services.store.database.read() as db:
        cases = service.list_cases(db, caller, after=cursor, limit=CASES_ON_A_PAGE)
    return page(request, "cases.html", cases=cases, cursor=cursor)


@router.get("/cases/{case_id}")
def case_result(
    request: Request, case_id: uuid.UUID, caller: SignedIn, services: WithServices, image_id: uuid.UUID | None = None
) -> Response:
    with services.store.database.read() as db:
        case = view_of(service.get_case(db, caller, case_id))
        chosen = service.load_image(db, caller, case_id, image_id)
    mask = service.mask_of(chosen)
    image = next(image for image in case.images if image.id == chosen.id)
    return page(request, "case.html", case=case, image=image, outline=mask.outline() if mask else "")
