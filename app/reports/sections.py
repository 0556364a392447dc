"""What the PDF report says, as headed lists of labelled lines."""

from collections.abc import Iterator
from datetime import datetime

from app.cases.schemas import CaseView, State
from app.diagnoses import LESION, SPECIMEN_LABELS, Specimen, label_of
from app.inference.assessment import Status, percent, triage_words
from app.reports.dossier import Dossier
from app.reviews.schemas import Basis, ReviewView

Lines = Iterator[tuple[str, object]]
CLASSES_LISTED = 3


def title_of(case: CaseView) -> str:
    subject = "skin lesion" if case.specimen is Specimen.DERMOSCOPY else SPECIMEN_LABELS[case.specimen]
    return f"{subject.capitalize()} report"


def outline_caption(dossier: Dossier) -> str:
    mask = dossier.image.assessment and dossier.image.assessment.mask
    outline = f"Outline of {mask.depicts}" if mask and mask.depicts != LESION else "Outline"
    return f"{outline} corrected by a reader" if dossier.corrected_mask else f"{outline} drawn by the model"


def standing_of(dossier: Dossier) -> str:
    return {
        State.UNREAD: "PRELIMINARY: not signed by a clinician",
        State.DISPUTED: "PRELIMINARY: readers disagree",
        State.AWAITING_RESULT: "Signed; histopathology is awaited",
        State.SIGNED: "Signed",
        State.VOIDED: "VOIDED: do not use",
    }[dossier.case.state]


def patient_lines(case: CaseView) -> Lines:
    yield "Name", case.patient_name
    yield "Reference", f"{case.patient_ref} ({case.patient_issuer})" if case.patient_ref else "Not given"
    yield "Born", case.birth_date
    yield "Age and sex", _joined(case.age is not None and f"{case.age:g}", case.sex)
    for notice in case.notices or []:
        yield "Check", notice.message


def lesion_lines(dossier: Dossier) -> Lines:
    case, measures = dossier.case, dossier.measures
    yield "Lesion", case.lesion_ref
    yield "Site", _joined(case.site, case.side)
    yield "Specimen", SPECIMEN_LABELS[case.specimen]
    yield "Taken", f"{case.captured_at:%Y-%m-%d %H:%M}" if case.captured_at else None
    yield "Received", _local(case.created_at)
    where = "" if case.specimen is Specimen.COLORECTAL_HISTOLOGY else ", as measured on the skin"
    yield "Diameter", case.diameter_mm and f"{case.diameter_mm:g} mm{where}"
    yield "Change", case.reported_change
    if measures:
        size = measures.longest_mm and f"longest {measures.longest_mm:g} mm"
        shape = f"asymmetry {measures.asymmetry:.2f}, border irregularity {measures.border_irregularity:.2f}"
        yield "Outline", _joined(shape, size, measures.runs_off_picture and "runs off the picture")
    yield "Note", case.note


def signed_lines(dossier: Dossier) -> Lines:
    review = dossier.final
    if review is None:
        yield "Diagnosis", "None has been signed."
        yield from opinion_lines(dossier)
        return
    yield "Diagnosis", _diagnosis(review, dossier.case)
    yield "Breslow depth", review.breslow_mm is not None and f"{review.breslow_mm:g} mm"
    yield "Basis", review.basis.replace("_", "-")
    yield "Action", review.action
    yield "Signed by", review.author
    yield "Signed on", _local(review.created_at)
    yield "Amended", review.reason
    yield "Note", review.note


def opinion_lines(dossier: Dossier) -> Lines:
    """An unsigned case must not leave the model's word alone where a reader or a laboratory has said melanoma."""
    for review in dossier.reviews:
        if review.stands and dossier.case.state is not State.VOIDED:
            basis = review.basis is Basis.HISTOPATHOLOGY and "by histopathology"
            yield "Opinion so far", _joined(_diagnosis(review, dossier.case), basis)


def _diagnosis(review: ReviewView, case: CaseView) -> str:
    return _joined(review.other_text or label_of(review.diagnosis, case.specimen), review.other_nature, review.subtype)


def model_lines(case: CaseView) -> Lines:
    assessment = case.assessment
    if assessment.hidden:
        yield "Result", "Hidden by blind mode."
    elif assessment.triage and assessment.probabilities and assessment.malignancy is not None:
        ranked = sorted(assessment.probabilities.items(), key=lambda item: -item[1])[:CLASSES_LISTED]
        yield "Triage", triage_words(assessment.triage, case.specimen)
        yield "Any cancer", percent(assessment.malignancy)
        yield "Likeliest", _joined(*(f"{label_of(name, case.specimen)} {percent(share)}" for name, share in ranked))
    elif assessment.slide:
        yield "Result", f"No diagnosis. {assessment.slide.scored_tiles:,} tiles were scored for a heat map."
    elif assessment.status is Status.PENDING:
        yield "Result", "The slide is still being assessed."
    elif assessment.reason:
        yield "Not assessed", assessment.reason.message
    yield "Warnings", " ".join(warning.message for warning in assessment.warnings or [])
    yield "Model", assessment.model_version


def _joined(*parts: object) -> str:
    return ", ".join(str(part) for part in parts if part)


def _local(moment: datetime) -> str:
    return f"{moment.astimezone():%Y-%m-%d %H:%M %Z}"
