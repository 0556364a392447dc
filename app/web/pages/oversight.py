"""The pages that watch over the models."""

from fastapi import APIRouter, Request, Response

from app.diagnoses import Specimen
from app.errors import NotFoundError
from app.evaluation import gate
from app.evaluation.figures import LABELS
from app.monitoring import second_reads
from app.monitoring.service import monitor
from app.registry.listing import list_models
from app.registry.service import latest_comparison
from app.registry.switching import verdict_on
from app.web.context import Admin, Reader, WithServices
from app.web.rendering import page

router = APIRouter()


@router.get("/monitoring")
def monitoring(
    request: Request, _: Admin, services: WithServices, specimen: Specimen = Specimen.DERMOSCOPY
) -> Response:
    with services.database.read() as db:
        found = monitor(db, specimen)
    return page(request, "monitoring.html", found=found, specimen=specimen, registry=list_models(services.registry))


@router.get("/models/{version}")
def comparison(request: Request, version: str, _: Admin, services: WithServices) -> Response:
    with services.database.read() as db:
        found = latest_comparison(db, version)
    if found is None:
        raise NotFoundError("That model has not been compared with another.")
    return page(
        request,
        "comparison.html",
        comparison=found,
        refusals=verdict_on(services.registry, found),
        is_active=services.registry.active_version(found.specimen) == version,
        labels=LABELS,
        gated=gate.LIMITS,
    )


@router.get("/second-reads")
def second_read(request: Request, caller: Reader, services: WithServices) -> Response:
    with services.database.read() as db:
        return page(request, "second_read.html", case=second_reads.next_for(db, caller))
