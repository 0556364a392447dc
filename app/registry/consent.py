"""Whether a model has learnt from patients who have since opted out or been erased."""

from sqlalchemy import func, select
from sqlalchemy.orm import Session

from app.audit.tables import AuditEvent, is_erasure_of
from app.manifest import Split
from app.patients.service import kept_records
from app.patients.tables import Patient
from app.registry.service import find_model
from app.registry.tables import ModelPatient


def objections(db: Session, version: str, active: str | None) -> list[str]:
    """Ancestors that it shares with the active model do not count, or no retraining of that could ever pass."""
    versions = {version} | (_ancestry(db, version) - _ancestry(db, active))
    learnt_from = select(ModelPatient.patient_id).where(
        ModelPatient.version.in_(versions), ModelPatient.split != Split.TEST
    )
    kept = kept_records(db)
    opted_out = set(db.scalars(select(Patient.id).where(Patient.training_opt_out)))
    counts = {
        "opted out": len({kept.get(each, each) for each in db.scalars(learnt_from)} & opted_out),
        # By the trail, since an imported model also names patients that this clinic never had.
        "been erased": db.scalar(
            select(func.count(AuditEvent.patient_id.distinct())).where(is_erasure_of(learnt_from))
        ),
    }
    return [
        f"It learnt from {count} patient(s) who have since {what}. Retrain without them."
        for what, count in counts.items()
        if count
    ]


def _ancestry(db: Session, version: str | None) -> set[str]:
    if version is None:
        return set()
    model = find_model(db, version)
    return {version} | _ancestry(db, model.parent if model else None)
