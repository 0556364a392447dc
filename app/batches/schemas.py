import uuid
from datetime import datetime
from enum import StrEnum
from typing import Annotated, Literal

from pydantic import BaseModel, Field

from app.cases.schemas import CaseDetails, ImageDetails
from app.diagnoses import Specimen
from app.inference.assessment import Assessment, Notice
from app.reviews.schemas import Basis, Opinion
from app.typed_text import Keyword, Reference, Typed

MOST_FILES = 500


class FileState(StrEnum):
    PENDING = "pending"
    STORED = "stored"
    FAILED = "failed"


class BatchOptions(Typed):
    specimen: Annotated[Specimen, Keyword] = Field(Specimen.DERMOSCOPY, description="Where the table names none.")
    patient_issuer: Reference | None = Field(None, description="Where the table names none.")
    from_archive: bool = Field(
        False, description="Old cases, each with its diagnosis. They skip the worklist, webhooks and forwarding."
    )


class OldDiagnosis(Opinion):
    basis: Annotated[Basis, Keyword] = Basis.CLINICAL


class Details(CaseDetails, ImageDetails):
    pass


class Entry(BaseModel):
    """What is said of one file."""

    details: Details
    diagnosis: OldDiagnosis | None = None


class FileResult(BaseModel):
    name: str
    state: FileState
    case_id: uuid.UUID | None
    assessment: Assessment | None
    error: Notice | None


class BatchView(BaseModel):
    id: uuid.UUID
    created_at: datetime
    state: Literal["pending", "done"] = Field(description="`done` once every file is stored or has failed.")
    from_archive: bool
    counts: dict[FileState, int]
    ignored_columns: list[str] = Field(description="The table's columns that were not read.")
    files: list[FileResult] = Field(description="In the order in which they were sent.")
