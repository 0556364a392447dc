import uuid
from typing import Any

from sqlalchemy import JSON, CheckConstraint, ForeignKey, ForeignKeyConstraint, Index
from sqlalchemy.orm import Mapped, mapped_column, relationship

from app.accounts.tables import Account
from app.db import Table
from app.patients.tables import Lesion, Patient


class Case(Table):
    __tablename__ = "cases"
    __table_args__ = (
        ForeignKeyConstraint(["lesion_id", "patient_id"], [Lesion.id, Lesion.patient_id]),
        CheckConstraint("lesion_id IS NULL OR patient_id IS NOT NULL", "lesion_has_patient"),
        Index(None, "created_at", "id"),
        Index(None, "owner_id", "created_at", "id"),
    )

    owner_id: Mapped[uuid.UUID] = mapped_column(ForeignKey(Account.id))
    patient_id: Mapped[uuid.UUID | None] = mapped_column(ForeignKey(Patient.id), index=True)
    lesion_id: Mapped[uuid.UUID | None] = mapped_column(index=True)
    specimen: Mapped[str]
    # As they were given at this visit.
    site: Mapped[str | None]
    age: Mapped[float | None]
    sex: Mapped[str | None]

    owner: Mapped[Account] = relationship(lazy="joined")
    patient: Mapped[Patient | None] = relationship(lazy="joined")
    lesion: Mapped[Lesion | None] = relationship(lazy="joined", foreign_keys=[lesion_id])
    images: Mapped[list["CaseImage"]] = relationship(lazy="selectin", order_by="CaseImage.created_at")


class CaseImage(Table):
    __tablename__ = "images"

    case_id: Mapped[uuid.UUID] = mapped_column(ForeignKey(Case.id), index=True)
    sha256: Mapped[str]
    media_type: Mapped[str]
    # Of the upright picture; `orientation` is the EXIF code that made it so.
    width: Mapped[int]
    height: Mapped[int]
    orientation: Mapped[int]
    thumbnail: Mapped[bytes] = mapped_column(deferred=True)

    assessments: Mapped[list["StoredAssessment"]] = relationship(
        lazy="selectin", order_by="StoredAssessment.created_at"
    )

    @property
    def file_name(self) -> str:
        """By id and not by hash, so that removing one patient's picture never touches another's."""
        return f"originals/{self.id.hex[:2]}/{self.id}"


class StoredAssessment(Table):
    """Never changed: assessing a picture again adds a row."""

    __tablename__ = "assessments"

    image_id: Mapped[uuid.UUID] = mapped_column(ForeignKey(CaseImage.id), index=True)
    # The `Assessment` of the picture alone. Doubts about age or site are added when it is read.
    answer: Mapped[dict[str, Any]] = mapped_column(JSON)
    soft_mask: Mapped[bytes | None] = mapped_column(deferred=True)
