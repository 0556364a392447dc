"""Putting mistakes right: a case on the wrong patient, a case that should not be, two records of one person."""

import uuid

from pydantic import Field
from sqlalchemy import select
from sqlalchemy.orm import Session

from app.accounts.roles import Caller
from app.cases.editing import cases_of, correcting, refresh_cases_of, set_identity
from app.cases.schemas import State
from app.cases.service import get_case_to_change
from app.cases.tables import Case
from app.errors import ConflictError, NotFoundError
from app.patients.schemas import BirthDate, Identity
from app.patients.service import CLINIC, find_patient
from app.patients.tables import Lesion, Patient
from app.reviews import biopsies, final
from app.typed_text import Line, Typed


class Reasoned(Typed):
    reason: Line


class Move(Identity, Reasoned):
    patient_ref: Line


class Merge(Reasoned):
    into_ref: Line = Field(description="The reference of the patient that is kept.")
    into_issuer: Line = CLINIC


class PatientChanges(Reasoned):
    name: Line | None = None
    birth_date: BirthDate | None = None


def move_case(db: Session, caller: Caller, case_id: uuid.UUID, move: Move) -> Case:
    case = get_case_to_change(db, caller, case_id)
    former_patient, former_lesion = case.patient, case.lesion
    with correcting(db, caller, case, kind="moved", reason=move.reason):
        set_identity(db, caller, case, move)
        if case.patient is former_patient:
            raise ConflictError("The case is that patient's already.")
        if former_patient:
            # They described the wrong person.
            case.age = case.sex = None
    case.signing_round += 1
    final.settle(db, case, was_read=False)
    refresh_cases_of(db, case.patient)
    if former_lesion and _is_unused(db, former_lesion):
        if case.lesion:
            case.lesion.next_look = case.lesion.next_look or former_lesion.next_look
        former_lesion.next_look = None
    return case


def void_case(db: Session, caller: Caller, case_id: uuid.UUID, reason: str) -> Case:
    case = get_case_to_change(db, caller, case_id)
    for biopsy in biopsies.biopsies_of(db, case):
        if biopsies.biopsy_view(biopsy, caller).flagged:
            raise ConflictError("The case has a flagged biopsy. Acknowledge it first.")
        biopsy.flagged_from = None
    with correcting(db, caller, case, kind="voided", reason=reason):
        case.state, case.final_diagnosis = State.VOIDED, None
    if case.lesion and _is_unused(db, case.lesion):
        case.lesion.next_look = None
    return case


def merge_patient(db: Session, caller: Caller, patient: Patient, merge: Merge) -> Patient:
    kept = find_patient(db, issuer=merge.into_issuer, reference=merge.into_ref)
    if kept is None:
        raise NotFoundError(f"There is no patient {merge.into_ref} of {merge.into_issuer}.")
    if kept is patient:
        raise ConflictError("That is the same patient.")
    if patient.birth_date and kept.birth_date not in (None, patient.birth_date):
        raise ConflictError("The two have different birth dates. If one is mistyped, correct it first.")
    kept.name, kept.birth_date = kept.name or patient.name, kept.birth_date or patient.birth_date
    taken = set(db.scalars(select(Lesion.reference).filter_by(patient_id=kept.id)))
    for lesion in db.scalars(select(Lesion).filter_by(patient_id=patient.id)).all():
        # Each record's "lesion 1" may be another mole, so they are kept apart.
        while lesion.reference in taken:
            lesion.reference += f" ({patient.reference})"
        taken.add(lesion.reference)
        lesion.patient = kept
    for case in cases_of(db, patient):
        with correcting(db, caller, case, kind="merged", reason=merge.reason):
            case.patient = kept
    patient.merged_into_id = kept.id
    refresh_cases_of(db, kept)
    return kept


def correct_patient(db: Session, caller: Caller, patient: Patient, changes: PatientChanges) -> None:
    """The cases that agreed with the record follow it."""
    before = patient.name, patient.birth_date
    for name in changes.model_fields_set - {"reason"}:
        setattr(patient, name, getattr(changes, name))
    for case in cases_of(db, patient):
        case.patient_name, case.birth_date = case.patient_name or before[0], case.birth_date or before[1]
        with correcting(db, caller, case, kind="patient corrected", reason=changes.reason):
            if case.patient_name == before[0]:
                case.patient_name = patient.name
            if case.birth_date == before[1]:
                case.birth_date = patient.birth_date


def _is_unused(db: Session, lesion: Lesion) -> bool:
    return db.scalar(select(Case.id).where(Case.lesion_id == lesion.id, Case.state != State.VOIDED).limit(1)) is None
