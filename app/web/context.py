"""What a handler can ask for as a typed parameter."""

from dataclasses import dataclass
from datetime import timedelta
from typing import TYPE_CHECKING, Annotated

from anyio import CapacityLimiter
from fastapi import Depends, Request

from app.accounts.roles import Caller, Role
from app.cases.intake import Intake
from app.db import Database
from app.errors import ForbiddenError
from app.store import Store

if TYPE_CHECKING:
    from app.accounts.provider import Provider


@dataclass(frozen=True, slots=True)
class Services:
    store: Store
    intake: Intake
    session_idle_limit: timedelta
    # Heavy work waits for a turn on the event loop, where it holds none of the shared threads.
    intake_turns: CapacityLimiter
    slide_turns: CapacityLimiter
    drawing_turns: CapacityLimiter
    provider: "Provider | None"

    @property
    def database(self) -> Database:
        return self.store.database


async def _services(request: Request) -> Services:
    services: Services = request.app.state.services
    return services


async def _caller(request: Request) -> Caller:
    caller: Caller = request.state.caller
    return caller


WithServices = Annotated[Services, Depends(_services)]
SignedIn = Annotated[Caller, Depends(_caller)]


async def _reader(caller: SignedIn) -> Caller:
    if not caller.is_reader:
        raise ForbiddenError("This needs a clinician's account.")
    return caller


async def _admin(caller: SignedIn) -> Caller:
    if caller.role is not Role.ADMIN:
        raise ForbiddenError("This needs an admin's account.")
    return caller


Reader = Annotated[Caller, Depends(_reader)]
Admin = Annotated[Caller, Depends(_admin)]
