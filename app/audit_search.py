"""Searching the audit trail."""

import uuid
from collections.abc import Sequence
from contextlib import suppress
from datetime import date, datetime, time, timedelta

from pydantic import BaseModel, ConfigDict, Field
from sqlalchemy import ColumnElement, exists, select, union_all
from sqlalchemy.orm import Session

from app.accounts.service import account_named
from app.accounts.tables import Account
from app.audit.activity import Action
from app.audit.recording import Entry, record_now
from app.audit.tables import AuditEvent, is_erasure_of
from app.cases.tables import Case
from app.db import Database
from app.errors import NotFoundError
from app.paging import Page, Paging, page_of
from app.patients.service import get_patient, records_of
from app.patients.tables import Patient
from app.registry.tables import RegisteredModel, Switch
from app.typed_text import Day, Line, Reference

EARLIEST, LATEST = date(1971, 1, 1), date(9000, 1, 1)


class AuditFilters(Paging):
    person: Line | None = Field(None, description="An account's name.")
    case_id: uuid.UUID | None = None
    patient: Reference | None = Field(None, description="An id, or a reference of any issuer. Once erased, the id.")
    action: Action | None = None
    since: Day | None = Field(None, description="By the server's time zone.")
    until: Day | None = Field(None, description="That day included.")


class AuditView(BaseModel):
    model_config = ConfigDict(from_attributes=True)

    id: uuid.UUID
    created_at: datetime
    action: Action
    way: str = Field(description="The route, command or job.")
    account_id: uuid.UUID | None
    person: str | None = Field(None, description="The account's name.")
    os_user: str | None = Field(description="Who ran the command.")
    request_id: str | None = Field(description="As in the server's log, which has the client's address.")
    case_id: uuid.UUID | None
    patient_id: uuid.UUID | None
    subject: str | None = Field(description="The kind of anything else that it concerns.")
    subject_id: uuid.UUID | None
    subject_name: str | None = Field(None, description="An account's name, or a model's version.")


def search(database: Database, filters: AuditFilters) -> Page[AuditView]:
    """Newest first. The search is itself recorded."""
    with database.read() as db:
        patients = _patient_ids(db, filters.patient) if filters.patient else []
        query = select(AuditEvent).where(*_conditions(db, filters, patients))
        page = page_of(db, query, filters, AuditView.model_validate, by=AuditEvent.created_at, newest_first=True)
        names = _names(db, {each for item in page.items for each in (item.account_id, item.subject_id) if each})
    for item in page.items:
        item.person, item.subject_name = names.get(item.account_id), names.get(item.subject_id)
    sought: Sequence[uuid.UUID | None] = patients or [None]
    record_now(database, *[Entry(Action.SEARCHED, filters.case_id, each) for each in sought])
    return page


def _conditions(db: Session, filters: AuditFilters, patients: list[uuid.UUID]) -> list[ColumnElement[bool]]:
    narrow, broad = [], []
    if filters.case_id:
        narrow.append(AuditEvent.case_id == filters.case_id)
    if patients:
        narrow.append(_concerns(db, patients))
    if filters.person:
        broad.append(AuditEvent.account_id == account_named(db, filters.person).id)
    if filters.action:
        broad.append(AuditEvent.action == filters.action)
    if filters.since:
        broad.append(AuditEvent.created_at >= _start_of(filters.since))
    if filters.until:
        broad.append(AuditEvent.created_at < _start_of(filters.until, days_later=1))
    # IS TRUE keeps SQLite, which has no statistics, from choosing an index that leads to millions of rows.
    return [*narrow, *(each.is_(True) for each in broad)] if narrow else broad


def _start_of(day: date, days_later: int = 0) -> datetime:
    return datetime.combine(min(max(day, EARLIEST), LATEST) + timedelta(days_later), time()).astimezone()


def _patient_ids(db: Session, typed: str) -> list[uuid.UUID]:
    ids = list(db.scalars(select(Patient.id).filter_by(reference=typed)))
    with suppress(ValueError):
        # A reference can have an id's shape too, and must not get into the trail as one.
        if db.get(Patient, given := uuid.UUID(typed)) or db.scalar(select(exists().where(is_erasure_of([given])))):
            ids.append(given)
    if not ids:
        raise NotFoundError("No patient has that reference. An erased patient is found by the id under Erasures.")
    return ids


def _concerns(db: Session, ids: list[uuid.UUID]) -> ColumnElement[bool]:
    """With the records that were merged, and with what befell a case before it was given its patient."""
    known = db.scalars(select(Patient.id).where(Patient.id.in_(ids))).all()
    patients = {record.id for each in known for record in records_of(db, get_patient(db, each))}
    cases = set(db.scalars(select(Case.id).where(Case.patient_id.in_(patients))))
    if erased := [each for each in ids if each not in known]:
        # Only the erasure's own rows still tell which records and cases were theirs.
        erasures = db.scalars(select(AuditEvent.subject_id).where(is_erasure_of(erased)).distinct()).all()
        for row in db.scalars(
            select(AuditEvent).filter_by(action=Action.ERASED).where(AuditEvent.subject_id.in_(erasures))
        ):
            patients.update(filter(None, [row.patient_id]))
            cases.update(filter(None, [row.case_id]))
    return AuditEvent.patient_id.in_(patients) | AuditEvent.case_id.in_(cases)


def _names(db: Session, ids: set[uuid.UUID]) -> dict[uuid.UUID | None, str | None]:
    named = (Account.name, RegisteredModel.version, Switch.version)
    query = union_all(*(select(each.class_.id, each).where(each.class_.id.in_(ids)) for each in named))
    return {row[0]: row[1] for row in db.execute(query)}
