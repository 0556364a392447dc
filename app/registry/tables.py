import uuid
from enum import StrEnum
from typing import Any

from sqlalchemy import JSON, ForeignKey, UniqueConstraint
from sqlalchemy.orm import Mapped, mapped_column

from app.cases.tables import Case
from app.db import Table


class Origin(StrEnum):
    INSTALLED = "installed"
    RETRAINED = "retrained"
    IMPORTED = "imported"


class SwitchKind(StrEnum):
    PROMOTION = "promotion"
    ROLLBACK = "rollback"


class RegisteredModel(Table):
    """A bundle whose files are in the file store, under `models/VERSION/`."""

    __tablename__ = "models"

    version: Mapped[str] = mapped_column(unique=True)
    specimen: Mapped[str]
    origin: Mapped[str]
    # It has also learnt whatever this version had.
    parent: Mapped[str | None]


class ModelPatient(Table):
    """A patient whose pictures a model was trained, calibrated or tested on."""

    __tablename__ = "model_patients"
    __table_args__ = (UniqueConstraint("version", "patient_id"),)

    version: Mapped[str] = mapped_column(ForeignKey(RegisteredModel.version))
    # No foreign key: the weights still hold what they learnt once the patient is erased.
    patient_id: Mapped[uuid.UUID] = mapped_column(index=True)
    split: Mapped[str]


class StoredComparison(Table):
    __tablename__ = "model_comparisons"

    version: Mapped[str] = mapped_column(ForeignKey(RegisteredModel.version), index=True)
    comparison: Mapped[dict[str, Any]] = mapped_column(JSON)


class Switch(Table):
    """Never changed. A specimen's last one names its active model."""

    __tablename__ = "model_switches"
    # Of two switches decided at once, only one commits.
    __table_args__ = (UniqueConstraint("specimen", "number"),)

    specimen: Mapped[str]
    number: Mapped[int]
    kind: Mapped[str]
    # None where the specimen has no model.
    version: Mapped[str | None] = mapped_column(ForeignKey(RegisteredModel.version))
    previous: Mapped[str | None] = mapped_column(ForeignKey(RegisteredModel.version))
    actor: Mapped[str]
    reason: Mapped[str | None]
    # The gate's refusals that the reason overrode.
    overridden: Mapped[list[str]] = mapped_column(JSON, default=list)


class FirstAnswer(Table):
    """What a case showed before it was first assessed again. A later model must not hide an earlier one's miss."""

    __tablename__ = "first_answers"

    case_id: Mapped[uuid.UUID] = mapped_column(ForeignKey(Case.id), unique=True)
    triage: Mapped[str]
    model_diagnosis: Mapped[str | None]
