import re
import uuid
from datetime import date, datetime
from enum import StrEnum
from typing import Annotated, Any, Self

from pydantic import AfterValidator, AwareDatetime, BaseModel, BeforeValidator, Field, WithJsonSchema

from app.diagnoses import Specimen
from app.imaging.limits import COARSEST_MICRONS, FINEST_MICRONS, MICRONS_PER_MM
from app.inference.assessment import Assessment, Notice
from app.paging import EPOCH, Paging
from app.patients.schemas import BirthDate, Identity
from app.typed_text import ClockTime, DecimalComma, Keyword, Line, Number, Paragraphs, Reference, Typed

Microns = Annotated[float, Field(ge=FINEST_MICRONS, le=COARSEST_MICRONS), DecimalComma]
# JSON Schema's `date-time` must have a zone.
LocalTime = Annotated[datetime, WithJsonSchema({"type": "string", "format": "date-time-local"})]


class _WithInitials(StrEnum):
    """HL7 and DICOM send the initial."""

    @classmethod
    def _missing_(cls, value: object) -> Self | None:
        return next((member for member in cls if member[0] == value), None)


class Sex(_WithInitials):
    FEMALE = "female"
    MALE = "male"
    OTHER = "other"
    UNKNOWN = "unknown"


class Side(_WithInitials):
    LEFT = "left"
    RIGHT = "right"
    MIDLINE = "midline"


class ImageKind(StrEnum):
    DERMOSCOPY = "dermoscopy"
    HISTOLOGY = "histology"
    CLOSE_UP = "close_up"
    OVERVIEW = "overview"


class State(StrEnum):
    UNREAD = "unread"
    SIGNED = "signed"
    DISPUTED = "disputed"
    AWAITING_RESULT = "awaiting_result"
    VOIDED = "voided"


SIGNED_STATES = (State.SIGNED, State.AWAITING_RESULT)


class OtherIds(Typed):
    """How other systems know the case. None has to be unique."""

    accession: Reference | None = Field(None, description="The order's number.")
    encounter_id: Reference | None = Field(None, description="The visit's number.")
    external_id: Reference | None = Field(None, description="The sender's own id of the case.")


class Findings(OtherIds):
    """What is said of the lesion at this visit."""

    site: Line | None = Field(None, description="Where on the body, in English.")
    side: Annotated[Side, Keyword] | None = None
    age: Number | None = Field(None, ge=0, le=130, description="In years. By default, from the birth date.")
    sex: Annotated[Sex, Keyword] | None = None
    diameter_mm: Number | None = Field(None, gt=0, le=1000, description="As measured on the skin.")
    reported_change: Line | None = None
    note: Paragraphs | None = None
    captured_at: ClockTime | None = Field(None, description="By the local clock. By default, from the file.")


class CaseDetails(Findings, Identity):
    specimen: Annotated[Specimen, Keyword] = Specimen.DERMOSCOPY


class ImageDetails(Typed):
    kind: Annotated[ImageKind, Keyword] | None = Field(
        None, description="By default, the specimen's own. A `close_up` or `overview` is shown and never scored."
    )
    mm_per_pixel: Number | None = Field(None, gt=0, lt=1, description="By default, from a DICOM file.")
    microns_per_pixel: Microns | None = Field(None, description="The same, as histology states it. It comes first.")

    @property
    def scale(self) -> float | None:
        """In millimetres per pixel."""
        return self.microns_per_pixel / MICRONS_PER_MM if self.microns_per_pixel else self.mm_per_pixel


class SlideScale(Typed):
    microns_per_pixel: Microns | None = Field(None, description="By default, the scale that the slide has already.")


class CaseChanges(Findings):
    """Only the fields that are sent change. Null clears one."""

    patient_name: Line | None = None
    birth_date: BirthDate | None = None
    lesion_ref: Reference | None = None
    revision: int | None = Field(None, description="If given, the change is refused unless the case is at this one.")


class ImageView(BaseModel):
    id: uuid.UUID
    kind: ImageKind
    width: int = Field(description="Of the upright picture, and so of its mask.")
    height: int
    mm_per_pixel: float | None
    is_slide: bool = Field(description="A whole slide or a large capture, which is assessed tile by tile.")
    is_viewable: bool = Field(description="False for a slide that is being prepared, or could not be read.")
    media_type: str = Field(description="Of the original.")
    sha256: str = Field(description="Of the original.")
    assessment: Assessment | None


class CaseNotice(Notice):
    case_id: uuid.UUID | None = Field(None, description="The other case that it is about.")


class CaseView(BaseModel):
    id: uuid.UUID
    revision: int
    created_at: datetime
    changed_at: datetime
    created_by: str
    from_archive: bool = Field(description="An old case, which came in a batch with its diagnosis.")
    accession: str | None
    encounter_id: str | None
    external_id: str | None
    study_uid: str | None = Field(description="Of a case that came by STOW-RS or C-STORE.")
    specimen: Specimen
    state: State
    final_diagnosis: str | None = Field(description="From people's reviews, once they agree.")
    assignee: str | None
    patient_id: uuid.UUID | None
    patient_ref: str | None
    patient_issuer: str | None
    patient_name: str | None
    birth_date: date | None
    lesion_id: uuid.UUID | None
    lesion_ref: str | None
    site: str | None
    side: Side | None
    age: float | None
    sex: Sex | None
    diameter_mm: float | None
    reported_change: str | None
    note: str | None
    captured_at: LocalTime | None = Field(description="By the camera's clock, without a time zone.")
    assessment: Assessment = Field(description="That of the most worrying picture.")
    image_id: uuid.UUID = Field(description="The picture that `assessment` is of.")
    images: list[ImageView]
    notices: list[CaseNotice] | None = Field(None, description="Signs of a mix-up. Left out of lists.")


def _with_its_plus(typed: Any) -> Any:
    """An offset's + that was not escaped in the address arrives as a space."""
    return re.sub(r"(?<=:\d\d)(\.\d+)? (?=\d\d:?\d\d$)", r"\1+", typed) if isinstance(typed, str) else typed


def _within_reach(moment: datetime) -> datetime:
    """A client's earliest or latest date may not exist in UTC."""
    return min(max(moment, EPOCH), EPOCH.replace(year=9000))


class CaseFilters(Paging):
    """Each must match exactly."""

    changed_since: Annotated[AwareDatetime, BeforeValidator(_with_its_plus), AfterValidator(_within_reach)] | None = (
        Field(
            None, description="Only cases whose `changed_at` is later, voided ones too, in the order of their changes."
        )
    )
    accession: Reference | None = None
    encounter_id: Reference | None = None
    external_id: Reference | None = None
    study_uid: Reference | None = None
    patient_ref: Reference | None = None
    patient_issuer: Reference | None = None
    state: State | None = None


class CorrectionView(BaseModel):
    created_at: datetime
    author: str
    kind: str
    reason: str | None
    changes: dict[str, list[str | None]] = Field(description="Each field's value before and after.")
