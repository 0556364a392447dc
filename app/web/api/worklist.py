from http import HTTPStatus
from typing import Annotated

from fastapi import Query, Response
from fastapi.responses import StreamingResponse

from app.web.api.routing import api_router, file_of
from app.web.context import Reader, WithServices
from app.worklist import service
from app.worklist.schemas import Assignment, Filters, Worklist

router = api_router("worklist")
InQuery = Annotated[Filters, Query()]


@router.get("/worklist")
def get_worklist(filters: InQuery, caller: Reader, services: WithServices) -> Worklist:
    """Unread and disputed cases by risk and then by waiting time; any others newest first."""
    with services.database.read() as db:
        return service.worklist(db, caller, filters)


@router.get("/worklist.csv", **file_of("text/csv"))
def export_worklist(filters: InQuery, caller: Reader, services: WithServices) -> Response:
    headers = {"Content-Disposition": 'attachment; filename="worklist.csv"'}
    return StreamingResponse(service.as_csv(services.database, caller, filters), headers=headers, media_type="text/csv")


@router.post("/worklist/assignments", status_code=HTTPStatus.NO_CONTENT)
def assign(assignment: Assignment, caller: Reader, services: WithServices) -> None:
    """Without an assignee, the cases go back to nobody."""
    with services.database.write() as db:
        service.assign(db, caller, assignment)
