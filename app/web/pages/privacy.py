"""The admin's pages of the audit trail and of erasures."""

from http import HTTPStatus
from typing import Annotated, Any
from urllib.parse import urlencode

from fastapi import APIRouter, Query, Request, Response

from app.accounts.admin import list_accounts
from app.audit.activity import Action
from app.audit_search import AuditFilters, search
from app.erasure.service import list_erasures
from app.errors import NotFoundError
from app.paging import Paging
from app.web.context import Admin, WithServices
from app.web.rendering import page

router = APIRouter()


@router.get("/audit")
def audit(request: Request, asked: Annotated[AuditFilters, Query()], _: Admin, services: WithServices) -> Response:
    with services.database.read() as db:
        people = {account.name: account.name for account in list_accounts(db)}
    query = urlencode(asked.model_dump(mode="json", exclude_defaults=True, exclude={"cursor"}))
    form: dict[str, Any] = {"asked": asked, "query": query, "people": people, "actions": Action}
    try:
        return page(request, "audit.html", found=search(services.database, asked), error=None, **form)
    except NotFoundError as error:
        return page(request, "audit.html", status=HTTPStatus.NOT_FOUND, found=None, error=error, **form)


@router.get("/erasures")
def erasures(request: Request, paging: Annotated[Paging, Query()], _: Admin, services: WithServices) -> Response:
    with services.database.read() as db:
        return page(request, "erasures.html", found=list_erasures(db, paging))
