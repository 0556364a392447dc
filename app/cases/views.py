"""A stored case as every interface shows it."""

from app.cases.schemas import CaseView, ImageView, Sex
from app.cases.tables import Case, CaseImage
from app.diagnoses import Specimen
from app.inference.assessment import Assessment, Triage
from app.inference.triage import coverage_warnings

# A picture that could not be assessed outranks a reassuring one: nothing was ruled out in it.
WORRY = {Triage.LOW: 0, None: 1, Triage.SUSPICIOUS: 2, Triage.HIGH: 3}


def view_of(case: Case) -> CaseView:
    shown = shown_image(case)
    return CaseView(
        id=case.id,
        created_at=case.created_at,
        created_by=case.owner.name,
        specimen=Specimen(case.specimen),
        patient_ref=case.patient.reference if case.patient else None,
        patient_issuer=case.patient.issuer if case.patient else None,
        lesion_ref=case.lesion.reference if case.lesion else None,
        site=case.site,
        age=case.age,
        sex=Sex(case.sex) if case.sex else None,
        assessment=_assessment_of(case, shown),
        image_id=shown.id,
        images=[
            ImageView(
                id=image.id,
                width=image.width,
                height=image.height,
                media_type=image.media_type,
                sha256=image.sha256,
                assessment=_assessment_of(case, image),
            )
            for image in case.images
        ],
    )


def shown_image(case: Case) -> CaseImage:
    def worry(image: CaseImage) -> tuple[int, float]:
        assessment = _assessment_of(case, image)
        return WORRY[assessment.triage], assessment.malignancy or 0

    return max(case.images, key=worry)


def _assessment_of(case: Case, image: CaseImage) -> Assessment:
    stored = image.assessments[-1]
    assessment = Assessment.model_validate({**stored.answer, "id": str(stored.id)})
    if assessment.mask:
        assessment.mask.url = f"/api/v1/cases/{case.id}/mask?image_id={image.id}"
    if case.specimen != Specimen.DERMOSCOPY:
        return assessment
    return assessment.with_warnings(coverage_warnings(age=case.age, site=case.site))
