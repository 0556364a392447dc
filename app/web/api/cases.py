import uuid
from http import HTTPStatus
from typing import Annotated, Any

from anyio import to_thread
from fastapi import APIRouter, Depends, File, Query, Response, UploadFile
from fastapi.security import HTTPBearer
from pydantic import BaseModel, ConfigDict

from app import errors
from app.cases import service
from app.cases.schemas import CaseDetails, CasePage, CaseView
from app.cases.tables import CaseImage
from app.cases.views import view_of
from app.imaging.renditions import as_jpeg
from app.web.context import SignedIn, WithServices
from app.web.problems import documented

router = APIRouter(
    prefix="/api/v1/cases",
    tags=["cases"],
    # Only for the OpenAPI document: the gate has checked the key by now.
    dependencies=[Depends(HTTPBearer(auto_error=False))],
    responses=documented(errors.NotSignedInError, errors.InvalidInputError, errors.UnavailableError),
)
REFUSED = documented(errors.TooLargeError, errors.NotAnImageError)
NOT_FOUND = documented(errors.NotFoundError)
WhichImage = Annotated[uuid.UUID | None, Query(description="By default, the picture whose assessment the case shows.")]


class NewImage(BaseModel):
    model_config = ConfigDict(extra="forbid")

    image: UploadFile


class NewCase(CaseDetails, NewImage):
    pass


def _file_of(media_type: str) -> dict[str, Any]:
    return {"response_class": Response, "responses": {HTTPStatus.OK.value: {"content": {media_type: {}}}, **NOT_FOUND}}


@router.post("", status_code=HTTPStatus.CREATED, responses=REFUSED, response_model_exclude_none=True)
async def create_case(
    form: Annotated[NewCase, File()], caller: SignedIn, services: WithServices, response: Response
) -> CaseView:
    """Assesses a picture and stores it as a new case. The reply is sent once both are on disk."""
    case = await to_thread.run_sync(
        lambda: services.intake.create_case(caller=caller, content=form.image.file.read(), details=form),
        limiter=services.intake_turns,
    )
    response.headers["Location"] = f"{router.prefix}/{case.id}"
    return case


@router.post(
    "/{case_id}/images", status_code=HTTPStatus.CREATED, responses=REFUSED | NOT_FOUND, response_model_exclude_none=True
)
async def add_image(
    case_id: uuid.UUID, form: Annotated[NewImage, File()], caller: SignedIn, services: WithServices
) -> CaseView:
    """Adds another picture of the same lesion at the same visit."""
    return await to_thread.run_sync(
        lambda: services.intake.add_image(caller=caller, case_id=case_id, content=form.image.file.read()),
        limiter=services.intake_turns,
    )


@router.get("", response_model_exclude_none=True)
def list_cases(
    caller: SignedIn,
    services: WithServices,
    cursor: Annotated[uuid.UUID | None, Query(description="`next` from the page before.")] = None,
    limit: Annotated[int, Query(ge=1, le=200)] = 50,
) -> CasePage:
    """Newest first. An integration key sees only the cases that its account sent."""
    with services.store.database.read() as db:
        return service.list_cases(db, caller, after=cursor, limit=limit)


@router.get("/{case_id}", responses=NOT_FOUND, response_model_exclude_none=True)
def get_case(case_id: uuid.UUID, caller: SignedIn, services: WithServices) -> CaseView:
    with services.store.database.read() as db:
        return view_of(service.get_case(db, caller, case_id))


def _image_with_blobs(
    case_id: uuid.UUID, caller: SignedIn, services: WithServices, image_id: WhichImage = None
) -> CaseImage:
    with services.store.database.read() as db:
        return service.load_image(db, caller, case_id, image_id)


ChosenImage = Annotated[CaseImage, Depends(_image_with_blobs)]


@router.get("/{case_id}/image", **_file_of("image/jpeg"))
async def get_image(
    image: ChosenImage,
    services: WithServices,
    size: Annotated[int | None, Query(ge=16, le=16_000, description="The longest side, at most.")] = None,
) -> Response:
    """Upright, in sRGB and without metadata."""
    content = await to_thread.run_sync(
        lambda: as_jpeg(services.store.files.read(image.file_name), longest_side=size), limiter=services.drawing_turns
    )
    return Response(content, media_type="image/jpeg")


@router.get("/{case_id}/thumbnail", **_file_of("image/jpeg"))
async def get_thumbnail(image: ChosenImage) -> Response:
    return Response(image.thumbnail, media_type="image/jpeg")


@router.get("/{case_id}/original", **_file_of("image/*"))
def get_original(image: ChosenImage, services: WithServices) -> Response:
    """The bytes that were sent, with whatever metadata they hold."""
    disposition = f'attachment; filename="{image.id}.{image.media_type.rpartition("/")[2]}"'
    content = services.store.files.read(image.file_name)
    return Response(content, headers={"Content-Disposition": disposition}, media_type=image.media_type)


@router.get("/{case_id}/mask", **_file_of("image/png"))
async def get_mask(image: ChosenImage, services: WithServices) -> Response:
    """One channel of 0 and 255, the size of the upright picture."""
    mask = service.mask_of(image)
    if mask is None:
        raise errors.NotFoundError("This picture has no mask.")
    content = await to_thread.run_sync(mask.png_at_size, (image.width, image.height), limiter=services.drawing_turns)
    return Response(content, media_type="image/png")
