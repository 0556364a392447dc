"""The model's answer. Its value is the triage and never the likeliest class, which may be benign at a high risk."""

from collections.abc import Iterator

from app.fhir.codes import Json, hl7_concept, own_concept, quantity
from app.inference.assessment import Triage
from app.reports import findings
from app.reports.dossier import Dossier

# Critically abnormal, and abnormal. `low` gets none: "normal" would claim too much.
INTERPRETATIONS = {Triage.HIGH: "AA", Triage.SUSPICIOUS: "A"}
ABSENT_REASONS = {"failed": "error", "pending": "temp-unknown"}


def answer_of(dossier: Dossier) -> Json:
    return {
        "code": own_concept("observation", "triage", "The model's triage"),
        **_value(dossier),
        "note": [{"text": warning.message} for warning in dossier.case.assessment.warnings or []],
        "component": [{"code": code, "valueQuantity": value} for code, value in _components(dossier)],
    }


def _value(dossier: Dossier) -> Json:
    assessment, words = dossier.case.assessment, findings.triage_words(dossier)
    if triage := assessment.triage:
        flag = INTERPRETATIONS.get(triage)
        return {
            "valueCodeableConcept": own_concept("triage", triage, words),
            "interpretation": flag and [hl7_concept("v3-ObservationInterpretation", flag)],
        }
    code = "masked" if assessment.hidden else ABSENT_REASONS.get(assessment.status, "not-performed")
    why = assessment.reason.message if assessment.reason else words
    return {"dataAbsentReason": hl7_concept("data-absent-reason", code, why)}


def _components(dossier: Dossier) -> Iterator[tuple[Json, Json]]:
    if (malignancy := dossier.case.assessment.malignancy) is not None:
        yield own_concept("observation", "malignancy", "Probability of any cancer"), quantity(malignancy, "1")
    for name, words, share in findings.class_probabilities(dossier):
        yield own_concept("probability", name, words), quantity(share, "1")
    if size := findings.lesion_size(dossier):
        yield own_concept("observation", "longest", "Longest diameter"), quantity(size[0], "mm")
        yield own_concept("observation", "area", "Area"), quantity(size[1], "mm2")
