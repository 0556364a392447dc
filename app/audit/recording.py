"""Writing the trail."""

import uuid
from collections.abc import Collection, Iterable
from typing import NamedTuple

from sqlalchemy import Uuid, column, insert, null, select, table, union_all
from sqlalchemy.orm import Session

from app.audit.activity import Action, Activity, current
from app.audit.tables import AuditEvent
from app.db import Database, now
from app.logs import request_id

# The packages that own these tables import this one.
CASES, LESIONS = (table(name, column("id", Uuid), column("patient_id", Uuid)) for name in ("cases", "lesions"))
PATIENTS = table("patients", column("id", Uuid))
IDS_AT_ONCE = 2000


class Entry(NamedTuple):
    action: Action
    case_id: uuid.UUID | None = None
    patient_id: uuid.UUID | None = None
    subject: str | None = None
    subject_id: uuid.UUID | None = None
    # For a sign-in, which comes before there is a caller.
    account_id: uuid.UUID | None = None


class Owner(NamedTuple):
    case_id: uuid.UUID | None
    patient_id: uuid.UUID | None


def record(db: Session, entries: Iterable[Entry]) -> None:
    """One statement, in the caller's transaction."""
    activity = current.get() or Activity("program")
    shared = {"created_at": now(), "way": activity.way, "os_user": activity.os_user}
    shared["request_id"] = request_id.get() or None
    if rows := [{**each._asdict(), **shared, "account_id": each.account_id or activity.account_id} for each in entries]:
        db.connection().execute(insert(AuditEvent), rows)
        db.info["is_recorded"] = True


def record_now(database: Database, *entries: Entry) -> None:
    """For what changes nothing. Call it before the data leaves."""
    with database.write() as db:
        record(db, entries)


def owners_of(db: Session, ids: Collection[uuid.UUID]) -> dict[uuid.UUID, Owner]:
    """For those ids that are a case's, a lesion's or a patient's."""
    listed = list(ids)
    found: dict[uuid.UUID, Owner] = {}
    for first in range(0, len(listed), IDS_AT_ONCE):
        part = listed[first : first + IDS_AT_ONCE]
        query = union_all(
            select(CASES.c.id, CASES.c.id.label("case_id"), CASES.c.patient_id).where(CASES.c.id.in_(part)),
            select(LESIONS.c.id, null(), LESIONS.c.patient_id).where(LESIONS.c.id.in_(part)),
            select(PATIENTS.c.id, null(), PATIENTS.c.id.label("patient_id")).where(PATIENTS.c.id.in_(part)),
        )
        found |= {each: Owner(case_id, patient_id) for each, case_id, patient_id in db.execute(query)}
    return found
