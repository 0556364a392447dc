import uuid
from datetime import datetime
from enum import StrEnum
from typing import Annotated, Any, Self

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    SerializerFunctionWrapHandler,
    field_validator,
    model_serializer,
    model_validator,
)

from app.diagnoses import Specimen
from app.inference.assessment import Assessment
from app.typed_text import Keyword, Line

OLDEST = 130


class Sex(StrEnum):
    FEMALE = "female"
    MALE = "male"
    OTHER = "other"
    UNKNOWN = "unknown"

    @classmethod
    def _missing_(cls, value: object) -> "Sex | None":
        # HL7 and DICOM send the initial.
        return next((sex for sex in cls if sex[0] == value), None)


class CaseDetails(BaseModel):
    """What is said of a case besides its pictures. A misspelt field is refused, not dropped."""

    model_config = ConfigDict(extra="forbid")

    specimen: Annotated[Specimen, Keyword] = Specimen.DERMOSCOPY
    patient_ref: Line | None = Field(None, description="The patient's number in the issuer's records.")
    patient_issuer: Line | None = Field(
        None, description="Whose records those are. By default `clinic`; for an integration key, `integration:NAME`."
    )
    lesion_ref: Line | None = Field(None, description="Names one of the patient's lesions across visits.")
    site: Line | None = Field(None, description="Where on the body, in English.")
    age: float | None = Field(None, ge=0, le=OLDEST, description="In years, at this visit.")
    sex: Annotated[Sex, Keyword] | None = None

    @model_validator(mode="before")
    @classmethod
    def _without_blanks(cls, fields: Any) -> Any:
        return {name: value for name, value in fields.items() if not isinstance(value, str) or value.strip()}

    @field_validator("age", mode="before")
    @classmethod
    def _with_decimal_point(cls, age: Any) -> Any:
        return age.replace(",", ".") if isinstance(age, str) else age

    @model_validator(mode="after")
    def _names_its_patient(self) -> Self:
        if (self.lesion_ref or self.patient_issuer) and not self.patient_ref:
            raise ValueError("a lesion reference or an issuer needs a patient reference too")
        return self


class ImageView(BaseModel):
    id: uuid.UUID
    width: int = Field(description="Of the upright picture, and so of its mask.")
    height: int
    media_type: str = Field(description="Of the original.")
    sha256: str = Field(description="Of the original.")
    assessment: Assessment


class CaseView(BaseModel):
    id: uuid.UUID
    created_at: datetime
    created_by: str
    specimen: Specimen
    patient_ref: str | None
    patient_issuer: str | None
    lesion_ref: str | None
    site: str | None
    age: float | None
    sex: Sex | None
    assessment: Assessment = Field(description="That of the most worrying picture.")
    image_id: uuid.UUID = Field(description="The picture that `assessment` is of.")
    images: list[ImageView]


class CasePage(BaseModel):
    items: list[CaseView]
    next: str | None = Field(description="Pass it as `cursor` for the next page. Null on the last page.")

    @model_serializer(mode="wrap")
    def _always_with_next(self, serialise: SerializerFunctionWrapHandler):  # type: ignore[no-untyped-def]
        # An annotation would replace this model's schema in the OpenAPI document.
        return {**serialise(self), "next": self.next}
