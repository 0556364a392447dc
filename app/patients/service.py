from typing import Any, TypeVar

from sqlalchemy import select
from sqlalchemy.orm import Session

from app.accounts.schemas import Caller, Role
from app.db import Table
from app.patients.tables import Lesion, Patient

CLINIC = "clinic"
Row = TypeVar("Row", bound=Table)


def default_issuer(caller: Caller) -> str:
    """People share the clinic's references. Another system's are its own until it says otherwise."""
    return f"integration:{caller.name}" if caller.role is Role.INTEGRATION else CLINIC


def ensure_patient(db: Session, *, issuer: str, reference: str) -> Patient:
    return _found_or_added(db, Patient, issuer=issuer, reference=reference)


def ensure_lesion(db: Session, *, patient: Patient, reference: str) -> Lesion:
    return _found_or_added(db, Lesion, patient_id=patient.id, reference=reference)


def _found_or_added(db: Session, table: type[Row], **key: Any) -> Row:
    row = db.scalar(select(table).filter_by(**key))
    if row is None:
        db.add(row := table(**key))
        db.flush()
    return row
