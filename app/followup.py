"""A patient's and a lesion's visits over time, and the lesions that are due another look."""

from datetime import timedelta

from sqlalchemy import ColumnElement, select
from sqlalchemy.orm import Session, joinedload

from app.accounts.roles import Caller
from app.cases.schemas import CaseView, State
from app.cases.tables import Case
from app.cases.views import view_of
from app.db import today
from app.patients.schemas import LesionView, PatientView
from app.patients.tables import Lesion, Patient
from app.typed_text import Day, Typed

DUE_SOON = timedelta(days=30)
MOST_DUE = 200


class Timeline(LesionView):
    visits: list[CaseView]


class PatientRecord(PatientView):
    visits: list[CaseView]


class NextLook(Typed):
    next_look: Day | None = None


def _visits(db: Session, caller: Caller, which: ColumnElement[bool]) -> list[CaseView]:
    """Oldest first, by when the pictures were taken."""
    cases = db.scalars(select(Case).where(which))
    live = [case for case in cases if case.state != State.VOIDED]
    return [view_of(case, caller) for case in sorted(live, key=lambda case: (case.visit_date, case.created_at))]


def timeline_of(db: Session, caller: Caller, lesion: Lesion) -> Timeline:
    return Timeline(**dict(LesionView.model_validate(lesion)), visits=_visits(db, caller, Case.lesion_id == lesion.id))


def record_of(db: Session, caller: Caller, patient: Patient) -> PatientRecord:
    visits = _visits(db, caller, Case.patient_id == patient.id)
    return PatientRecord(**dict(PatientView.model_validate(patient)), visits=visits)


def lesions_due(db: Session) -> list[LesionView]:
    due = select(Lesion).where(Lesion.next_look <= today() + DUE_SOON).options(joinedload(Lesion.patient))
    return [LesionView.model_validate(lesion) for lesion in db.scalars(due.order_by(Lesion.next_look).limit(MOST_DUE))]
