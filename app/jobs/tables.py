import uuid
from datetime import datetime
from enum import StrEnum
from typing import Any

from sqlalchemy import JSON, Index
from sqlalchemy.orm import Mapped, mapped_column

from app.db import Table, now


class JobState(StrEnum):
    QUEUED = "queued"
    RUNNING = "running"
    DONE = "done"
    FAILED = "failed"


class Job(Table):
    """Holds ids and no patient data, so that erasing a patient leaves nothing here."""

    __tablename__ = "jobs"
    __table_args__ = (Index(None, "kind", "state", "due_at"),)

    kind: Mapped[str]
    subject_id: Mapped[uuid.UUID] = mapped_column(index=True)
    arguments: Mapped[dict[str, Any]] = mapped_column(JSON)
    state: Mapped[str] = mapped_column(default=JobState.QUEUED)
    # When a worker may take it. While it runs, that is the end of its lease.
    due_at: Mapped[datetime] = mapped_column(default=now)
    # New each time that it is taken, so that a worker which has lost it can store nothing.
    lease: Mapped[uuid.UUID | None]
    progress: Mapped[float] = mapped_column(default=0)
    failures: Mapped[int] = mapped_column(default=0)
    # Leases that ran out since it last saved anything.
    crashes: Mapped[int] = mapped_column(default=0)
    error: Mapped[str | None]
