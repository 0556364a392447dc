"""Adds to every transaction the audit rows for what it changes. A new table is covered until it is listed here."""

from collections.abc import Iterator
from typing import Any

from sqlalchemy import event, inspect
from sqlalchemy.orm import Session

from app.audit.activity import Action, Activity, current
from app.audit.recording import Entry, owners_of, record
from app.db import Database

# Bookkeeping, and rows that only change along with one that is recorded.
UNRECORDED = {
    *("sessions", "sign_in_attempts", "setup_links", "jobs", "receipts", "case_readers", "scanned_tiles"),
    *("assessments", "batch_files", "deliveries", "archived_objects", "erasures"),
    *("model_patients", "model_comparisons", "snapshot_images"),
}
SUBJECTS = {
    "accounts": "account",
    "batches": "batch",
    "destinations": "destination",
    "models": "model",
    "snapshots": "snapshot",
}


def watch(database: Database) -> None:
    event.listen(database.writing, "after_flush", _collect)
    event.listen(database.writing, "before_commit", _write)
    event.listen(database.writing, "after_commit", _note_recorded)


def _collect(db: Session, _: object) -> None:
    if current.get():
        changed = [row for row in db.dirty if db.is_modified(row, include_collections=False)]
        for action, rows in ((Action.CREATED, db.new), (Action.CHANGED, changed), (Action.REMOVED, db.deleted)):
            db.info.setdefault("entries", set()).update(entry for row in rows for entry in _entries_for(row, action))


def _entries_for(row: Any, action: Action) -> Iterator[Entry]:
    match name := row.__tablename__:
        case "sessions" if action is Action.CREATED:
            yield Entry(Action.SIGNED_IN, account_id=row.account_id)
        case _ if name in UNRECORDED:
            pass
        case "model_switches":
            promotion = Action.OVERRODE_GATE if row.overridden else Action.PROMOTED
            yield Entry(Action.ROLLED_BACK if row.kind == "rollback" else promotion, None, None, "switch", row.id)
        case "api_keys":
            yield Entry(action, subject="key of account", subject_id=row.account_id)
        case "cases":
            # A move concerns the patient who loses the case too.
            for patient_id in (row.patient_id, *filter(None, inspect(row).attrs.patient_id.history.deleted)):
                yield Entry(action, row.id, patient_id)
        case "patients":
            yield Entry(action, patient_id=row.id)
        case _ if hasattr(row, "case_id"):
            yield Entry(Action.CHANGED, row.case_id)
        case _ if hasattr(row, "patient_id"):
            yield Entry(Action.CHANGED, patient_id=row.patient_id)
        case _:
            yield Entry(action, subject=SUBJECTS.get(name, name), subject_id=row.id)


def _write(db: Session) -> None:
    if activity := current.get():
        record(db, _condensed(db, db.info.pop("entries", set())))
        if activity.otherwise and not (activity.is_recorded or db.info.get("is_recorded")):
            record(db, [_as_asked(db, activity, activity.otherwise)])
            db.info["is_guessed"] = True


def _condensed(db: Session, entries: set[Entry]) -> set[Entry]:
    """One for each case, with its patient. An upload is one entry, however many rows it makes."""
    settled = {each.case_id for each in entries if each.patient_id or each.action is Action.CREATED}
    entries = {e for e in entries if not (e.case_id in settled and e == Entry(Action.CHANGED, e.case_id))}
    owners = owners_of(db, {each.case_id for each in entries if each.case_id and each.case_id not in settled})
    entries = {e._replace(patient_id=owners[e.case_id].patient_id) if e.case_id in owners else e for e in entries}
    with_cases = {each.patient_id for each in entries if each.case_id and each.patient_id}
    made = {each._replace(action=Action.CHANGED) for each in entries if each.action is Action.CREATED}
    return {each for each in entries - made if each.case_id or each.patient_id not in with_cases}


def _as_asked(db: Session, activity: Activity, action: Action) -> Entry:
    if not activity.asked:
        return Entry(action)
    name, asked_id = activity.asked[0]
    owner = owners_of(db, [asked_id]).get(asked_id)
    return Entry(action, *owner) if owner else Entry(action, subject=name.removesuffix("_id"), subject_id=asked_id)


def _note_recorded(db: Session) -> None:
    if (activity := current.get()) and db.info.get("is_guessed"):
        # The row may not name the patient whom the reply shows, so that is still to be recorded.
        activity.otherwise = None
    elif activity and db.info.get("is_recorded"):
        activity.is_recorded = True
