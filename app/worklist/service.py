import csv
import io
import uuid
from collections.abc import Iterator
from typing import Any

from sqlalchemy import ColumnElement, Select, case, func, select, tuple_
from sqlalchemy.orm import Session

from app.accounts.roles import Caller
from app.accounts.service import find_account, login_of
from app.accounts.tables import Account
from app.cases.blinding import has_answered, is_revealed
from app.cases.schemas import State
from app.cases.service import get_case, get_case_to_change
from app.cases.tables import Case
from app.db import Database
from app.errors import InvalidInputError
from app.inference.assessment import Status, Triage
from app.patients.tables import Lesion, Patient
from app.typed_text import as_cell, for_search
from app.worklist.schemas import UNASSIGNED, Assignment, Filters, Item, Queue, Worklist

PAGE_SIZE = 50
EXPORTED_AT_ONCE = 2000


def _conditions(caller: Caller, filters: Filters) -> Iterator[ColumnElement[bool]]:
    """A filter on the model's answer would give it away, so it matches only cases that show it."""
    revealed = is_revealed(caller)
    yield Case.state != State.VOIDED if filters.state == "all" else Case.state == filters.state
    for word in for_search(filters.q or "").split():
        yield Case.search_text.contains(word, autoescape=True)
    if filters.triage:
        yield (Case.triage == filters.triage) & revealed
    if filters.specimen:
        yield Case.specimen == filters.specimen
    if name := filters.diagnosis:
        yield (Case.final_diagnosis == name) | (
            Case.final_diagnosis.is_(None) & (Case.model_diagnosis == name) & revealed
        )
    if filters.since:
        yield Case.visit_date >= filters.since
    if filters.until:
        yield Case.visit_date <= filters.until
    if filters.assignee == UNASSIGNED:
        yield Case.assignee_id.is_(None)
    elif filters.assignee:
        yield Case.assignee_id == select(Account.id).filter_by(login=login_of(filters.assignee)).scalar_subquery()
    if filters.model_disagrees:
        yield (Case.final_diagnosis != Case.model_diagnosis) & revealed


def _order(caller: Caller, filters: Filters) -> list[Any]:
    """Unread cases go by risk and then by waiting time. Any others have no order here, and come newest first."""
    if filters.state not in (State.UNREAD, State.DISPUTED):
        return []
    return [Case.created_at] if caller.blind or filters.triage else [Case.urgency, Case.created_at]


def _matching(query: Select[Any], caller: Caller, filters: Filters) -> Select[Any]:
    return query.where(*_conditions(caller, filters)).order_by(*_order(caller, filters) or [Case.created_at.desc()])


def _items(caller: Caller) -> Select[Any]:
    shown = is_revealed(caller)
    columns = {
        "patient_ref": Patient.reference,
        "patient_issuer": Patient.issuer,
        "patient_name": func.coalesce(Patient.name, Case.patient_name),
        "lesion_ref": Lesion.reference,
        "assignee": Account.name,
        **{name: case((shown, getattr(Case, name))) for name in ("triage", "model_diagnosis", "malignancy")},
    }
    labelled: list[Any] = [
        columns[name].label(name) if name in columns else getattr(Case, name) for name in Item.model_fields
    ]
    return select(*labelled).select_from(Case).outerjoin(Case.patient).outerjoin(Case.lesion).outerjoin(Case.assignee)


def worklist(db: Session, caller: Caller, filters: Filters) -> Worklist:
    # Choosing the page first keeps the joins to its own rows.
    page = _matching(select(Case.id), caller, filters).offset((filters.page - 1) * PAGE_SIZE).limit(PAGE_SIZE + 1)
    ids = db.scalars(page).all()
    rows = {row.id: row for row in db.execute(_items(caller).where(Case.id.in_(ids)))}
    items = [Item.model_validate(rows[case_id]._mapping) for case_id in ids[:PAGE_SIZE]]
    return Worklist(items=items, has_more=len(ids) > PAGE_SIZE, queues=_queues(db, caller))


def _queues(db: Session, caller: Caller) -> dict[str, Queue]:
    unread = Case.state == State.UNREAD
    by_triage = {str(each): unread & (Case.triage == each) for each in (*Triage, Status.DECLINED)}
    lines = ({"unread": unread} if caller.blind else by_triage) | {"disputed": Case.state == State.DISPUTED}
    return {
        name: Queue(count=db.scalar(select(func.count()).select_from(Case).where(line)) or 0, oldest=oldest)
        for name, line in lines.items()
        if (oldest := db.scalar(select(func.min(Case.created_at)).where(line)))
    }


def next_to_read(db: Session, caller: Caller, filters: Filters, *, after: uuid.UUID) -> uuid.UUID | None:
    """The next in the worklist, wrapping round, that is not a colleague's and that the caller has yet to sign."""
    candidates = _matching(select(Case.id), caller, filters).where(
        Case.id != after, (Case.state == State.UNREAD) | ~has_answered(caller)
    )
    if not filters.assignee:
        candidates = candidates.where(Case.assignee_id.is_(None) | (Case.assignee_id == caller.id))
    current, order = get_case(db, caller, after), _order(caller, filters)
    place = tuple(getattr(current, column.key) for column in order)
    is_further = tuple_(*order) > place if order else Case.created_at < current.created_at
    found: uuid.UUID | None = db.scalar(candidates.where(is_further).limit(1)) or db.scalar(candidates.limit(1))
    return found


def assign(db: Session, caller: Caller, assignment: Assignment) -> None:
    account = find_account(db, assignment.assignee) if assignment.assignee else None
    if assignment.assignee and not (account and account.as_caller().is_reader and not account.disabled):
        raise InvalidInputError(f"There is no reader named {assignment.assignee}.")
    for case_id in assignment.case_ids:
        get_case_to_change(db, caller, case_id).assignee = account


def as_csv(database: Database, caller: Caller, filters: Filters) -> Iterator[str]:
    """Every page. The byte order mark is what makes Excel read UTF-8."""
    yield f"\ufeff{','.join(Item.model_fields)}\r\n"
    with database.read() as db:
        for rows in db.execute(_matching(_items(caller), caller, filters)).partitions(EXPORTED_AT_ONCE):
            text = io.StringIO()
            csv.writer(text).writerows(
                [as_cell(cell) if isinstance(cell, str) else cell for cell in row] for row in rows
            )
            yield text.getvalue()
