"""The pages that describe the service: its models and its API."""

from fastapi import APIRouter, Request, Response

from app.evaluation.figures import LABELS
from app.evaluation.report import report_kept_with
from app.inference.assessor import Assessor
from app.web.context import WithServices
from app.web.rendering import page

router = APIRouter()


@router.get("/models")
def model_cards(request: Request, services: WithServices) -> Response:
    bundles = [assessor.bundle for assessor in services.intake.assessors.values() if isinstance(assessor, Assessor)]
    return page(request, "models.html", cards=[(each, report_kept_with(each)) for each in bundles], labels=LABELS)


@router.get("/docs")
def api_docs(request: Request) -> Response:
    return page(request, "api_docs.html")
