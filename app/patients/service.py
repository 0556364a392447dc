import re
import uuid

from sqlalchemy import select
from sqlalchemy.orm import Session

from app.accounts.roles import Caller
from app.errors import NotFoundError
from app.patients.schemas import Identity
from app.patients.tables import Lesion, Patient
from app.typed_text import for_search

CLINIC = "clinic"


def default_issuer(caller: Caller) -> str:
    """People share the clinic's references. Another system's are its own until it says otherwise."""
    return CLINIC if caller.is_reader else caller.patient_issuer or f"integration:{caller.name}"


def find_patient(db: Session, *, issuer: str, reference: str) -> Patient | None:
    patient = db.scalar(select(Patient).filter_by(issuer=issuer, reference=reference))
    return patient and get_patient(db, patient.id)


def get_patient(db: Session, patient_id: uuid.UUID) -> Patient:
    """A merged patient leads to the one that was kept."""
    patient = db.get(Patient, patient_id)
    if patient is None:
        raise NotFoundError("There is no such patient.")
    return get_patient(db, patient.merged_into_id) if patient.merged_into_id else patient


def records_of(db: Session, patient: Patient) -> list[Patient]:
    """This one, and those that were merged into it."""
    merged = db.scalars(select(Patient).filter_by(merged_into_id=patient.id)).all()
    return [patient, *(record for each in merged for record in records_of(db, each))]


def kept_records(db: Session) -> dict[uuid.UUID, uuid.UUID]:
    """For each record that was merged, the one that holds its cases now."""
    merges = select(Patient.id, Patient.merged_into_id).where(Patient.merged_into_id.is_not(None))
    kept = {merged: into for merged, into in db.execute(merges) if into}
    for merged in kept:
        while kept[merged] in kept:
            kept[merged] = kept[kept[merged]]
    return kept


def references_of(db: Session, patient: Patient) -> set[str]:
    return {record.reference for record in records_of(db, patient)}


def set_apart(lesion_ref: str, patient_ref: str) -> str:
    """What a merge renames a lesion to, if the record that is kept has one of the same reference."""
    return f"{lesion_ref} ({patient_ref})"


def is_same_name(first: str | None, second: str | None) -> bool:
    """Systems differ in the order, case and punctuation of one name. A missing one differs from none."""

    def parts(name: str) -> list[str]:
        return sorted(re.findall(r"[^\W_]+", for_search(name)))

    return not (first and second) or parts(first) == parts(second)


def get_lesion(db: Session, lesion_id: uuid.UUID) -> Lesion:
    lesion = db.get(Lesion, lesion_id)
    if lesion is None:
        raise NotFoundError("There is no such lesion.")
    return lesion


def ensure_patient(db: Session, caller: Caller, identity: Identity) -> Patient | None:
    """Fills in a name or birth date that is not known yet, and never replaces one."""
    if identity.patient_ref is None:
        return None
    key = {"issuer": identity.patient_issuer or default_issuer(caller), "reference": identity.patient_ref}
    patient = find_patient(db, **key) or Patient(**key)
    patient.name = patient.name or identity.patient_name
    patient.birth_date = patient.birth_date or identity.birth_date
    db.add(patient)
    db.flush()
    return patient


def ensure_lesion(
    db: Session, patient: Patient | None, reference: str | None, *, under: str | None = None
) -> Lesion | None:
    """`under` is the patient reference that it came with, which may be a merged record's."""
    if patient is None or reference is None:
        return None
    if under and under != patient.reference:
        renamed = select(Lesion).filter_by(patient_id=patient.id, reference=set_apart(reference, under))
        if found := db.scalar(renamed):
            return found
    key = {"patient_id": patient.id, "reference": reference}
    lesion = db.scalar(select(Lesion).filter_by(**key)) or Lesion(**key)
    db.add(lesion)
    db.flush()
    return lesion
