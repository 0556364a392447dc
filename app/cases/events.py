"""Telling other systems that a case has changed."""

from sqlalchemy import exists, select
from sqlalchemy.orm import Session
from sqlalchemy.orm.attributes import flag_modified

from app.cases.schemas import SIGNED_STATES, State
from app.cases.tables import Case
from app.deliveries.schemas import Event, Kind
from app.deliveries.service import list_destinations, queue
from app.deliveries.tables import Delivery


def announce(db: Session, case: Case, event: Event) -> None:
    """Call it in the transaction that makes the change, so that neither is ever stored without the other."""
    # A new review or assessment may leave the case's own row as it was, and `changed_at` moves with that row.
    flag_modified(case, "state")
    db.flush()
    if case.from_archive:
        return
    for destination in list_destinations(db):
        if destination.kind == Kind.WEBHOOK:
            is_due = event in destination.events and destination.account_id in (None, case.owner_id)
        else:
            was_sent = exists().where(Delivery.destination_id == destination.id, Delivery.case_id == case.id)
            is_due = case.state in SIGNED_STATES or bool(db.scalar(select(was_sent)))
        if is_due:
            queue(db, destination, case.id, event)


def announce_assessment(db: Session, case: Case) -> None:
    announce(db, case, Event.ASSESSED)


def announce_review(db: Session, case: Case) -> None:
    """One that leaves the readers in dispute takes a signed diagnosis back."""
    announce(db, case, Event.SIGNED if case.state in SIGNED_STATES else Event.CORRECTED)


def announce_correction(db: Session, case: Case) -> None:
    announce(db, case, Event.VOIDED if case.state == State.VOIDED else Event.CORRECTED)
