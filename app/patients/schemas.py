import uuid
from datetime import date
from typing import Annotated, Self

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, model_validator

from app.db import today
from app.typed_text import Day, Line, Reference, Typed


def _has_happened(day: date) -> date:
    if not date(1890, 1, 1) <= day <= today():
        raise ValueError("nobody alive was born then")
    return day


BirthDate = Annotated[Day, AfterValidator(_has_happened)]


class Identity(Typed):
    """Whose case it is, and of which lesion."""

    patient_ref: Reference | None = Field(None, description="The patient's number in the issuer's records.")
    patient_issuer: Reference | None = Field(
        None, description="Whose records those are. By default `clinic`; for an integration, its own."
    )
    patient_name: Line | None = None
    birth_date: BirthDate | None = None
    lesion_ref: Reference | None = Field(None, description="Names one of the patient's lesions across visits.")

    @model_validator(mode="after")
    def _names_its_patient(self) -> Self:
        if (self.lesion_ref or self.patient_issuer) and not self.patient_ref:
            raise ValueError("a lesion reference or an issuer needs a patient reference too")
        return self


class PatientView(BaseModel):
    model_config = ConfigDict(from_attributes=True)

    id: uuid.UUID
    issuer: str
    reference: str
    name: str | None
    birth_date: date | None
    training_opt_out: bool


class TrainingChoice(Typed):
    opt_out: bool = Field(description="True keeps the patient's cases out of every later retraining.")


class LesionView(BaseModel):
    model_config = ConfigDict(from_attributes=True)

    id: uuid.UUID
    reference: str
    next_look: date | None
    patient: PatientView
