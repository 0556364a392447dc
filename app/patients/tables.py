import uuid
from datetime import date

from sqlalchemy import ForeignKey, UniqueConstraint, false
from sqlalchemy.orm import Mapped, mapped_column, relationship

from app.db import Table


class Patient(Table):
    __tablename__ = "patients"
    __table_args__ = (UniqueConstraint("issuer", "reference"),)

    # Who gave out the reference, so that two hospitals' 12345 never merge.
    issuer: Mapped[str]
    reference: Mapped[str]
    name: Mapped[str | None]
    birth_date: Mapped[date | None]
    training_opt_out: Mapped[bool] = mapped_column(default=False, server_default=false())
    # The row stays after a merge, so that its reference still leads to the right person.
    merged_into_id: Mapped[uuid.UUID | None] = mapped_column(ForeignKey("patients.id"), index=True)


class Lesion(Table):
    __tablename__ = "lesions"
    # The second is what a case's key refers to, to hold that its lesion is its patient's.
    __table_args__ = (UniqueConstraint("patient_id", "reference"), UniqueConstraint("id", "patient_id"))

    patient_id: Mapped[uuid.UUID] = mapped_column(ForeignKey(Patient.id))
    reference: Mapped[str]
    next_look: Mapped[date | None] = mapped_column(index=True)

    patient: Mapped[Patient] = relationship()
