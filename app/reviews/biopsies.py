"""Results that are awaited from the laboratory, and the flag that keeps one from being missed."""

import uuid
from datetime import timedelta

from sqlalchemy import ColumnElement, Select, func, select
from sqlalchemy.orm import Session, contains_eager

from app.accounts.roles import Caller
from app.accounts.tables import Account
from app.cases.schemas import State
from app.cases.service import visible_to
from app.cases.tables import Case
from app.db import now, today
from app.diagnoses import Nature
from app.errors import ConflictError, NotFoundError
from app.patients.service import references_of
from app.reviews.final import nature_of, review_view
from app.reviews.schemas import BiopsyDetails, BiopsyView, OtherNature
from app.reviews.tables import Biopsy, Review
from app.typed_text import for_search

USUAL_WAIT, LONGEST_WAIT = timedelta(days=14), timedelta(days=365)
ALARMING = (Nature.MALIGNANT, OtherNature.INDETERMINATE)


def _key(specimen_number: str) -> str:
    return for_search(specimen_number).replace(" ", "")


def _live(caller: Caller | None = None) -> Select[Biopsy]:
    live = select(Biopsy).join(Biopsy.case).options(contains_eager(Biopsy.case)).where(Case.state != State.VOIDED)
    return live.where(visible_to(caller)) if caller else live


def is_flagged() -> ColumnElement[bool]:
    return Biopsy.acknowledged_at.is_(None) & (Biopsy.flagged_from <= today())


def count_flagged(db: Session) -> int:
    return db.scalar(select(func.count()).where(is_flagged())) or 0


def list_open(db: Session, caller: Caller) -> list[Biopsy]:
    """Flagged ones first, then those that are only awaited."""
    chosen = select(Biopsy.id).where(is_flagged()).union(select(Biopsy.id).where(Biopsy.resulted_at.is_(None)))
    found = db.scalars(_live(caller).where(Biopsy.id.in_(chosen)).order_by(Biopsy.due))
    return sorted(found, key=lambda biopsy: (not has_flag(biopsy), biopsy.resulted_at is None))


def biopsies_of(db: Session, case: Case) -> list[Biopsy]:
    return list(db.scalars(select(Biopsy).filter_by(case_id=case.id).order_by(Biopsy.created_at)))


def awaited_for(db: Session, case: Case) -> list[Biopsy]:
    return [biopsy for biopsy in biopsies_of(db, case) if biopsy.resulted_at is None]


def get_biopsy(db: Session, caller: Caller, biopsy_id: uuid.UUID) -> Biopsy:
    biopsy = db.scalar(_live(caller).where(Biopsy.id == biopsy_id))
    if biopsy is None:
        raise NotFoundError("There is no such biopsy.")
    return biopsy


def find_specimen(db: Session, caller: Caller, specimen_number: str, patient_ref: str | None) -> Biopsy:
    biopsy = db.scalar(_live(caller).where(Biopsy.specimen_key == _key(specimen_number)))
    if biopsy is None:
        raise NotFoundError(f"No biopsy has the specimen number {specimen_number}.")
    patient = biopsy.case.patient
    if patient_ref and not (patient and patient_ref in references_of(db, patient)):
        raise ConflictError(f"Specimen {specimen_number} is not that of patient {patient_ref}.")
    return biopsy


def ensure_awaited(db: Session, case: Case, details: BiopsyDetails) -> Biopsy:
    """A second reader who also asks for a biopsy means the same one, unless the number differs."""
    key = details.specimen_number and _key(details.specimen_number)
    same = (each for each in awaited_for(db, case) if not key or each.specimen_key in (None, key))
    biopsy = next(same, None) or Biopsy(id=uuid.uuid4(), case_id=case.id, due=today() + USUAL_WAIT)
    change(db, biopsy, details)
    db.add(biopsy)
    db.flush()
    return biopsy


def change(db: Session, biopsy: Biopsy, details: BiopsyDetails) -> None:
    if number := details.specimen_number:
        if db.scalar(_live().where(Biopsy.specimen_key == _key(number), Biopsy.id != biopsy.id)):
            raise ConflictError(f"Another biopsy has the specimen number {number}. Add its part, as in {number}-B.")
        biopsy.specimen_number, biopsy.specimen_key = number, _key(number)
    if biopsy.resulted_at is None and (biopsy.flagged_from is None or details.due not in (None, biopsy.due)):
        biopsy.due = details.due or biopsy.due
        # A new date does not stand in for acknowledging that the old one has passed.
        if not has_flag(biopsy):
            _flag_once_overdue(biopsy)


def _flag_once_overdue(biopsy: Biopsy) -> None:
    biopsy.flagged_from = min(biopsy.due, today() + LONGEST_WAIT) + timedelta(days=1)
    biopsy.acknowledged_at = biopsy.acknowledged_by = None


def attach_result(biopsy: Biopsy, result: Review) -> None:
    is_alarming = nature_of(result, biopsy.case.specimen) in ALARMING
    # A changed result is news to whoever acted on the first, in either direction.
    if is_alarming or biopsy.results:
        biopsy.flagged_from, biopsy.acknowledged_at, biopsy.acknowledged_by = today(), None, None
    elif not has_flag(biopsy):
        biopsy.flagged_from = None
    biopsy.resulted_at = now()
    biopsy.results.append(result)


def acknowledge(db: Session, biopsy: Biopsy, caller: Caller, *, result_id: uuid.UUID | None) -> None:
    """`result_id` is the result that the clinician saw, so that a newer one is never waved through."""
    if result_id != (biopsy.results[-1].id if biopsy.results else None):
        raise ConflictError("A result has arrived or changed since you looked. Reload, and acknowledge that one.")
    if not has_flag(biopsy):
        raise ConflictError("This biopsy is not flagged.")
    biopsy.acknowledged_at, biopsy.acknowledged_by = now(), db.get(Account, caller.id)
    if biopsy.resulted_at is None and biopsy.due >= today():
        # It was given more time, and is flagged again if that runs out.
        _flag_once_overdue(biopsy)


def has_flag(biopsy: Biopsy) -> bool:
    """`is_flagged`, for a loaded row."""
    return biopsy.acknowledged_at is None and biopsy.flagged_from is not None and biopsy.flagged_from <= today()


def biopsy_view(biopsy: Biopsy, caller: Caller) -> BiopsyView:
    case = biopsy.case
    return BiopsyView(
        id=biopsy.id,
        case_id=case.id,
        patient_ref=case.patient and case.patient.reference,
        patient_name=case.patient.name if case.patient and caller.is_reader else case.patient_name,
        specimen=case.specimen,
        specimen_number=biopsy.specimen_number,
        due=biopsy.due,
        overdue=biopsy.resulted_at is None and biopsy.due < today(),
        flagged=has_flag(biopsy),
        result=review_view(biopsy.results[-1], stands=True) if biopsy.results else None,
        acknowledged_by=biopsy.acknowledged_by and biopsy.acknowledged_by.name,
        acknowledged_at=biopsy.acknowledged_at,
    )
