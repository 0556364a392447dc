import uuid
from datetime import datetime
from enum import StrEnum
from typing import Annotated, Self

from pydantic import BaseModel, ConfigDict, Field, HttpUrl, StringConstraints, model_validator

from app.accounts.schemas import AeTitle
from app.jobs.tables import JobState
from app.paging import Paging
from app.patients.service import CLINIC
from app.typed_text import Line, Reference, Typed


class Event(StrEnum):
    ASSESSED = "case.assessed"
    SIGNED = "case.signed"
    CORRECTED = "case.corrected"
    VOIDED = "case.voided"


class Kind(StrEnum):
    WEBHOOK = "webhook"
    ARCHIVE = "archive"


class NewWebhook(Typed):
    url: HttpUrl
    events: list[Event] = Field(default=list(Event), min_length=1, max_length=len(Event))
    sender: Line | None = Field(None, description="An account's name, to hear only of the cases that it sent.")

    @model_validator(mode="after")
    def _holds_no_password(self) -> Self:
        if self.url.username or self.url.password:
            raise ValueError("the address is shown with each delivery, so it cannot hold a name or password")
        return self


class NewArchive(Typed):
    host: Annotated[str, StringConstraints(strip_whitespace=True, pattern=r"^[A-Za-z0-9._:-]{1,200}$")]
    port: int = Field(ge=1, le=65_535)
    ae_title: AeTitle
    patient_issuer: Reference = Field(
        CLINIC, description="Whose patient numbers the archive uses. It also gets the cases that it sent itself."
    )


class DestinationView(BaseModel):
    model_config = ConfigDict(from_attributes=True)

    id: uuid.UUID
    created_at: datetime
    kind: Kind
    address: str
    events: list[Event]
    sender: str | None
    patient_issuer: str | None


class WebhookWithSecret(DestinationView):
    secret: str = Field(description="For checking signatures. It is not shown again.")


class Attempt(BaseModel):
    at: datetime
    outcome: str


class DeliveryView(BaseModel):
    id: uuid.UUID = Field(description="A webhook's `webhook-id`.")
    created_at: datetime
    destination_id: uuid.UUID
    address: str
    event: Event
    case_id: uuid.UUID
    state: JobState
    next_attempt_at: datetime | None
    attempts: list[Attempt]


class LogFilters(Paging):
    destination_id: uuid.UUID | None = None
    case_id: uuid.UUID | None = None
    state: JobState | None = None
