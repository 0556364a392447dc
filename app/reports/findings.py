"""What FHIR and DICOM both say of a case. Other systems often show one field of it, so none may reassure alone."""

from datetime import datetime

from app.cases.schemas import ImageView, State
from app.diagnoses import MELANOMA, NEVUS, label_of
from app.reports import sections
from app.reports.dossier import Dossier

# Benign keratosis and vascular lesion each merge several diseases, so no one code fits them.
SNOMED_DIAGNOSES = {
    MELANOMA: ("93655004", "Malignant melanoma of skin"),
    NEVUS: ("400096001", "Melanocytic nevus"),
    "basal_cell_carcinoma": ("254701007", "Basal cell carcinoma of skin"),
    "squamous_cell_carcinoma": ("254651007", "Squamous cell carcinoma of skin"),
    "actinic_keratosis": ("201101007", "Actinic keratosis"),
}


def conclusion_of(dossier: Dossier) -> list[str]:
    """It names no class of the model's, since the likeliest can be benign at a raised risk of melanoma."""
    sentences = [sections.standing_of(dossier)]
    if dossier.case.state is not State.VOIDED:
        sentences += [*_opinions(dossier), f"The model's triage: {triage_words(dossier)}"]
        assessment = dossier.case.assessment
        sentences += [notice.message for notice in (assessment.reason, *(assessment.warnings or [])) if notice]
    return [f"{sentence.rstrip('.')}." for sentence in sentences]


def _opinions(dossier: Dossier) -> list[str]:
    if dossier.final:
        return [f"Diagnosis: {diagnosis_words(dossier)}"]
    return [f"{label}: {words}" for label, words in sections.opinion_lines(dossier)]


def diagnosis_words(dossier: Dossier) -> str:
    return str(dict(sections.signed_lines(dossier))["Diagnosis"])


def triage_words(dossier: Dossier) -> str:
    lines = dict(sections.model_lines(dossier.case))
    return str(lines.get("Triage") or lines.get("Result") or "None: needs a person to read it")


def class_probabilities(dossier: Dossier) -> list[tuple[str, str, float]]:
    """Each class's name, its words and its probability."""
    return [
        (name, f"Probability of {label_of(name, dossier.case.specimen).lower()}", share)
        for name, share in (dossier.case.assessment.probabilities or {}).items()
    ]


def depicted_in(image: ImageView) -> str | None:
    return image.assessment.mask.depicts if image.assessment and image.assessment.mask else None


def lesion_size(dossier: Dossier) -> tuple[float, float] | None:
    """The longest diameter in mm and the area in mm². A part of a lesion would be recorded as a smaller lesion."""
    measures = dossier.measures
    if measures and measures.longest_mm and measures.area_mm2 and not measures.runs_off_picture:
        return measures.longest_mm, measures.area_mm2
    return None


def last_changed(dossier: Dossier) -> datetime:
    signed, corrected = (each.created_at for each in dossier.reviews), (each.created_at for each in dossier.corrections)
    return max([dossier.case.created_at, *signed, *corrected])
