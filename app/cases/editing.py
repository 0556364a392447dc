"""Changing what was said of a case, with a record of each change."""

import uuid
from collections.abc import Iterator
from contextlib import contextmanager

from sqlalchemy import select
from sqlalchemy.orm import Session

from app.accounts.roles import Caller
from app.cases import events, summary
from app.cases.schemas import CaseChanges, CorrectionView, Findings
from app.cases.service import get_case_to_change
from app.cases.tables import Case, Correction
from app.errors import InvalidInputError
from app.patients.schemas import Identity
from app.patients.service import ensure_lesion, ensure_patient
from app.patients.tables import Patient


def patient_label(patient: Patient) -> str:
    return f"{patient.reference} ({patient.issuer})"


def _as_recorded(case: Case) -> dict[str, str | None]:
    patient = case.patient
    values = {name: getattr(case, name) for name in (*Findings.model_fields, "patient_name", "birth_date")} | {
        "patient": patient and patient_label(patient),
        "name_on_record": patient and patient.name,
        "birth_date_on_record": patient and patient.birth_date,
        "lesion": case.lesion and case.lesion.reference,
    }
    return {name: None if value is None else str(value) for name, value in values.items()}


@contextmanager
def correcting(db: Session, caller: Caller, case: Case, *, kind: str, reason: str | None = None) -> Iterator[None]:
    """Records whatever the block changes, brings the case's triage up to date, and tells other systems."""
    before = _as_recorded(case)
    yield
    changes = {name: [before[name], value] for name, value in _as_recorded(case).items() if value != before[name]}
    if changes or reason:
        db.add(Correction(case_id=case.id, author_id=caller.id, kind=kind, reason=reason, changes=changes))
        case.revision += 1
    summary.refresh(case)
    if kind == "reassessed" and not summary.is_pending(case):
        events.announce_assessment(db, case)
    elif changes or reason:
        events.announce_correction(db, case)


def set_identity(db: Session, caller: Caller, case: Case, identity: Identity) -> None:
    patient = ensure_patient(db, caller, identity)
    case.patient, case.lesion = patient, ensure_lesion(db, patient, identity.lesion_ref, under=identity.patient_ref)
    case.patient_name, case.birth_date = identity.patient_name, identity.birth_date


def cases_of(db: Session, patient: Patient) -> list[Case]:
    return list(db.scalars(select(Case).filter_by(patient_id=patient.id)))


def refresh_cases_of(db: Session, patient: Patient | None) -> None:
    """A name changes what is found, and a birth date may show that the patient was a child."""
    for case in cases_of(db, patient) if patient else []:
        summary.refresh(case)


def edit_case(db: Session, caller: Caller, case_id: uuid.UUID, changes: CaseChanges) -> Case:
    case = get_case_to_change(db, caller, case_id, revision=changes.revision)
    with correcting(db, caller, case, kind="edited"):
        if "lesion_ref" in changes.model_fields_set:
            if changes.lesion_ref and not case.patient:
                raise InvalidInputError("A lesion reference needs a patient. Move the case to one first.")
            case.lesion = ensure_lesion(db, case.patient, changes.lesion_ref)
        for name in changes.model_fields_set - {"revision", "lesion_ref"}:
            setattr(case, name, getattr(changes, name))
    return case


def corrections_of(db: Session, case_id: uuid.UUID) -> list[CorrectionView]:
    return [
        CorrectionView(
            created_at=each.created_at,
            author=each.author.name,
            kind=each.kind,
            reason=each.reason,
            changes=each.changes,
        )
        for each in db.scalars(select(Correction).filter_by(case_id=case_id).order_by(Correction.created_at))
    ]
