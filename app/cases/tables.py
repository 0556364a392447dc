import uuid
from datetime import date, datetime
from typing import Any, Self

from sqlalchemy import (
    JSON,
    CheckConstraint,
    DateTime,
    ForeignKey,
    ForeignKeyConstraint,
    Index,
    UniqueConstraint,
    false,
    func,
    select,
)
from sqlalchemy.engine.default import DefaultExecutionContext
from sqlalchemy.orm import Mapped, mapped_column, relationship

from app.accounts.tables import Account
from app.cases.schemas import ImageKind
from app.db import Table, now
from app.inference.assessor import Result
from app.jobs.tables import Job
from app.paging import EPOCH, TICK
from app.patients.tables import Lesion, Patient


def _next_change(context: DefaultExecutionContext) -> datetime:
    """Later than every change that has committed, whatever this host's clock says, so that a poller misses none."""
    latest = context.connection.scalar(select(func.max(Case.changed_at))) or EPOCH
    return max(now(), latest + TICK)


class Case(Table):
    __tablename__ = "cases"
    __table_args__ = (
        # Deferred, because a merge changes the patient on both sides.
        ForeignKeyConstraint(
            ["lesion_id", "patient_id"], [Lesion.id, Lesion.patient_id], deferrable=True, initially="DEFERRED"
        ),
        CheckConstraint("lesion_id IS NULL OR patient_id IS NOT NULL", "lesion_has_patient"),
        Index(None, "created_at", "id"),
        Index(None, "owner_id", "created_at", "id"),
        Index(None, "changed_at", "id"),
        Index(None, "owner_id", "changed_at", "id"),
        Index(None, "state", "created_at"),
        Index(None, "state", "urgency", "created_at"),
        Index(None, "state", "triage", "created_at"),
    )

    owner_id: Mapped[uuid.UUID] = mapped_column(ForeignKey(Account.id))
    assignee_id: Mapped[uuid.UUID | None] = mapped_column(ForeignKey(Account.id))
    patient_id: Mapped[uuid.UUID | None] = mapped_column(ForeignKey(Patient.id), index=True)
    lesion_id: Mapped[uuid.UUID | None] = mapped_column(index=True)
    specimen: Mapped[str]
    changed_at: Mapped[datetime] = mapped_column(default=_next_change, onupdate=_next_change)
    from_archive: Mapped[bool] = mapped_column(default=False, server_default=false())
    # Counts the changes that a reader must have seen before signing.
    revision: Mapped[int] = mapped_column(default=1)
    # Counts moves between patients. A review signs the case only within its own round.
    signing_round: Mapped[int] = mapped_column(default=1)

    # Derived by `summary.refresh`, so that the worklist reads one table.
    triage: Mapped[str]
    urgency: Mapped[int]
    malignancy: Mapped[float | None]
    model_diagnosis: Mapped[str | None]
    visit_date: Mapped[date]
    search_text: Mapped[str]
    # Derived from the reviews.
    state: Mapped[str]
    final_diagnosis: Mapped[str | None]

    accession: Mapped[str | None] = mapped_column(index=True)
    encounter_id: Mapped[str | None] = mapped_column(index=True)
    external_id: Mapped[str | None] = mapped_column(index=True)
    study_uid: Mapped[str | None] = mapped_column(index=True)
    tracking_uid: Mapped[str | None]

    # As they were given at this visit. The name and birth date may differ from the patient's.
    patient_name: Mapped[str | None]
    birth_date: Mapped[date | None]
    age: Mapped[float | None]
    sex: Mapped[str | None]
    site: Mapped[str | None]
    side: Mapped[str | None]
    diameter_mm: Mapped[float | None]
    reported_change: Mapped[str | None]
    note: Mapped[str | None]
    captured_at: Mapped[datetime | None] = mapped_column(DateTime)

    owner: Mapped[Account] = relationship(lazy="joined", foreign_keys=[owner_id])
    assignee: Mapped[Account | None] = relationship(lazy="joined", foreign_keys=[assignee_id])
    patient: Mapped[Patient | None] = relationship(lazy="joined")
    lesion: Mapped[Lesion | None] = relationship(lazy="joined", foreign_keys=[lesion_id])
    images: Mapped[list["CaseImage"]] = relationship(lazy="selectin", order_by="CaseImage.created_at")
    readers: Mapped[list["CaseReader"]] = relationship(lazy="selectin")


