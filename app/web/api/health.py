from typing import Literal

from fastapi import APIRouter, Request, Response
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest
from pydantic import BaseModel, Field

from app.errors import NotSignedInError, UnavailableError
from app.operations.checks import check_files, device_of
from app.web.context import WithServices
from app.web.problems import documented

router = APIRouter(tags=["health"])


class Readiness(BaseModel):
    status: Literal["ok"] = "ok"
    device: str = Field(description="`cpu` or `cuda`: where ONNX Runtime says that the networks run.")


@router.get("/healthz")
async def alive() -> dict[str, str]:
    """The process is running."""
    return {"status": "ok"}


@router.get("/readyz", responses=documented(UnavailableError))
def ready(services: WithServices) -> Readiness:
    """The database and the file store answer, and the active models are loaded."""
    services.database.check()
    check_files(services.store)
    return Readiness(device=device_of(services.intake.assessors.values()))


@router.get("/metrics", response_class=Response, responses=documented(NotSignedInError))
def metrics(request: Request) -> Response:
    """For Prometheus. Any key will do, so give it an integration's, which sees nobody else's cases."""
    return Response(generate_latest(request.app.state.metrics.registry), media_type=CONTENT_TYPE_PLAIN_0_0_4)
