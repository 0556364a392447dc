"""What the model says of a whole case, and the columns that the worklist sorts and searches."""

from datetime import date

from app.cases.tables import Case, CaseImage
from app.db import now
from app.diagnoses import Specimen
from app.inference.assessment import Assessment, Notice, Status, Triage
from app.inference.triage import coverage_warnings
from app.typed_text import for_search

# A picture that could not be assessed outranks a reassuring one: nothing was ruled out in it.
WORRY = {Triage.LOW: 0, None: 1, Triage.SUSPICIOUS: 2, Triage.HIGH: 3}
# In the worklist it waits in the same line as a suspicious one.
URGENCY = {Triage.HIGH: 0, Triage.SUSPICIOUS: 1, None: 1, Triage.LOW: 2}
UNSCORED = Assessment(
    status=Status.DECLINED,
    reason=Notice(code="no_scored_picture", message="The case has only close-ups or overviews, which are not scored."),
)


def assessment_of(case: Case, image: CaseImage) -> Assessment | None:
    if not image.assessments:
        return None
    stored = image.assessments[-1]
    assessment = Assessment.model_validate({**stored.answer, "id": str(stored.id)})
    if assessment.mask:
        assessment.mask.url = f"/api/v1/cases/{case.id}/mask?image_id={image.id}"
    if assessment.slide:
        assessment.slide.heat_map_url = f"/api/v1/cases/{case.id}/slide/heat-map?image_id={image.id}"
    if assessment.status is Status.PENDING and image.job:
        assessment.progress = round(image.job.progress or 0, 3)
    if case.specimen != Specimen.DERMOSCOPY:
        return assessment
    ages = (
        case.age,
        age_from(case.birth_date, case.visit_date),
        age_from(case.patient.birth_date if case.patient else None, case.visit_date),
    )
    youngest = min((age for age in ages if age is not None), default=None)
    return assessment.with_warnings(coverage_warnings(age=youngest, site=case.site))


def most_worrying(case: Case) -> CaseImage:
    def worry(image: CaseImage) -> tuple[int, float]:
        assessment = assessment_of(case, image)
        return (WORRY[assessment.triage], assessment.malignancy or 0) if assessment else (-1, 0)

    return max(case.images, key=worry)


def is_pending(case: Case) -> bool:
    return any(image.assessments[-1].answer["status"] == Status.PENDING for image in case.images if image.assessments)


def age_from(birth_date: date | None, visit: date) -> int | None:
    if birth_date is None:
        return None
    return max(0, visit.year - birth_date.year - ((visit.month, visit.day) < (birth_date.month, birth_date.day)))


def visit_day(case: Case) -> date:
    return (case.captured_at or (case.created_at or now()).astimezone()).date()


def refresh(case: Case) -> None:
    """Call it after any change to a case's pictures, details or patient."""
    case.visit_date = visit_day(case)
    assessment = assessment_of(case, most_worrying(case)) or UNSCORED
    case.triage = assessment.triage or Status.DECLINED
    case.urgency = URGENCY[assessment.triage]
    case.malignancy, case.model_diagnosis = assessment.malignancy, assessment.diagnosis
    words = [
        case.patient_name,
        case.site,
        case.note,
        case.reported_change,
        case.accession,
        case.encounter_id,
        case.external_id,
        case.lesion.reference if case.lesion else None,
    ]
    if case.patient:
        words += [case.patient.reference, case.patient.name, str(case.patient.birth_date or "")]
    case.search_text = for_search(" ".join([str(case.id)[:8], *dict.fromkeys(filter(None, words))]))
