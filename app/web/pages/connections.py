"""The admin's page of webhooks and archives, and of what was sent to them."""

from typing import Annotated

from fastapi import APIRouter, Query, Request, Response

from app.deliveries import service
from app.deliveries.schemas import Event, LogFilters
from app.web.context import Admin, WithServices
from app.web.rendering import page

router = APIRouter()


@router.get("/connections")
def connections(request: Request, asked: Annotated[LogFilters, Query()], _: Admin, services: WithServices) -> Response:
    with services.database.read() as db:
        destinations, log = service.list_destinations(db), service.read_log(db, asked)
    return page(request, "connections.html", destinations=destinations, log=log, asked=asked, events=Event)
