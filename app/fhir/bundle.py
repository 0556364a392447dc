"""The resources of one case. Their ids stay the same, so that a later Bundle replaces an earlier one."""

import base64
import uuid
from typing import Any

from app.cases.schemas import CaseView, ImageView, State
from app.db import now
from app.diagnoses import SPECIMEN_LABELS, label_of
from app.fhir import codes
from app.fhir.codes import Json
from app.fhir.narrative import narrative
from app.fhir.observation import answer_of
from app.reports import findings
from app.reports.dossier import Dossier

DEVICES = uuid.UUID("0c3f5c0e-6b0d-4f6e-9a55-1f7c2a4be8d1")


def case_bundle(dossier: Dossier, *, pdf: bytes, case_url: str, accession: str | None) -> Json:
    case, status = dossier.case, _status(dossier)
    patient, device = _patient(case), _device(case)
    subject = _reference(patient)
    media = {image.id: _media(case, image, subject, case_url) for image in case.images}
    common = {
        "basedOn": _order(accession),
        "status": status,
        "subject": subject,
        "encounter": case.encounter_id and {"type": "Encounter", "identifier": {"value": case.encounter_id}},
        "effectiveDateTime": _taken(case),
    }
    observation = _resource(
        "Observation",
        uuid.uuid5(case.id, "observation"),
        **common,
        category=[codes.hl7_concept("observation-category", "imaging")],
        **answer_of(dossier),
        bodySite=_site(case),
        device=_reference(device),
        derivedFrom=[_reference(media[case.image_id])],
    )
    report = _resource(
        "DiagnosticReport",
        case.id,
        text=narrative(dossier),
        identifier=[
            {"system": f"{codes.OWN}:case", "value": str(case.id)},
            case.external_id and {"value": case.external_id},
        ],
        **common,
        code=codes.own_concept("report", case.specimen, f"LesionLens {SPECIMEN_LABELS[case.specimen]} report"),
        result=[_reference(observation)],
        media=[{"link": _reference(each)} for each in media.values()],
        conclusion=" ".join(findings.conclusion_of(dossier)),
        **_signature(dossier),
        presentedForm=[{"contentType": "application/pdf", "data": base64.b64encode(pdf).decode()}],
    )
    entries = [
        {"fullUrl": _full_url(each), "resource": each}
        for each in (report, patient, observation, device, *media.values())
    ]
    bundle = {"resourceType": "Bundle", "type": "collection", "timestamp": now().isoformat(), "entry": entries}
    return dict(_without_blanks(bundle))


def _status(dossier: Dossier) -> str:
    if dossier.case.state is State.VOIDED:
        return "entered-in-error"
    if dossier.final is None:
        return "preliminary"
    first, *later = dossier.reviews
    is_changed = later or any(correction.created_at > first.created_at for correction in dossier.corrections)
    return "amended" if is_changed else "final"


def _signature(dossier: Dossier) -> Json:
    """Only a person's diagnosis is coded as the conclusion."""
    review = dossier.final
    if review is None:
        return {}
    label, words = label_of(review.diagnosis, dossier.case.specimen), findings.diagnosis_words(dossier)
    return {
        "issued": findings.last_changed(dossier).isoformat(),
        "resultsInterpreter": [{"display": review.author}],
        "conclusionCode": [codes.signed_diagnosis(review.diagnosis, label, words)],
    }


def _order(accession: str | None) -> list[Json]:
    """The order is the hospital's own resource, so it is named by its number and not included."""
    identifier = {"type": codes.hl7_concept("v2-0203", "ACSN"), "value": accession}
    return [{"type": "ServiceRequest", "identifier": identifier}] if accession else []


def _patient(case: CaseView) -> Json:
    issuer = case.patient_issuer
    identifier = issuer and {
        "system": codes.issuer_system(issuer),
        "value": case.patient_ref,
        "assigner": {"display": issuer},
    }
    return _resource(
        "Patient",
        case.patient_id or uuid.uuid5(case.id, "patient"),
        identifier=[identifier],
        name=[{"text": case.patient_name}],
        gender=case.sex,
        birthDate=case.birth_date and case.birth_date.isoformat(),
    )


def _device(case: CaseView) -> Json:
    version = case.assessment.model_version
    return _resource(
        "Device",
        uuid.uuid5(DEVICES, f"{case.specimen} {version}"),
        deviceName=[{"name": f"LesionLens for {SPECIMEN_LABELS[case.specimen]}", "type": "model-name"}],
        version=[{"value": version}],
    )


def _media(case: CaseView, image: ImageView, subject: Json, case_url: str) -> Json:
    return _resource(
        "Media",
        image.id,
        status="entered-in-error" if case.state is State.VOIDED else "completed",
        type=codes.hl7_concept("media-type", "image"),
        modality=codes.own_concept("picture", image.kind, image.kind.replace("_", "-")),
        subject=subject,
        bodySite=_site(case),
        height=image.height,
        width=image.width,
        content={"contentType": "image/jpeg", "url": f"{case_url}/image?image_id={image.id}"},
    )


def _site(case: CaseView) -> Json:
    return {"text": ", ".join(filter(None, (case.site, case.side)))}


def _taken(case: CaseView) -> str:
    """FHIR has no time of day without a zone, and a camera's clock knows none."""
    return (case.captured_at.date() if case.captured_at else case.created_at).isoformat()


def _resource(kind: str, key: uuid.UUID, **elements: Any) -> Json:
    return {"resourceType": kind, "id": str(key), **elements}


def _full_url(resource: Json) -> str:
    return f"urn:uuid:{resource['id']}"


def _reference(resource: Json) -> Json:
    return {"reference": _full_url(resource), "type": resource["resourceType"]}


def _without_blanks(value: Any) -> Any:
    """FHIR's JSON forbids nulls, and empty strings, lists and objects."""
    blanks: tuple[object, ...] = (None, "", [], {})
    if isinstance(value, dict):
        return {name: kept for name, each in value.items() if (kept := _without_blanks(each)) not in blanks}
    if isinstance(value, list):
        return [kept for each in value if (kept := _without_blanks(each)) not in blanks]
    return value
