"""A case's pictures, what is drawn over them, and its PDF."""

import uuid
from collections.abc import Callable
from typing import Annotated, TypeVar

from anyio import to_thread
from fastapi import Depends, Query, Response
from fastapi.responses import StreamingResponse

from app.accounts.roles import Caller
from app.cases import service
from app.cases.slide_views import overview_jpeg
from app.cases.tables import Case, CaseImage
from app.errors import NotFoundError
from app.imaging.evidence import evidence_overlay
from app.imaging.masks import SoftMask
from app.imaging.measures import Measures
from app.imaging.renditions import as_jpeg
from app.reports.dossier import open_dossier
from app.web.api.routing import api_router, file_of
from app.web.context import Services, SignedIn, WithServices

router = api_router("pictures")
WhichImage = Annotated[uuid.UUID | None, Query(description="By default, the picture whose assessment the case shows.")]
Part = TypeVar("Part")


class _Chosen:
    """One picture of a case that the caller may see."""

    def __init__(
        self, case_id: uuid.UUID, caller: SignedIn, services: WithServices, image_id: WhichImage = None
    ) -> None:
        self.case_id, self.image_id = case_id, image_id
        self.caller: Caller = caller
        self.services: Services = services

    def read(self, part: Callable[[Case, CaseImage], Part | None]) -> Part:
        with self.services.database.read() as db:
            case = service.get_case(db, self.caller, self.case_id)
            found = part(case, service.get_image(case, self.caller, self.image_id))
        if found is None:
            raise NotFoundError("This picture has none.")
        return found

    def jpeg(self, longest_side: int | None) -> bytes:
        image, store = self.read(lambda _, image: image), self.services.store
        if image.is_slide:
            return overview_jpeg(store, image, longest_side)
        return as_jpeg(store.files.read(image.file_name), longest_side=longest_side)

    async def drawn(self, draw: Callable[[], bytes], media_type: str) -> Response:
        return Response(await to_thread.run_sync(draw, limiter=self.services.drawing_turns), media_type=media_type)


Chosen = Annotated[_Chosen, Depends()]


@router.get("/cases/{case_id}/image", **file_of("image/jpeg"))
async def get_image(
    chosen: Chosen,
    size: Annotated[int | None, Query(ge=16, le=16_000, description="The longest side, at most.")] = None,
) -> Response:
    """Upright, in sRGB and without metadata. Of a slide, an overview of at most 2,048 pixels."""
    return await chosen.drawn(lambda: chosen.jpeg(size), "image/jpeg")


@router.get("/cases/{case_id}/thumbnail", **file_of("image/jpeg"))
def get_thumbnail(chosen: Chosen) -> Response:
    return Response(chosen.read(lambda _, image: image.thumbnail), media_type="image/jpeg")


@router.get("/cases/{case_id}/original", **file_of("image/*", "application/dicom"))
def get_original(chosen: Chosen) -> Response:
    """The bytes that were sent, with whatever metadata they hold."""
    image = chosen.read(lambda _, image: image)
    disposition = f'attachment; filename="{image.id}.{image.media_type.rpartition("/")[2]}"'
    length, pieces = chosen.services.store.files.stream(image.file_name)
    headers = {"Content-Disposition": disposition, "Content-Length": str(length)}
    return StreamingResponse(pieces, headers=headers, media_type=image.media_type)


@router.get("/cases/{case_id}/mask", **file_of("image/png"))
async def get_mask(chosen: Chosen) -> Response:
    """The model's own: one channel of 0 and 255, the size of the upright picture."""

    def mask_and_size(_: Case, image: CaseImage) -> tuple[SoftMask, tuple[int, int]] | None:
        mask = service.mask_of(image)
        return (mask, (image.width, image.height)) if mask else None

    def draw() -> bytes:
        mask, size = chosen.read(mask_and_size)
        return mask.png_at_size(size)

    return await chosen.drawn(draw, "image/png")


@router.get("/cases/{case_id}/evidence", **file_of("image/png"))
def get_evidence(chosen: Chosen) -> Response:
    """Where the texture stream found support for the likeliest diagnosis. Stretch it over the picture."""
    stored = chosen.read(lambda case, image: service.evidence_of(case, image, chosen.caller))
    return Response(evidence_overlay(stored), media_type="image/png")


@router.get("/cases/{case_id}/measures")
def get_measures(chosen: Chosen) -> Measures:
    """From a reader's corrected mask if there is one, and otherwise from the model's."""
    measures = open_dossier(chosen.services.database, chosen.caller, chosen.case_id, chosen.image_id).measures
    if measures is None:
        raise NotFoundError("This picture has no outline to measure.")
    return measures


@router.get("/cases/{case_id}/report.pdf", **file_of("application/pdf"))
async def get_report(chosen: Chosen) -> Response:
    """One page, marked preliminary until the case is signed."""

    def draw() -> bytes:
        # Loading fpdf2 would add half a second to every start.
        from app.reports.pdf import report_pdf

        dossier = open_dossier(chosen.services.database, chosen.caller, chosen.case_id, chosen.image_id)
        return report_pdf(dossier, dossier.picture(chosen.services.store))

    return await chosen.drawn(draw, "application/pdf")
