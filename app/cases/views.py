"""A stored case as every interface shows it to one caller."""

from app.accounts.roles import Caller
from app.cases.blinding import is_hidden
from app.cases.schemas import CaseView, ImageView
from app.cases.summary import UNSCORED, age_from, assessment_of, most_worrying
from app.cases.tables import Case, CaseImage


def shown_image(case: Case, caller: Caller) -> CaseImage:
    if is_hidden(case, caller):
        # Even which picture worries the model is part of its answer.
        return max(case.images, key=lambda image: bool(image.assessments))
    return most_worrying(case)


def view_of(case: Case, caller: Caller) -> CaseView:
    images = {image.id: _image_view(case, image, caller) for image in case.images}
    shown, patient = images[shown_image(case, caller).id], case.patient
    name, birth_date = case.patient_name, case.birth_date
    # Unless it was granted more, an integration learns nothing of a patient beyond what came with its own case.
    if patient and caller.sees_all_cases:
        name, birth_date = patient.name or name, patient.birth_date or birth_date
    derived = {
        "created_by": case.owner.name,
        "assignee": case.assignee and case.assignee.name,
        "patient_ref": patient and patient.reference,
        "patient_issuer": patient and patient.issuer,
        "patient_name": name,
        "birth_date": birth_date,
        "lesion_ref": case.lesion and case.lesion.reference,
        "age": age_from(birth_date, case.visit_date) if case.age is None else case.age,
        "assessment": shown.assessment or UNSCORED,
        "image_id": shown.id,
        "images": list(images.values()),
        "notices": None,
    }
    stored = {field: getattr(case, field) for field in CaseView.model_fields if field not in derived}
    return CaseView.model_validate(stored | derived)


def _image_view(case: Case, image: CaseImage, caller: Caller) -> ImageView:
    assessment = assessment_of(case, image)
    if assessment and is_hidden(case, caller):
        assessment = assessment.blinded()
    stored = {field: getattr(image, field) for field in ImageView.model_fields if field != "assessment"}
    return ImageView.model_validate(stored | {"assessment": assessment})
