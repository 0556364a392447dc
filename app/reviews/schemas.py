import uuid
from datetime import date, datetime
from enum import StrEnum
from typing import Annotated, Self

from pydantic import Base64Bytes, BaseModel, Field, computed_field, model_validator

from app.diagnoses import OTHER
from app.typed_text import Day, Keyword, Line, Number, Paragraphs, Reference, Typed


class Basis(StrEnum):
    CLINICAL = "clinical"
    FOLLOW_UP = "follow_up"
    CONSENSUS = "consensus"
    HISTOPATHOLOGY = "histopathology"


class Action(StrEnum):
    DISCHARGE = "discharge"
    MONITOR = "monitor"
    TREAT = "treat"
    REFER = "refer"
    BIOPSY = "biopsy"
    EXCISE = "excise"


class OtherNature(StrEnum):
    BENIGN = "benign"
    INDETERMINATE = "indeterminate"
    MALIGNANT = "malignant"


TAKES_TISSUE = (Action.BIOPSY, Action.EXCISE)


class Opinion(Typed):
    diagnosis: Annotated[Line, Keyword] = Field(description="One of the specimen's diagnoses, or `other`.")
    other_text: Line | None = Field(None, description="With `other`: what it is.")
    other_nature: Annotated[OtherNature, Keyword] | None = Field(None, description="With `other`.")
    subtype: Line | None = None
    breslow_mm: Number | None = Field(None, ge=0, le=100)
    note: Paragraphs | None = None
    reason: Line | None = Field(None, description="Why an earlier diagnosis is amended.")

    @model_validator(mode="after")
    def _other_is_described(self) -> Self:
        if self.diagnosis == OTHER and not (self.other_text and self.other_nature):
            raise ValueError("`other` needs other_text, and other_nature: benign, indeterminate or malignant")
        if self.diagnosis != OTHER and (self.other_text or self.other_nature):
            raise ValueError("other_text and other_nature go only with the diagnosis `other`")
        return self


class BiopsyDetails(Typed):
    specimen_number: Reference | None = Field(None, description="The laboratory's. It can be added later.")
    due: Day | None = Field(None, description="When the result is expected. By default, in two weeks.")


class NewReview(Opinion, BiopsyDetails):
    """The action `biopsy` or `excise` opens an awaited result."""

    basis: Annotated[Basis, Keyword]
    action: Annotated[Action, Keyword] | None = None
    next_look: Day | None = Field(None, description="When to see the lesion again.")
    supersedes: uuid.UUID | None = Field(None, description="By default, the author's own review on the same basis.")
    mask: Base64Bytes | None = Field(None, description="A corrected mask, white inside, in the picture's proportions.")
    mask_image_id: uuid.UUID | None = Field(None, description="By default, the picture that the case shows.")
    revision: int | None = Field(None, description="If given, signing is refused unless the case is at this one.")

    @model_validator(mode="after")
    def _a_specimen_was_taken(self) -> Self:
        if (self.specimen_number or self.due) and self.action not in TAKES_TISSUE:
            raise ValueError("specimen_number and due go only with the action biopsy or excise")
        return self


class LaboratoryResult(Opinion):
    specimen_number: Reference
    patient_ref: Reference | None = Field(None, description="If given, the result is refused for any other patient.")


class ReviewView(BaseModel):
    id: uuid.UUID
    created_at: datetime
    author: str
    diagnosis: str
    other_text: str | None
    other_nature: OtherNature | None
    basis: Basis
    action: Action | None
    note: str | None
    subtype: str | None
    breslow_mm: float | None
    supersedes: uuid.UUID | None
    reason: str | None
    blind: bool
    assessment_seen: uuid.UUID | None
    mask_image_id: uuid.UUID | None
    stands: bool = Field(description="False once it is amended, or the case is moved to another patient.")


class BiopsyView(BaseModel):
    id: uuid.UUID
    case_id: uuid.UUID
    patient_ref: str | None
    patient_name: str | None
    specimen: str
    specimen_number: str | None
    due: date
    overdue: bool
    flagged: bool = Field(description="Overdue, malignant, indeterminate or changed, and not yet acknowledged.")
    result: ReviewView | None
    acknowledged_by: str | None
    acknowledged_at: datetime | None


class Imported(BaseModel):
    recorded: int
    unchanged: int
    ignored_columns: list[str]

    @computed_field  # type: ignore[prop-decorator]
    @property
    def summary(self) -> str:
        ignored = f" These columns were not read: {', '.join(self.ignored_columns)}." * bool(self.ignored_columns)
        return f"Recorded {self.recorded}; {self.unchanged} were known already.{ignored}"
