"""Giving a stored picture to the model that is active now."""

import uuid

from sqlalchemy import exists, select
from sqlalchemy.orm import Session

from app.accounts.roles import Caller
from app.cases import blinding
from app.cases.editing import correcting
from app.cases.intake import Intake
from app.cases.schemas import CaseView, ImageKind, State
from app.cases.service import full_view, get_case, get_case_to_change, get_image
from app.cases.tables import StoredAssessment
from app.diagnoses import Specimen
from app.errors import ConflictError
from app.imaging.limits import MICRONS_PER_MM
from app.inference.assessment import Assessment
from app.registry.tables import FirstAnswer
from app.slides.files import assess_file


def assess_again(intake: Intake, caller: Caller, case_id: uuid.UUID) -> CaseView:
    """Adds an assessment to each scored picture of the case. A slide has a route of its own."""
    with intake.store.database.read() as db:
        case = get_case_to_change(db, caller, case_id)
    specimen = Specimen(case.specimen)
    scored = [image for image in case.images if image.assessments and not image.is_slide]
    if not scored:
        raise ConflictError("The case has no scored picture, other than slides.")
    assessor, results = intake.assessors[specimen], {}
    for image in scored:
        microns = (
            image.mm_per_pixel * MICRONS_PER_MM if image.kind == ImageKind.HISTOLOGY and image.mm_per_pixel else None
        )
        original = intake.store.files.local_path(image.file_name)
        results[image.id], _ = assess_file(original, specimen, assessor, intake.limits, microns)
    with intake.store.database.write() as db:
        case = get_case_to_change(db, caller, case_id)
        if not db.scalar(select(exists().where(FirstAnswer.case_id == case.id))):
            db.add(FirstAnswer(case_id=case.id, triage=case.triage, model_diagnosis=case.model_diagnosis))
        urgency = case.urgency
        with correcting(db, caller, case, kind="reassessed", reason="The case was sent to the active model again."):
            for image_id, result in results.items():
                get_image(case, caller, image_id).assessments.append(StoredAssessment.of(result))
        if case.urgency < urgency:
            # Whoever signed it saw a more reassuring answer.
            case.state = State.UNREAD
        blinding.note_sight(case, caller)
        return full_view(db, caller, case)


def assessments_of(db: Session, caller: Caller, case_id: uuid.UUID, image_id: uuid.UUID | None) -> list[Assessment]:
    case = get_case(db, caller, case_id)
    stored = get_image(case, caller, image_id).assessments
    answers = [Assessment.model_validate({**each.answer, "id": str(each.id)}) for each in stored]
    return [answer.blinded() for answer in answers] if blinding.is_hidden(case, caller) else answers
