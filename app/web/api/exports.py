"""A case as FHIR and DICOM. The libraries load on first use, since they would slow every start."""

import uuid
from collections.abc import Callable
from typing import Literal

from anyio import to_thread
from fastapi import Request, Response
from fastapi.responses import JSONResponse

from app.reports.dossier import open_dossier
from app.web.api.pictures import WhichImage
from app.web.api.routing import api_router, file_of
from app.web.context import Services, SignedIn, WithServices

router = api_router("exports")
FHIR, DICOM, ZIP = "application/fhir+json", "application/dicom", "application/zip"
REPORT = {"resourceType": "DiagnosticReport", "status": "preliminary", "conclusion": "..."}
BUNDLE = {"resourceType": "Bundle", "type": "collection", "entry": [{"resource": REPORT}]}


@router.get("/cases/{case_id}/fhir", **file_of(FHIR, example=BUNDLE))
async def get_fhir(case_id: uuid.UUID, request: Request, caller: SignedIn, services: WithServices) -> Response:
    """An R4 Bundle, with the PDF as the report's presented form. A voided case is `entered-in-error`."""

    def write() -> Response:
        from app.dicom.source import accession_of, source_file
        from app.fhir.bundle import case_bundle
        from app.reports.pdf import report_pdf

        dossier = open_dossier(services.database, caller, case_id)
        original = dossier.picture(services.store)
        bundle = case_bundle(
            dossier,
            pdf=report_pdf(dossier, original),
            case_url=str(request.url_for("get_case", case_id=case_id)),
            accession=dossier.case.accession or accession_of(source_file(dossier.case, dossier.image, original)),
        )
        return JSONResponse(bundle, media_type=FHIR)

    return await to_thread.run_sync(write, limiter=services.drawing_turns)


@router.get("/cases/{case_id}/dicom/{kind}", **file_of(DICOM))
async def get_dicom_object(
    case_id: uuid.UUID,
    kind: Literal["seg", "sr", "overlay", "image"],
    caller: SignedIn,
    services: WithServices,
    image_id: WhichImage = None,
) -> Response:
    """The outline, the findings, a rendered overlay, or the picture that they refer to, in the source's study."""

    def write() -> bytes:
        from app.dicom import edition, export

        return export.file_of(edition.Edition.open(services.store, caller, case_id, image_id), kind)

    return await _download(services, write, f"{case_id}-{kind}.dcm", DICOM)


@router.get("/cases/{case_id}/dicom.zip", **file_of(ZIP))
async def get_dicom_objects(case_id: uuid.UUID, caller: SignedIn, services: WithServices) -> Response:
    """What an archive is sent, for all of the case's pictures."""

    def write() -> bytes:
        from app.dicom import export

        return export.zipped(export.objects_of(services.store, caller, case_id))

    return await _download(services, write, f"{case_id}.zip", ZIP)


async def _download(services: Services, write: Callable[[], bytes], name: str, media_type: str) -> Response:
    content = await to_thread.run_sync(write, limiter=services.drawing_turns)
    return Response(content, headers={"Content-Disposition": f'attachment; filename="{name}"'}, media_type=media_type)
