import uuid
from datetime import date, datetime
from typing import Annotated, Literal

from pydantic import BaseModel, Field

from app.cases.schemas import State
from app.diagnoses import Specimen
from app.typed_text import Day, Keyword, Line, Typed

UNASSIGNED = "-"


class Filters(Typed):
    q: Line | None = Field(None, description="Words from the patient, lesion, site or note, or a case id's start.")
    state: State | Literal["all"] = Field(State.UNREAD, description="`all` leaves out only voided cases.")
    triage: Literal["high", "suspicious", "declined", "low"] | None = None
    specimen: Specimen | None = None
    diagnosis: Annotated[Line, Keyword] | None = Field(None, description="The final one, or else the model's.")
    since: Day | None = Field(None, description="The first day of visit.")
    until: Day | None = None
    assignee: Line | None = Field(None, description=f"An account's name, or `{UNASSIGNED}` for nobody.")
    model_disagrees: bool = Field(False, description="Only where the final diagnosis is not the model's likeliest.")
    page: int = Field(1, ge=1, le=100_000)


class Item(BaseModel):
    """In blind mode the model's three fields are left out until the reader has answered."""

    id: uuid.UUID
    created_at: datetime
    visit_date: date
    patient_ref: str | None
    patient_issuer: str | None
    patient_name: str | None
    lesion_ref: str | None
    site: str | None
    specimen: Specimen
    state: State
    assignee: str | None
    final_diagnosis: str | None
    triage: str | None
    model_diagnosis: str | None
    malignancy: float | None


class Queue(BaseModel):
    count: int
    oldest: datetime


class Worklist(BaseModel):
    items: list[Item]
    has_more: bool
    queues: dict[str, Queue] = Field(description="Unread cases by triage, and disputed ones, whatever the filters.")


class Assignment(Typed):
    case_ids: list[uuid.UUID] = Field(min_length=1, max_length=200)
    assignee: Line | None = None
