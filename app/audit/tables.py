import uuid

from sqlalchemy import ColumnElement, Index, Select
from sqlalchemy.orm import Mapped

from app.audit.activity import Action
from app.db import Table


class AuditEvent(Table):
    """Only ids, and no foreign keys, so that it outlasts an erasure.

    Triggers refuse every change. A migration that makes SQLite rebuild the table must make them again.
    """

    __tablename__ = "audit_events"
    __table_args__ = (
        Index(None, "created_at", "id"),
        Index(None, "action", "created_at", "id"),
        Index(None, "account_id", "created_at", "id"),
        Index(None, "account_id", "action", "created_at", "id"),
        Index(None, "case_id", "created_at"),
        Index(None, "patient_id", "created_at"),
    )

    action: Mapped[str]
    way: Mapped[str]
    account_id: Mapped[uuid.UUID | None]
    os_user: Mapped[str | None]
    request_id: Mapped[str | None]
    case_id: Mapped[uuid.UUID | None]
    # Whose the case was at the time.
    patient_id: Mapped[uuid.UUID | None]
    # Anything else: its kind, and its id.
    subject: Mapped[str | None]
    subject_id: Mapped[uuid.UUID | None]


def is_erasure_of(patients: list[uuid.UUID] | Select[uuid.UUID]) -> ColumnElement[bool]:
    # IS TRUE keeps SQLite on the patient's index.
    return AuditEvent.patient_id.in_(patients) & (AuditEvent.action == Action.ERASED).is_(True)
