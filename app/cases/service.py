"""Reading cases. Every query starts from `_visible_to`."""

import uuid

from sqlalchemy import Select, select, tuple_
from sqlalchemy.orm import Session

from app.accounts.schemas import Caller
from app.cases.schemas import CasePage
from app.cases.tables import Case, CaseImage
from app.cases.views import shown_image, view_of
from app.errors import NotFoundError
from app.imaging.masks import SoftMask


def _visible_to(caller: Caller) -> Select[Case]:
    return select(Case) if caller.sees_every_case else select(Case).where(Case.owner_id == caller.id)


def get_case(db: Session, caller: Caller, case_id: uuid.UUID) -> Case:
    """Someone else's case is not found, so that its existence stays private too."""
    case = db.scalar(_visible_to(caller).where(Case.id == case_id))
    if case is None:
        raise NotFoundError("There is no such case.")
    return case


def last_site(db: Session, caller: Caller, lesion_id: uuid.UUID) -> str | None:
    """Where the lesion is, as far as the cases that the caller may see tell."""
    with_site = _visible_to(caller).where(Case.lesion_id == lesion_id, Case.site.is_not(None))
    return db.scalar(with_site.with_only_columns(Case.site).order_by(Case.created_at.desc()).limit(1))


def load_image(db: Session, caller: Caller, case_id: uuid.UUID, image_id: uuid.UUID | None) -> CaseImage:
    """With its thumbnail and mask. By default, the picture whose assessment the case shows."""
    case = get_case(db, caller, case_id)
    image = next((image for image in case.images if image.id == image_id), None) if image_id else shown_image(case)
    if image is None:
        raise NotFoundError("The case has no such picture.")
    db.refresh(image, ["thumbnail"])
    db.refresh(image.assessments[-1], ["soft_mask"])
    return image


def mask_of(image: CaseImage) -> SoftMask | None:
    stored = image.assessments[-1].soft_mask
    return SoftMask.from_png(stored) if stored else None


def list_cases(db: Session, caller: Caller, *, after: uuid.UUID | None, limit: int) -> CasePage:
    """Newest first. Paging from a case, not an offset, skips and repeats nothing as cases arrive."""
    query = _visible_to(caller).order_by(Case.created_at.desc(), Case.id.desc()).limit(limit + 1)
    if after:
        last = get_case(db, caller, after)
        query = query.where(tuple_(Case.created_at, Case.id) < (last.created_at, last.id))
    cases = db.scalars(query).all()
    following = str(cases[limit - 1].id) if len(cases) > limit else None
    return CasePage(items=[view_of(case) for case in cases[:limit]], next=following)
