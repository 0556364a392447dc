import uuid

from sqlalchemy import ForeignKey
from sqlalchemy.orm import Mapped, mapped_column

from app.cases.tables import Case, CaseImage
from app.db import Table
from app.patients.tables import Patient
from app.registry.tables import RegisteredModel
from app.reviews.tables import Review


class Snapshot(Table):
    """The pictures and labels of one retraining, as they were when it began."""

    __tablename__ = "snapshots"

    specimen: Mapped[str]
    # Of its rows, which hold the pictures' own checksums.
    checksum: Mapped[str]
    # A digest of the starting model and the options. Only the same plan resumes it.
    plan: Mapped[str]
    # None until the retraining has ended.
    candidate: Mapped[str | None] = mapped_column(ForeignKey(RegisteredModel.version))


class SnapshotImage(Table):
    __tablename__ = "snapshot_images"

    snapshot_id: Mapped[uuid.UUID] = mapped_column(ForeignKey(Snapshot.id), index=True)
    image_id: Mapped[uuid.UUID] = mapped_column(ForeignKey(CaseImage.id), index=True)
    case_id: Mapped[uuid.UUID] = mapped_column(ForeignKey(Case.id))
    patient_id: Mapped[uuid.UUID] = mapped_column(ForeignKey(Patient.id), index=True)
    # The review that holds its corrected mask.
    mask_review_id: Mapped[uuid.UUID | None] = mapped_column(ForeignKey(Review.id))
    file_name: Mapped[str]
    sha256: Mapped[str]
    diagnosis: Mapped[str]
    split: Mapped[str]
