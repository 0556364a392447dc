import uuid
from datetime import date, datetime

from sqlalchemy import ForeignKey, Index
from sqlalchemy.orm import Mapped, mapped_column, relationship

from app.accounts.tables import Account
from app.cases.tables import Case, CaseImage, StoredAssessment
from app.db import Table


class Biopsy(Table):
    __tablename__ = "biopsies"
    __table_args__ = (Index(None, "acknowledged_at", "flagged_from"),)

    case_id: Mapped[uuid.UUID] = mapped_column(ForeignKey(Case.id), index=True)
    specimen_number: Mapped[str | None]
    # The number without case or spaces, by which a result finds it.
    specimen_key: Mapped[str | None] = mapped_column(index=True)
    due: Mapped[date]
    resulted_at: Mapped[datetime | None] = mapped_column(index=True)
    # The day from which it needs a clinician's attention, unless one has acknowledged it.
    flagged_from: Mapped[date | None]
    acknowledged_at: Mapped[datetime | None]
    acknowledged_by_id: Mapped[uuid.UUID | None] = mapped_column(ForeignKey(Account.id))

    case: Mapped[Case] = relationship()
    acknowledged_by: Mapped[Account | None] = relationship(lazy="joined")
    results: Mapped[list["Review"]] = relationship(lazy="selectin", order_by="Review.created_at")


class Review(Table):
    """Never changed: an amendment is a new row that supersedes this one."""

    __tablename__ = "reviews"

    case_id: Mapped[uuid.UUID] = mapped_column(ForeignKey(Case.id), index=True)
    author_id: Mapped[uuid.UUID] = mapped_column(ForeignKey(Account.id))
    signing_round: Mapped[int]
    diagnosis: Mapped[str]
    other_text: Mapped[str | None]
    other_nature: Mapped[str | None]
    basis: Mapped[str]
    action: Mapped[str | None]
    note: Mapped[str | None]
    subtype: Mapped[str | None]
    breslow_mm: Mapped[float | None]
    biopsy_id: Mapped[uuid.UUID | None] = mapped_column(ForeignKey(Biopsy.id), index=True)
    supersedes: Mapped[uuid.UUID | None] = mapped_column(ForeignKey("reviews.id"), unique=True)
    reason: Mapped[str | None]
    blind: Mapped[bool]
    assessment_seen: Mapped[uuid.UUID | None] = mapped_column(ForeignKey(StoredAssessment.id))
    mask_image_id: Mapped[uuid.UUID | None] = mapped_column(ForeignKey(CaseImage.id))
    mask: Mapped[bytes | None] = mapped_column(deferred=True)

    author: Mapped[Account] = relationship(lazy="joined")
