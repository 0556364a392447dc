"""What retraining and monitoring need from readers."""

import uuid
from http import HTTPStatus

from anyio import to_thread

from app.cases.schemas import CaseView
from app.cases.service import note_opening
from app.inference.assessment import Assessment
from app.monitoring import second_reads
from app.patients.schemas import PatientView, TrainingChoice
from app.patients.service import get_patient
from app.registry import reassessing
from app.reviews.schemas import Opinion, ReviewView
from app.web.api.pictures import WhichImage
from app.web.api.routing import api_router
from app.web.context import Reader, SignedIn, WithServices

router = api_router("oversight")


@router.put("/patients/{patient_id}/training")
def choose_training(patient_id: uuid.UUID, choice: TrainingChoice, _: Reader, services: WithServices) -> PatientView:
    with services.database.write() as db:
        patient = get_patient(db, patient_id)
        patient.training_opt_out = choice.opt_out
        return PatientView.model_validate(patient)


@router.post("/cases/{case_id}/assessments", status_code=HTTPStatus.CREATED)
async def assess_again(case_id: uuid.UUID, caller: Reader, services: WithServices) -> CaseView:
    """Adds the active model's assessment, and replaces none. A more urgent triage makes a signed case unread."""
    return await to_thread.run_sync(
        reassessing.assess_again, services.intake, caller, case_id, limiter=services.intake_turns
    )


@router.get("/cases/{case_id}/assessments")
def list_assessments(
    case_id: uuid.UUID, caller: SignedIn, services: WithServices, image_id: WhichImage = None
) -> list[Assessment]:
    """Every answer that a model has given for one picture, oldest first."""
    note_opening(services.database, caller, case_id)
    with services.database.read() as db:
        return reassessing.assessments_of(db, caller, case_id, image_id)


@router.post("/cases/{case_id}/second-read", status_code=HTTPStatus.CREATED)
def sign_second_read(case_id: uuid.UUID, opinion: Opinion, caller: Reader, services: WithServices) -> ReviewView:
    """Signs, as blind, a case that the Second reads page has offered."""
    with services.database.write() as db:
        return second_reads.sign_blind(db, caller, case_id, opinion)
