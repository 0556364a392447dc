"""The readers' pages. They only show: every change goes to the REST API."""

import uuid
from http import HTTPStatus
from typing import Annotated
from urllib.parse import urlencode

from fastapi import APIRouter, Query, Request, Response
from fastapi.responses import RedirectResponse

from app import followup
from app.accounts.admin import reader_names
from app.accounts.roles import Role
from app.erasure.mentions import look_alikes
from app.patients.service import get_lesion, get_patient
from app.reports.dossier import open_dossier
from app.reviews import biopsies
from app.reviews.schemas import Action, Basis
from app.web.context import Reader, WithServices
from app.web.rendering import page
from app.worklist import service as worklist
from app.worklist.schemas import Filters

router = APIRouter()


class InWorklist(Filters):
    """A case page carries the worklist's filters along, so that the next case comes from the same list."""

    image_id: uuid.UUID | None = None

    @property
    def query(self) -> str:
        return urlencode(self.model_dump(mode="json", exclude_defaults=True, exclude={"page", "image_id"}))


InQuery = Annotated[InWorklist, Query()]


@router.get("/")
def intake(request: Request, _: Reader, services: WithServices) -> Response:
    return page(request, "intake.html", limits=services.intake.limits)


@router.get("/cases")
def case_list(request: Request, filters: InQuery, caller: Reader, services: WithServices) -> Response:
    with services.database.read() as db:
        found, readers = worklist.worklist(db, caller, filters), reader_names(db)
    return page(request, "worklist.html", worklist=found, filters=filters, readers=readers)


@router.get("/cases/{case_id}")
def case(request: Request, case_id: uuid.UUID, filters: InQuery, caller: Reader, services: WithServices) -> Response:
    dossier = open_dossier(services.database, caller, case_id, filters.image_id)
    return page(request, "case.html", dossier=dossier, filters=filters, bases=Basis, actions=Action)


@router.get("/cases/{case_id}/next")
def next_case(case_id: uuid.UUID, filters: InQuery, caller: Reader, services: WithServices) -> Response:
    with services.database.read() as db:
        following = worklist.next_to_read(db, caller, filters, after=case_id)
    return RedirectResponse(f"/cases{f'/{following}' if following else ''}?{filters.query}", HTTPStatus.SEE_OTHER)


@router.get("/follow-up")
def follow_up(request: Request, caller: Reader, services: WithServices) -> Response:
    with services.database.read() as db:
        open_biopsies = [biopsies.biopsy_view(biopsy, caller) for biopsy in biopsies.list_open(db, caller)]
        return page(request, "follow_up.html", biopsies=open_biopsies, lesions=followup.lesions_due(db))


@router.get("/patients/{patient_id}")
def patient(request: Request, patient_id: uuid.UUID, caller: Reader, services: WithServices) -> Response:
    with services.database.read() as db:
        found = get_patient(db, patient_id)
        alike = look_alikes(db, found) if caller.role is Role.ADMIN else []
        return page(request, "patient.html", patient=followup.record_of(db, caller, found), look_alikes=alike)


@router.get("/lesions/{lesion_id}")
def lesion(request: Request, lesion_id: uuid.UUID, caller: Reader, services: WithServices) -> Response:
    with services.database.read() as db:
        return page(request, "lesion.html", lesion=followup.timeline_of(db, caller, get_lesion(db, lesion_id)))
