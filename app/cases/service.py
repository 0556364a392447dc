"""Reading cases. Every query is limited by `visible_to`."""

import uuid

from sqlalchemy import ColumnElement, select, true
from sqlalchemy.orm import Session

from app.accounts.roles import Caller
from app.cases import blinding
from app.cases.mix_ups import notices_for
from app.cases.schemas import CaseFilters, CaseView, OtherIds, State
from app.cases.tables import Case, CaseImage
from app.cases.views import shown_image, view_of
from app.db import Database
from app.errors import ConflictError, ForbiddenError, NotFoundError
from app.imaging.masks import SoftMask
from app.paging import Page, page_of
from app.patients.tables import Patient


def visible_to(caller: Caller) -> ColumnElement[bool]:
    return true() if caller.sees_all_cases else Case.owner_id == caller.id


def get_case(db: Session, caller: Caller, case_id: uuid.UUID) -> Case:
    """Someone else's case is not found, so that its existence stays private too."""
    case = db.scalar(select(Case).where(Case.id == case_id, visible_to(caller)))
    if case is None:
        raise NotFoundError("There is no such case.")
    return case


def get_case_to_change(db: Session, caller: Caller, case_id: uuid.UUID, *, revision: int | None = None) -> Case:
    case = get_case(db, caller, case_id)
    if not (caller.is_reader or case.owner_id == caller.id):
        raise ForbiddenError("An integration can change only the cases that it sent.")
    if case.state == State.VOIDED:
        raise ConflictError("The case has been voided.")
    if revision not in (None, case.revision):
        raise ConflictError("Someone has changed this case since you opened it. Reload it, then try again.")
    return case


def full_view(db: Session, caller: Caller, case: Case) -> CaseView:
    db.flush()
    return view_of(case, caller).model_copy(update={"notices": notices_for(db, caller, case, visible_to(caller))})


def note_opening(database: Database, caller: Caller, case_id: uuid.UUID) -> None:
    """Writes only the first time, so that reading stays reading."""
    with database.read() as db:
        if not blinding.is_first_sight(get_case(db, caller, case_id), caller):
            return
    with database.write() as db:
        blinding.note_sight(get_case(db, caller, case_id), caller)


def last_location(db: Session, caller: Caller, lesion_id: uuid.UUID) -> tuple[str | None, str | None]:
    """The lesion's site and side, as far as the cases that the caller may see tell."""
    known = select(Case.site, Case.side).where(
        Case.lesion_id == lesion_id, Case.site.is_not(None), Case.state != State.VOIDED, visible_to(caller)
    )
    last = db.execute(known.order_by(Case.created_at.desc()).limit(1)).first()
    return (last.site, last.side) if last else (None, None)


def get_image(case: Case, caller: Caller, image_id: uuid.UUID | None) -> CaseImage:
    """By default, the picture whose assessment the case shows."""
    image = next((each for each in case.images if each.id == image_id), None) if image_id else shown_image(case, caller)
    if image is None:
        raise NotFoundError("The case has no such picture.")
    return image


def mask_of(image: CaseImage) -> SoftMask | None:
    stored = image.assessments[-1].soft_mask if image.assessments else None
    return SoftMask.from_png(stored) if stored else None


def evidence_of(case: Case, image: CaseImage, caller: Caller) -> bytes | None:
    return None if image.is_slide else _map_of(case, image, caller)


def heat_map_of(case: Case, image: CaseImage, caller: Caller) -> bytes | None:
    return _map_of(case, image, caller) if image.is_slide else None


def _map_of(case: Case, image: CaseImage, caller: Caller) -> bytes | None:
    return image.assessments[-1].evidence if image.assessments and not blinding.is_hidden(case, caller) else None


def list_cases(db: Session, caller: Caller, filters: CaseFilters) -> Page[CaseView]:
    own = filters.model_dump(include={*OtherIds.model_fields, "study_uid", "state"}, exclude_none=True)
    query, since = select(Case).filter_by(**own).where(visible_to(caller)), filters.changed_since
    patient = {"reference": filters.patient_ref, "issuer": filters.patient_issuer}
    if given := {name: value for name, value in patient.items() if value}:
        query = query.where(Case.patient_id.in_(select(Patient.id).filter_by(**given)))
    if since:
        query = query.where(Case.changed_at > since)
    elif not filters.state:
        query = query.where(Case.state != State.VOIDED)
    by = Case.changed_at if since else Case.created_at
    return page_of(db, query, filters, lambda case: view_of(case, caller), by=by, newest_first=not since)
