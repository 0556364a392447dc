"""Blind second reads of a random few `low` cases. A missed cancer is seldom biopsied, so only these would show it."""

import uuid
from dataclasses import replace
from datetime import timedelta

from sqlalchemy import ColumnElement, Select, and_, exists, func, or_, select
from sqlalchemy.orm import Session

from app.accounts.roles import Caller
from app.cases.schemas import State
from app.cases.tables import Case, CaseReader
from app.db import now
from app.diagnoses import Specimen
from app.errors import ConflictError
from app.inference.assessment import Triage
from app.reviews import signing
from app.reviews.schemas import Basis, NewReview, Opinion, ReviewView
from app.reviews.tables import Review

LOW_SHARE = 0.05
# Others are mixed in, or being asked would itself tell the reader the model's answer.
OTHER_SHARE = 0.02
OFFERED_FOR = timedelta(days=90)


def _drawn(share: float) -> ColumnElement[bool]:
    """A case's id is random, so the lowest ids are a fair sample that needs no table and no job."""
    return Case.id < uuid.UUID(int=int(share * (2**128 - 1)))


def _waiting() -> Select[Case]:
    readers = select(func.count(Review.author_id.distinct())).where(Review.case_id == Case.id).scalar_subquery()
    return select(Case).where(
        or_(
            and_(Case.triage == Triage.LOW, _drawn(LOW_SHARE)),
            and_(Case.triage.in_([Triage.SUSPICIOUS, Triage.HIGH]), _drawn(OTHER_SHARE)),
        ),
        Case.specimen == Specimen.DERMOSCOPY,
        Case.state == State.SIGNED,
        ~Case.from_archive,
        Case.created_at > now() - OFFERED_FOR,
        readers == 1,
        ~exists().where(Review.case_id == Case.id, Review.basis == Basis.HISTOPATHOLOGY),
    )


def _waiting_for(caller: Caller) -> Select[Case]:
    return _waiting().where(~exists().where(CaseReader.case_id == Case.id, CaseReader.account_id == caller.id))


def count_waiting(db: Session) -> int:
    return db.scalar(_waiting().with_only_columns(func.count(Case.id))) or 0


def next_for(db: Session, caller: Caller) -> Case | None:
    """The oldest that this reader has never opened."""
    return db.scalar(_waiting_for(caller).order_by(Case.created_at).limit(1))


def sign_blind(db: Session, caller: Caller, case_id: uuid.UUID, opinion: Opinion) -> ReviewView:
    """An ordinary review, so that a differing one sends the case to the readers' dispute queue."""
    if db.scalar(_waiting_for(caller).where(Case.id == case_id)) is None:
        raise ConflictError("This case no longer waits for a blind read from you. Reload the page.")
    review = NewReview(basis=Basis.CLINICAL, **opinion.model_dump())
    return signing.sign(db, replace(caller, blind=True), case_id, review)
