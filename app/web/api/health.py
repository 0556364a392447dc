from fastapi import APIRouter
from sqlalchemy import select

from app.accounts.tables import Account
from app.errors import UnavailableError
from app.web.context import WithServices
from app.web.problems import documented

router = APIRouter(tags=["health"])


@router.get("/healthz")
async def alive() -> dict[str, str]:
    """The process is running."""
    return {"status": "ok"}


@router.get("/readyz", responses=documented(UnavailableError))
def ready(services: WithServices) -> dict[str, str]:
    """The models are loaded and the database answers."""
    with services.database.read() as db:
        db.execute(select(Account.id).limit(1))
    return {"status": "ok"}
