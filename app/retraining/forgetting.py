"""What erasing a patient must do about retraining."""

import shutil
import uuid
from pathlib import Path

from sqlalchemy import delete, select
from sqlalchemy.orm import Session

from app.cases.tables import Case
from app.manifest import Split
from app.patients.service import records_of
from app.patients.tables import Patient
from app.registry.tables import ModelPatient, RegisteredModel, StoredComparison
from app.retraining.snapshots import workspace_of
from app.retraining.tables import Snapshot, SnapshotImage


def forget_patient(db: Session, data_dir: Path, patient: Patient) -> list[str]:
    """Removes the patient from snapshots, comparisons and unfinished retrainings. Call it before their cases go.

    Returns the versions that learnt from them, directly or through a parent. Those are left as they are.
    """
    records = [record.id for record in records_of(db, patient)]
    cases = select(Case.id).where(Case.patient_id.in_(records))
    # A case that was moved is in older snapshots under another patient.
    theirs = SnapshotImage.patient_id.in_(records) | SnapshotImage.case_id.in_(cases)
    holding = select(Snapshot).join(SnapshotImage).where(theirs).distinct()
    taught = {each.candidate for each in db.scalars(holding.where(SnapshotImage.split != Split.TEST))}
    learnt_from = ModelPatient.patient_id.in_(records) & (ModelPatient.split != Split.TEST)
    taught |= set(db.scalars(select(ModelPatient.version).where(learnt_from)))

    for snapshot in db.scalars(holding).all():
        if (folder := workspace_of(data_dir, snapshot.specimen) / str(snapshot.id)).exists():
            shutil.rmtree(folder)
    db.execute(delete(SnapshotImage).where(theirs))
    _drop_from_comparisons(db, set(db.scalars(cases)))
    return _with_descendants(db, set(filter(None, taught)))


def _drop_from_comparisons(db: Session, cases: set[uuid.UUID]) -> None:
    ids = set(map(str, cases))
    for stored in db.scalars(select(StoredComparison)):
        trials = {
            name: trial | {"changes": [change for change in trial["changes"] if change["case_id"] not in ids]}
            for name, trial in stored.comparison["trials"].items()
        }
        stored.comparison = stored.comparison | {"trials": trials}


def _with_descendants(db: Session, versions: set[str]) -> list[str]:
    parents = dict(db.execute(select(RegisteredModel.version, RegisteredModel.parent)).all())
    while children := {version for version, parent in parents.items() if parent in versions} - versions:
        versions = versions | children
    return sorted(versions)
