import uuid
from typing import Any

from sqlalchemy import JSON, ForeignKey, Index
from sqlalchemy.orm import Mapped, mapped_column, relationship

from app.accounts.tables import Account
from app.db import Table
from app.jobs.tables import Job


class Destination(Table):
    __tablename__ = "destinations"

    kind: Mapped[str]
    events: Mapped[list[str]] = mapped_column(JSON)
    # A webhook's. Signing needs the secret itself, so it cannot be hashed.
    url: Mapped[str | None]
    secret: Mapped[str | None]
    account_id: Mapped[uuid.UUID | None] = mapped_column(ForeignKey(Account.id))
    # An archive's.
    host: Mapped[str | None]
    port: Mapped[int | None]
    ae_title: Mapped[str | None]
    patient_issuer: Mapped[str | None]

    account: Mapped[Account | None] = relationship(lazy="joined")

    @property
    def address(self) -> str:
        return self.url or f"{self.ae_title} at {self.host}:{self.port}"

    @property
    def sender(self) -> str | None:
        return self.account.name if self.account else None


class Delivery(Table):
    """One event on its way to one destination. Its job says how far it is."""

    __tablename__ = "deliveries"
    __table_args__ = (Index(None, "created_at", "id"), Index(None, "destination_id", "created_at", "id"))

    destination_id: Mapped[uuid.UUID] = mapped_column(ForeignKey(Destination.id, ondelete="CASCADE"))
    case_id: Mapped[uuid.UUID] = mapped_column(ForeignKey("cases.id", ondelete="CASCADE"), index=True)
    event: Mapped[str]
    job_id: Mapped[uuid.UUID] = mapped_column(ForeignKey(Job.id, ondelete="CASCADE"), index=True)
    attempts: Mapped[list[dict[str, str]]] = mapped_column(JSON, default=list)

    destination: Mapped[Destination] = relationship(lazy="joined", innerjoin=True)
    job: Mapped[Job] = relationship(lazy="joined", innerjoin=True)


class ArchivedObject(Table):
    """A DICOM object that an archive may hold, with what a note that withdraws it must say."""

    __tablename__ = "archived_objects"

    destination_id: Mapped[uuid.UUID] = mapped_column(ForeignKey(Destination.id, ondelete="CASCADE"))
    case_id: Mapped[uuid.UUID] = mapped_column(ForeignKey("cases.id", ondelete="CASCADE"), index=True)
    sop_instance_uid: Mapped[str]
    # As DICOM JSON. It names the patient under whom the object was filed.
    header: Mapped[dict[str, Any]] = mapped_column(JSON)
