"""Putting mistakes right: a case on the wrong patient, a case that should not be, two records of one person."""

import uuid
from contextlib import ExitStack

from pydantic import Field
from sqlalchemy import select
from sqlalchemy.orm import Session

from app.accounts.roles import Caller
from app.cases.editing import cases_of, correcting, refresh_cases_of, set_identity
from app.cases.schemas import State
from app.cases.service import get_case_to_change
from app.cases.tables import Case
from app.errors import ConflictError, InvalidInputError, NotFoundError
from app.patients.schemas import BirthDate, Identity
from app.patients.service import CLINIC, find_patient, is_same_name, set_apart
from app.patients.tables import Lesion, Patient
from app.reviews import biopsies, final
from app.typed_text import Line, Reference, Typed

# What a case says of its patient, by the name that the patient's record has for it.
STATED = {"patient_name": "name", "birth_date": "birth_date"}


class Reasoned(Typed):
    reason: Line


class Move(Identity, Reasoned):
    patient_ref: Reference


class Merge(Reasoned):
    into_ref: Reference = Field(description="The reference of the patient that is kept.")
    into_issuer: Reference = CLINIC


class PatientChanges(Reasoned):
    name: Line | None = None
    birth_date: BirthDate | None = None


def move_case(db: Session, caller: Caller, case_id: uuid.UUID, move: Move) -> Case:
    case = get_case_to_change(db, caller, case_id)
    former, former_lesion, stated = case.patient, case.lesion, {name: getattr(case, name) for name in STATED}
    if former is None:
        # Nothing says that what came with the case was wrong, so it is checked against the record.
        move = move.model_copy(update={name: getattr(move, name) or value for name, value in stated.items()})
    with correcting(db, caller, case, kind="moved", reason=move.reason):
        set_identity(db, caller, case, move)
        if case.patient is former:
            raise ConflictError("The case is that patient's already.")
        if former:
            # They described the wrong person.
            case.age = case.sex = case.accession = case.encounter_id = None
    case.signing_round += 1
    final.settle(db, case, was_read=False)
    if former:
        _forget_what_came_with_the_case(db, former, stated)
    for patient in (former, case.patient):
        refresh_cases_of(db, patient)
    if former_lesion and former_lesion.next_look:
        if case.lesion is None:
            raise InvalidInputError("lesion_ref: the lesion has a next look, which needs a lesion to move to.")
        case.lesion.next_look = min(filter(None, (case.lesion.next_look, former_lesion.next_look)))
        if _is_unused(db, former_lesion):
            former_lesion.next_look = None
    return case


def _forget_what_came_with_the_case(db: Session, patient: Patient, stated: dict[str, object]) -> None:
    others = cases_of(db, patient)
    for on_case, on_record in STATED.items():
        if getattr(patient, on_record) == stated[on_case]:
            setattr(patient, on_record, next(filter(None, (getattr(other, on_case) for other in others)), None))


def void_case(db: Session, caller: Caller, case_id: uuid.UUID, reason: str) -> Case:
    case = get_case_to_change(db, caller, case_id)
    if biopsies.awaited_for(db, case):
        raise ConflictError("A result is awaited for this case. Cancel the biopsy first, if none was taken.")
    if any(map(biopsies.has_flag, biopsies.biopsies_of(db, case))):
        raise ConflictError("The case has a flagged result. Acknowledge it first.")
    with correcting(db, caller, case, kind="voided", reason=reason):
        case.state, case.final_diagnosis = State.VOIDED, None
    if case.lesion and _is_unused(db, case.lesion):
        case.lesion.next_look = None
    return case


def cancel_biopsy(db: Session, caller: Caller, biopsy_id: uuid.UUID, reason: str) -> None:
    biopsy = biopsies.get_biopsy(db, caller, biopsy_id)
    if biopsy.results:
        raise ConflictError("The biopsy has a result, which can be amended but not cancelled.")
    kind = " ".join(filter(None, ("biopsy", biopsy.specimen_number, "cancelled")))
    with correcting(db, caller, case := biopsy.case, kind=kind, reason=reason):
        db.delete(biopsy)
    final.settle(db, case, was_read=False)


def merge_patient(db: Session, caller: Caller, patient: Patient, merge: Merge) -> Patient:
    kept = find_patient(db, issuer=merge.into_issuer, reference=merge.into_ref)
    if kept is None:
        raise NotFoundError(f"There is no patient {merge.into_ref} of {merge.into_issuer}.")
    if kept is patient:
        raise ConflictError("That is the same patient.")
    if not is_same_name(patient.name, kept.name) or len({patient.birth_date, kept.birth_date} - {None}) > 1:
        raise ConflictError("The two have different names or birth dates. If they are one person, correct that first.")
    kept.name, kept.birth_date = kept.name or patient.name, kept.birth_date or patient.birth_date
    kept.training_opt_out |= patient.training_opt_out
    taken = set(db.scalars(select(Lesion.reference).filter_by(patient_id=kept.id)))
    for lesion in db.scalars(select(Lesion).filter_by(patient_id=patient.id)).all():
        # Each record's "lesion 1" may be another mole, so they are kept apart.
        while lesion.reference in taken:
            lesion.reference = set_apart(lesion.reference, patient.reference)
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
    cases = cases_of(db, patient)
    with ExitStack() as recording:
        for case in cases:
            recording.enter_context(correcting(db, caller, case, kind="patient corrected", reason=changes.reason))
        for on_case, on_record in STATED.items():
            if on_record in changes.model_fields_set:
                before, after = getattr(patient, on_record), getattr(changes, on_record)
                setattr(patient, on_record, after)
                for case in cases:
                    if before and getattr(case, on_case) == before:
                        setattr(case, on_case, after)


def _is_unused(db: Session, lesion: Lesion) -> bool:
    return db.scalar(select(Case.id).where(Case.lesion_id == lesion.id, Case.state != State.VOIDED).limit(1)) is None
