"""Records which cases and patients a reply shows."""

import uuid
from collections.abc import Mapping
from datetime import timedelta

from sqlalchemy import select
from sqlalchemy.orm import Session

from app.audit.activity import Action
from app.audit.recording import IDS_AT_ONCE, Entry, owners_of, record_now
from app.audit.tables import AuditEvent
from app.db import Database, now

# A page asks for dozens of pictures or tiles, and a program polls.
SAME_LOOK = timedelta(minutes=5)


def record_shown(database: Database, account_id: uuid.UUID, shown: Mapping[uuid.UUID, Action]) -> None:
    """`shown` may hold ids of any kind. Every export is recorded, and a repeated look is not."""
    with database.read() as db:
        entries = {Entry(shown[each], *owner) for each, owner in owners_of(db, shown).items()}
        with_cases = {each.patient_id for each in entries if each.case_id}
        entries = {e for e in entries if e.case_id or e.action is Action.VIEWED or e.patient_id not in with_cases}
        entries -= _recent(db, account_id, [each for each in entries if each.action is not Action.EXPORTED])
    if entries:
        record_now(database, *entries)


def _recent(db: Session, account_id: uuid.UUID, looks: list[Entry]) -> set[Entry]:
    # Written so that only the case's or the patient's index can be chosen: one account may have millions of rows.
    recent = select(AuditEvent.action, AuditEvent.case_id, AuditEvent.patient_id).where(
        AuditEvent.created_at > now() - SAME_LOOK, (AuditEvent.account_id == account_id).is_(True)
    )
    cases, patients = [e.case_id for e in looks if e.case_id], [e.patient_id for e in looks if not e.case_id]
    return {
        Entry(Action(action), case_id, patient_id)
        for column, ids in ((AuditEvent.case_id, cases), (AuditEvent.patient_id, patients))
        for first in range(0, len(ids), IDS_AT_ONCE)
        for action, case_id, patient_id in db.execute(recent.where(column.in_(ids[first : first + IDS_AT_ONCE])))
    }
