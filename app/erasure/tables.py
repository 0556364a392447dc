import uuid
from datetime import datetime

from sqlalchemy import JSON
from sqlalchemy.orm import Mapped, mapped_column

from app.db import Table


class Erasure(Table):
    """Commits with the removal of the rows, and says which files must follow. Like the audit trail, it holds ids."""

    __tablename__ = "erasures"

    patient_id: Mapped[uuid.UUID | None]
    case_ids: Mapped[list[str]] = mapped_column(JSON)
    models: Mapped[list[str]] = mapped_column(JSON)
    files: Mapped[list[str]] = mapped_column(JSON)
    # Patterns within each host's data folder.
    local_paths: Mapped[list[str]] = mapped_column(JSON)
    # Pictures that are another patient's now, and whose DICOM header names this one.
    misnamed_images: Mapped[list[str]] = mapped_column(JSON)
    finished_at: Mapped[datetime | None]
