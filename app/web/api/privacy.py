"""The audit trail, and erasing."""

import uuid
from http import HTTPStatus
from typing import Annotated

from fastapi import Depends, Query

from app.audit_search import AuditFilters, AuditView, search
from app.erasure import service
from app.erasure.schemas import Confirmation, ErasureView
from app.paging import Page, Paging
from app.web.api.routing import api_router, only_filled
from app.web.context import Admin, WithServices

router = api_router("privacy")


@router.get("/audit", dependencies=[Depends(only_filled)])
def search_audit(filters: Annotated[AuditFilters, Query()], _: Admin, services: WithServices) -> Page[AuditView]:
    """Who viewed, changed, exported or erased what, newest first."""
    return search(services.database, filters)


@router.post("/patients/{patient_id}/erasure", status_code=HTTPStatus.CREATED)
def erase_patient(patient_id: uuid.UUID, asked: Confirmation, _: Admin, services: WithServices) -> ErasureView:
    """Removes the patient and all their cases, for good, and lists the models that learnt from them."""
    return service.erase_patient(services.store, patient_id, confirm=asked.confirm)


@router.post("/cases/{case_id}/erasure", status_code=HTTPStatus.CREATED)
def erase_case(case_id: uuid.UUID, asked: Confirmation, _: Admin, services: WithServices) -> ErasureView:
    """Removes a case that has no patient, for good."""
    return service.erase_case(services.store, case_id, confirm=asked.confirm)


@router.get("/erasures")
def list_erasures(paging: Annotated[Paging, Query()], _: Admin, services: WithServices) -> Page[ErasureView]:
    """Newest first."""
    with services.database.read() as db:
        return service.list_erasures(db, paging)
