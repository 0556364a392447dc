"""Destinations, and the log of what was sent to them."""

import base64
import secrets
import uuid
from collections.abc import Callable
from functools import partial

from sqlalchemy import select
from sqlalchemy.orm import Session

from app.accounts.service import account_named
from app.db import Database, now
from app.deliveries.schemas import Attempt, DeliveryView, Event, Kind, LogFilters, NewArchive, NewWebhook
from app.deliveries.tables import Delivery, Destination
from app.errors import ConflictError, NotFoundError
from app.jobs.queue import Run, enqueue
from app.jobs.tables import Job, JobState
from app.jobs.worker import Handler, fit_to_show
from app.paging import Page, page_of

SECRET_PREFIX = "whsec_"
# Standard Webhooks' schedule: ten attempts over three days, which outlasts a weekend's outage.
RETRY_AFTER_SECONDS = (5, 300, 1800, *(hours * 3600 for hours in (2, 5, 10, 14, 20, 24)))
# What it returns or raises goes into the log.
Send = Callable[[Delivery], str]


def list_destinations(db: Session) -> list[Destination]:
    return list(db.scalars(select(Destination).order_by(Destination.created_at)))


def add_webhook(db: Session, new: NewWebhook) -> Destination:
    secret = SECRET_PREFIX + base64.b64encode(secrets.token_bytes(32)).decode()
    account = account_named(db, new.sender) if new.sender else None
    events = [event for event in Event if event in new.events]
    db.add(added := Destination(kind=Kind.WEBHOOK, url=str(new.url), secret=secret, account=account, events=events))
    db.flush()
    return added


def add_archive(db: Session, new: NewArchive) -> Destination:
    db.add(added := Destination(kind=Kind.ARCHIVE, events=list(Event), **new.model_dump()))
    db.flush()
    return added


def remove_destination(db: Session, destination_id: uuid.UUID) -> None:
    destination = db.get(Destination, destination_id)
    if destination is None:
        raise NotFoundError("There is no such destination.")
    db.delete(destination)


def queue(db: Session, destination: Destination, case_id: uuid.UUID, event: Event) -> None:
    """The job's kind is the destination's."""
    delivery = Delivery(id=uuid.uuid4(), destination=destination, case_id=case_id, event=event)
    delivery.job = enqueue(db, destination.kind, delivery.id)
    db.add(delivery)


def handler(database: Database, send: Send, *, at_once: int) -> Handler:
    return Handler(partial(_attempt, database, send), retry_after_seconds=RETRY_AFTER_SECONDS, at_once=at_once)


def _attempt(database: Database, send: Send, run: Run) -> None:
    with database.read() as db:
        delivery = db.get(Delivery, run.job.subject_id)
    if delivery is None:
        # Its destination or its case has been removed.
        return
    try:
        outcome = send(delivery)
    except Exception as error:
        with run.holding() as (db, _):
            _log(db, delivery.id, fit_to_show(error))
        raise
    with run.finishing() as db:
        _log(db, delivery.id, outcome)


def _log(db: Session, delivery_id: uuid.UUID, outcome: str) -> None:
    if delivery := db.get(Delivery, delivery_id):
        delivery.attempts = [*delivery.attempts, Attempt(at=now(), outcome=outcome).model_dump(mode="json")]


def send_again(db: Session, delivery_id: uuid.UUID) -> DeliveryView:
    delivery = db.get(Delivery, delivery_id)
    if delivery is None:
        raise NotFoundError("There is no such delivery.")
    job = db.get_one(Job, delivery.job_id, with_for_update=True, populate_existing=True)
    if job.state == JobState.RUNNING:
        raise ConflictError("It is being sent now.")
    job.state, job.due_at, job.failures, job.crashes = JobState.QUEUED, now(), 0, 0
    return _view(delivery)


def read_log(db: Session, filters: LogFilters) -> Page[DeliveryView]:
    query = select(Delivery).filter_by(**filters.model_dump(include={"destination_id", "case_id"}, exclude_none=True))
    if filters.state:
        query = query.where(Delivery.job_id.in_(select(Job.id).where(Job.kind.in_(Kind), Job.state == filters.state)))
    return page_of(db, query, filters, _view, newest_first=True, by=Delivery.created_at)


def _view(delivery: Delivery) -> DeliveryView:
    job = delivery.job
    return DeliveryView(
        id=delivery.id,
        created_at=delivery.created_at,
        destination_id=delivery.destination_id,
        address=delivery.destination.address,
        event=Event(delivery.event),
        case_id=delivery.case_id,
        state=JobState(job.state),
        next_attempt_at=job.due_at if job.state == JobState.QUEUED else None,
        attempts=list(map(Attempt.model_validate, delivery.attempts)),
    )
