import uuid
from typing import Any

from sqlalchemy import JSON, ForeignKey
from sqlalchemy.orm import Mapped, mapped_column, relationship

from app.accounts.tables import Account
from app.cases.tables import Case
from app.db import Table


class Batch(Table):
    __tablename__ = "batches"

    owner_id: Mapped[uuid.UUID] = mapped_column(ForeignKey(Account.id), index=True)
    from_archive: Mapped[bool]
    ignored_columns: Mapped[list[str]] = mapped_column(JSON)

    owner: Mapped[Account] = relationship(lazy="joined")


class BatchFile(Table):
    __tablename__ = "batch_files"

    batch_id: Mapped[uuid.UUID] = mapped_column(ForeignKey(Batch.id), index=True)
    position: Mapped[int]
    name: Mapped[str]
    state: Mapped[str] = mapped_column(index=True)
    # An `Entry`. Emptied once the file has had its turn, so that only the case names the patient.
    entry: Mapped[dict[str, Any]] = mapped_column(JSON)
    case_id: Mapped[uuid.UUID | None] = mapped_column(ForeignKey(Case.id, ondelete="CASCADE"), index=True)
    error_code: Mapped[str | None]
    error: Mapped[str | None]

    batch: Mapped[Batch] = relationship(lazy="joined", innerjoin=True)
    case: Mapped[Case | None] = relationship()

    @property
    def file_name(self) -> str:
        """Where the file waits for its turn."""
        return f"batches/{self.id}"
