"""What only a slide has: zooming, layers, tile scores, and being assessed again."""

import uuid
from http import HTTPStatus
from typing import Annotated

from fastapi import Path, Response

from app.cases import scanning, service, slide_views
from app.cases.schemas import CaseView, SlideScale
from app.cases.tables import Case, CaseImage
from app.diagnoses import VOCABULARY, Specimen
from app.slides.heat_map import heat_map_overlay, mask_overlay
from app.web.api.pictures import Chosen, WhichImage
from app.web.api.routing import api_router, file_of
from app.web.context import SignedIn, WithServices

router = api_router("slides")
Index = Annotated[int, Path(ge=0, le=1_000_000)]


@router.get("/cases/{case_id}/slide/tiles/{level}/{column}/{row}", **file_of("image/jpeg"))
async def get_zoom_tile(chosen: Chosen, level: Index, column: Index, row: Index) -> Response:
    """Deep Zoom's levels, in tiles of 512 pixels without overlap."""

    def draw() -> bytes:
        image = chosen.read(lambda _, image: image if image.is_slide else None)
        return slide_views.zoom_tile_jpeg(chosen.services.store, image, level, column, row)

    return await chosen.drawn(draw, "image/jpeg")


@router.get("/cases/{case_id}/slide/heat-map", **file_of("image/png"))
async def get_heat_map(chosen: Chosen) -> Response:
    """Each tile's malignancy, from blue through yellow to red; grey was not scored. Stretch it over the slide."""

    def draw() -> bytes:
        return heat_map_overlay(chosen.read(lambda case, image: service.heat_map_of(case, image, chosen.caller)))

    return await chosen.drawn(draw, "image/png")


@router.get("/cases/{case_id}/slide/mask-overlay", **file_of("image/png"))
async def get_mask_overlay(chosen: Chosen) -> Response:
    """The stitched mask, see-through. Stretch it over the slide."""
    return await chosen.drawn(lambda: mask_overlay(chosen.read(lambda _, image: service.mask_of(image))), "image/png")


@router.get("/cases/{case_id}/slide/scores.csv", **file_of("text/csv"))
async def get_scores(chosen: Chosen) -> Response:
    """A row for each tile of tissue, in the slide's pixels. A tile that the model declined has no scores."""

    def scored(case: Case, image: CaseImage) -> tuple[uuid.UUID, list[str]] | None:
        is_shown = service.heat_map_of(case, image, chosen.caller)
        return (image.id, list(VOCABULARY[Specimen(case.specimen)])) if is_shown else None

    return await chosen.drawn(lambda: slide_views.scores_csv(chosen.services.store, *chosen.read(scored)), "text/csv")


@router.post("/cases/{case_id}/slide/assessments", status_code=HTTPStatus.ACCEPTED)
def assess_again(
    case_id: uuid.UUID, scale: SlideScale, caller: SignedIn, services: WithServices, image_id: WhichImage = None
) -> CaseView:
    """Queues the slide again: with the scale that it lacked, after a failure, or once a model is installed."""
    with services.database.write() as db:
        return service.full_view(
            db, caller, scanning.start_again(db, caller, case_id, image_id, scale.microns_per_pixel)
        )