class CaseImage(Table):
    __tablename__ = "images"

    case_id: Mapped[uuid.UUID] = mapped_column(ForeignKey(Case.id), index=True)
    kind: Mapped[str]
    sha256: Mapped[str]
    # Of the decoded picture, so that a copy with other metadata is known too.
    fingerprint: Mapped[str] = mapped_column(index=True)
    media_type: Mapped[str]
    # Of a picture that came by STOW-RS or C-STORE.
    sop_instance_uid: Mapped[str | None] = mapped_column(index=True, unique=True)
    # Of the upright picture; `orientation` is the EXIF code that made it so.
    width: Mapped[int]
    height: Mapped[int]
    orientation: Mapped[int]
    mm_per_pixel: Mapped[float | None]
    thumbnail: Mapped[bytes] = mapped_column(deferred=True)
    is_slide: Mapped[bool] = mapped_column(default=False)
    # The files that make up the `Slide`. None are known until it has been prepared.
    slide_files: Mapped[list[str]] = mapped_column(JSON, default=list)
    job_id: Mapped[uuid.UUID | None] = mapped_column(ForeignKey(Job.id))

    job: Mapped[Job | None] = relationship(lazy="joined")
    assessments: Mapped[list["StoredAssessment"]] = relationship(
        lazy="selectin", order_by="StoredAssessment.created_at"
    )

    @property
    def file_name(self) -> str:
        """By id and not by hash, so that removing one patient's picture never touches another's."""
        name = f"originals/{self.id.hex[:2]}/{self.id}"
        # OpenSlide joins a DICOM file with others of its series that lie beside it, so each has a folder to itself.
        return f"{name}/original" if self.kind == ImageKind.HISTOLOGY else name

    @property
    def is_viewable(self) -> bool:
        return not self.is_slide or bool(self.slide_files)

    @property
    def pyramid_name(self) -> str:
        return f"pyramids/{self.id.hex[:2]}/{self.id}"


class StoredAssessment(Table):
    """Never changed: assessing a picture again adds a row."""

    __tablename__ = "assessments"

    image_id: Mapped[uuid.UUID] = mapped_column(ForeignKey(CaseImage.id), index=True)
    # The `Assessment` of the picture alone. Doubts about age or site are added when it is read.
    answer: Mapped[dict[str, Any]] = mapped_column(JSON)
    soft_mask: Mapped[bytes | None] = mapped_column(deferred=True)
    # For a slide, its heat map.
    evidence: Mapped[bytes | None] = mapped_column(deferred=True)
    screen_distance: Mapped[float | None]

    @classmethod
    def of(cls, result: Result) -> Self:
        return cls(
            id=uuid.uuid4(),
            answer=result.assessment.model_dump(mode="json", exclude_none=True),
            soft_mask=result.mask.to_png() if result.mask else None,
            evidence=result.evidence_png,
            screen_distance=result.screen_distance,
        )


class ScannedTiles(Table):
    """A run of tiles from a slide's latest scan. They are saved as it goes, so that it can resume."""

    __tablename__ = "scanned_tiles"
    __table_args__ = (UniqueConstraint("image_id", "end"),)

    image_id: Mapped[uuid.UUID] = mapped_column(ForeignKey(CaseImage.id))
    model_version: Mapped[str]
    # One past the number of its last tile.
    end: Mapped[int]
    tiles: Mapped[list[dict[str, Any]]] = mapped_column(JSON)


class CaseReader(Table):
    """Someone who has been shown the model's answer for a case, or has given their own."""

    __tablename__ = "case_readers"
    __table_args__ = (UniqueConstraint("case_id", "account_id"),)

    case_id: Mapped[uuid.UUID] = mapped_column(ForeignKey(Case.id))
    account_id: Mapped[uuid.UUID] = mapped_column(ForeignKey(Account.id))
    has_answered: Mapped[bool] = mapped_column(default=False)


class Correction(Table):
    """What was changed about a case after intake, by whom and why."""

    __tablename__ = "corrections"

    case_id: Mapped[uuid.UUID] = mapped_column(ForeignKey(Case.id), index=True)
    author_id: Mapped[uuid.UUID] = mapped_column(ForeignKey(Account.id))
    kind: Mapped[str]
    reason: Mapped[str | None]
    # Each field's value before and after.
    changes: Mapped[dict[str, list[str | None]]] = mapped_column(JSON)

    author: Mapped[Account] = relationship(lazy="joined")


class Receipt(Table):
    """An `Idempotency-Key` that has been used, and the case or batch that it made."""

    __tablename__ = "receipts"
    __table_args__ = (UniqueConstraint("account_id", "key_hash"),)

    account_id: Mapped[uuid.UUID] = mapped_column(ForeignKey(Account.id))
    key_hash: Mapped[str]
    request_hash: Mapped[str]
    subject_id: Mapped[uuid.UUID]
