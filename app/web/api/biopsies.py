import uuid
from http import HTTPStatus

from fastapi import UploadFile
from pydantic import Field

from app import corrections
from app.cases import events
from app.cases.service import get_case, get_case_to_change
from app.reviews import biopsies, final, result_table, signing
from app.reviews.schemas import BiopsyDetails, BiopsyView, Imported, LaboratoryResult, Opinion
from app.typed_text import Typed
from app.web.api.routing import api_router
from app.web.context import Reader, SignedIn, WithServices

router = api_router("biopsies")


class Acknowledgement(Typed):
    result_id: uuid.UUID | None = Field(None, description="The id of the result that was seen, if there is one.")


@router.post("/cases/{case_id}/biopsies", status_code=HTTPStatus.CREATED)
def open_biopsy(case_id: uuid.UUID, details: BiopsyDetails, caller: Reader, services: WithServices) -> BiopsyView:
    """Opens an awaited result. A review whose action is `biopsy` or `excise` does so too."""
    with services.database.write() as db:
        case = get_case_to_change(db, caller, case_id)
        biopsy = biopsies.ensure_awaited(db, case, details)
        before = case.state
        final.settle(db, case, was_read=False)
        if case.state != before:
            events.announce_correction(db, case)
        return biopsies.biopsy_view(biopsy, caller)


@router.get("/cases/{case_id}/biopsies")
def list_biopsies(case_id: uuid.UUID, caller: SignedIn, services: WithServices) -> list[BiopsyView]:
    with services.database.read() as db:
        return [biopsies.biopsy_view(each, caller) for each in biopsies.biopsies_of(db, get_case(db, caller, case_id))]


@router.get("/biopsies")
def list_open_biopsies(caller: SignedIn, services: WithServices) -> list[BiopsyView]:
    """Those that are flagged, then those that are only awaited."""
    with services.database.read() as db:
        return [biopsies.biopsy_view(each, caller) for each in biopsies.list_open(db, caller)]


@router.patch("/biopsies/{biopsy_id}")
def change_biopsy(biopsy_id: uuid.UUID, details: BiopsyDetails, caller: Reader, services: WithServices) -> BiopsyView:
    with services.database.write() as db:
        biopsies.change(db, biopsy := biopsies.get_biopsy(db, caller, biopsy_id), details)
        return biopsies.biopsy_view(biopsy, caller)


@router.post("/biopsies/{biopsy_id}/result")
def record_result(biopsy_id: uuid.UUID, result: Opinion, caller: SignedIn, services: WithServices) -> BiopsyView:
    """Sending the same result again changes nothing. Another one needs a `reason`."""
    with services.database.write() as db:
        signing.record_result(db, caller, biopsy := biopsies.get_biopsy(db, caller, biopsy_id), result)
        return biopsies.biopsy_view(biopsy, caller)


@router.post("/biopsies/results")
def record_result_by_number(result: LaboratoryResult, caller: SignedIn, services: WithServices) -> BiopsyView:
    """The same, for a laboratory that knows only the specimen number."""
    with services.database.write() as db:
        biopsy = biopsies.find_specimen(db, caller, result.specimen_number, result.patient_ref)
        signing.record_result(db, caller, biopsy, result)
        return biopsies.biopsy_view(biopsy, caller)


@router.post("/biopsies/results.csv")
def record_result_table(file: UploadFile, caller: SignedIn, services: WithServices) -> Imported:
    """A row for each result, with those fields as its columns. If any row is faulty, none is recorded."""
    rows = result_table.read_results(file.file.read(result_table.MOST_BYTES + 1))
    with services.database.write() as db:
        return result_table.record_results(db, caller, rows)


@router.post("/biopsies/{biopsy_id}/acknowledgement")
def acknowledge(biopsy_id: uuid.UUID, seen: Acknowledgement, caller: Reader, services: WithServices) -> BiopsyView:
    """Clears the flag."""
    with services.database.write() as db:
        biopsies.acknowledge(db, biopsy := biopsies.get_biopsy(db, caller, biopsy_id), caller, result_id=seen.result_id)
        return biopsies.biopsy_view(biopsy, caller)


@router.post("/biopsies/{biopsy_id}/cancellation", status_code=HTTPStatus.NO_CONTENT)
def cancel(biopsy_id: uuid.UUID, why: corrections.Reasoned, caller: Reader, services: WithServices) -> None:
    """For a biopsy that was not taken after all."""
    with services.database.write() as db:
        corrections.cancel_biopsy(db, caller, biopsy_id, why.reason)
