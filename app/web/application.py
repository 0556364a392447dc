"""Puts the service together."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, nullcontext
from datetime import timedelta
from importlib.metadata import version

from anyio import CapacityLimiter
from fastapi import Depends, FastAPI
from fastapi.staticfiles import StaticFiles

from app.accounts.single_sign_on import provider_in
from app.cases.intake import Intake
from app.erasure.sweeping import sweeping
from app.inference.assessor import Assessors
from app.parallel import CORES
from app.registry.service import Registry
from app.registry.serving import ActiveAssessors
from app.resources import resource_folder
from app.settings import Settings
from app.store import Store
from app.web import api, pages, problems
from app.web.admission import Admission
from app.web.auditing import Auditing, name_activity
from app.web.context import Services
from app.web.forms import check_form
from app.web.gate import Gate
from app.web.metrics import Metrics
from app.web.openapi import describe
from app.web.request_log import RequestLog
from app.worker import worker_for

# Memory grows with these. Past one for each core, a spare picture keeps the networks busy while another is stored.
PICTURES_AT_ONCE = 2
ASSESSED_AT_ONCE = min(CORES + 1, 8)
DESCRIPTION = """
Send a key from `lesionlens keys create NAME` as `Authorization: Bearer KEY`. Errors are RFC 9457 problem details.

LesionLens supports a clinician's judgement. It is not a certified medical device.
"""


def create_app(settings: Settings, installed: Assessors) -> FastAPI:
    store = Store.open(settings)
    registry = Registry(store, settings.models_dir)
    assessors = ActiveAssessors(registry, installed, device=settings.device)
    services = Services(
        store=store,
        registry=registry,
        intake=Intake(store, assessors, settings.limits),
        session_idle_limit=timedelta(minutes=settings.session_idle_minutes),
        intake_turns=CapacityLimiter(ASSESSED_AT_ONCE),
        slide_turns=CapacityLimiter(PICTURES_AT_ONCE),
        drawing_turns=CapacityLimiter(PICTURES_AT_ONCE),
        provider=provider_in(settings),
    )

    @asynccontextmanager
    async def working(_: FastAPI) -> AsyncIterator[None]:
        with sweeping(store), worker_for(settings, store, assessors).running() if settings.run_jobs else nullcontext():
            yield

    app = FastAPI(
        lifespan=working,
        title="LesionLens",
        version=version("lesionlens"),
        description=DESCRIPTION,
        docs_url=None,
        redoc_url=None,
        telemetry={"tracing": False, "metrics": False, "logs": False},
        dependencies=[Depends(name_activity), Depends(check_form)],
        exception_handlers=problems.HANDLERS,
    )
    app.state.services = services
    app.add_middleware(Auditing, database=store.database)
    app.add_middleware(Gate, services=services)
    app.state.metrics = Metrics(store)
    app.add_middleware(Admission, settings=settings, metrics=app.state.metrics)
    app.add_middleware(RequestLog, metrics=app.state.metrics)
    for router in api.ROUTERS:
        app.include_router(router)
    for router in pages.ROUTERS:
        app.include_router(router, include_in_schema=False)
    app.mount("/static", StaticFiles(directory=resource_folder("static")))
    describe(app)
    return app
