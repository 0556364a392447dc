import uuid

from app import corrections, followup
from app.patients.schemas import LesionView, PatientView
from app.patients.service import get_lesion, get_patient
from app.web.api.routing import api_router
from app.web.context import Reader, WithServices

router = api_router("patients")


@router.get("/patients/{patient_id}")
def get_record(patient_id: uuid.UUID, caller: Reader, services: WithServices) -> followup.PatientRecord:
    with services.database.read() as db:
        return followup.record_of(db, caller, get_patient(db, patient_id))


@router.patch("/patients/{patient_id}")
def correct_patient(
    patient_id: uuid.UUID, changes: corrections.PatientChanges, caller: Reader, services: WithServices
) -> PatientView:
    with services.database.write() as db:
        corrections.correct_patient(db, caller, patient := get_patient(db, patient_id), changes)
        return PatientView.model_validate(patient)


@router.post("/patients/{patient_id}/merge")
def merge(patient_id: uuid.UUID, into: corrections.Merge, caller: Reader, services: WithServices) -> PatientView:
    """Gives this patient's cases and lesions to another record of the same person, and returns that one."""
    with services.database.write() as db:
        return PatientView.model_validate(corrections.merge_patient(db, caller, get_patient(db, patient_id), into))


@router.get("/lesions")
def list_lesions_due(_: Reader, services: WithServices) -> list[LesionView]:
    """Those whose next look is overdue or within 30 days, earliest first."""
    with services.database.read() as db:
        return followup.lesions_due(db)


@router.get("/lesions/{lesion_id}")
def get_timeline(lesion_id: uuid.UUID, caller: Reader, services: WithServices) -> followup.Timeline:
    with services.database.read() as db:
        return followup.timeline_of(db, caller, get_lesion(db, lesion_id))


@router.patch("/lesions/{lesion_id}")
def set_next_look(lesion_id: uuid.UUID, when: followup.NextLook, _: Reader, services: WithServices) -> LesionView:
    with services.database.write() as db:
        lesion = get_lesion(db, lesion_id)
        lesion.next_look = when.next_look
        return LesionView.model_validate(lesion)
