import uuid
from datetime import datetime

from pydantic import BaseModel, ConfigDict, Field

from app.patients.schemas import PatientView
from app.typed_text import Reference, Typed


class Confirmation(Typed):
    confirm: Reference = Field(description="The patient's reference, or the first eight characters of the case's id.")


class ErasureView(BaseModel):
    model_config = ConfigDict(from_attributes=True)

    id: uuid.UUID
    created_at: datetime
    patient_id: uuid.UUID | None
    case_ids: list[uuid.UUID]
    models: list[str] = Field(description="The versions that learnt from the patient. They are left as they are.")
    finished_at: datetime | None = Field(description="Absent while files remain. Any server or worker finishes it.")
    look_alikes: list[PatientView] | None = Field(
        None, description="Other records that may be the same person, and are not erased. Only in the erasure's reply."
    )
