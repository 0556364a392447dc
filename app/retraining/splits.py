"""Which split each patient is in. It never changes, so that test patients are never trained on."""

import hashlib
import uuid
from collections import defaultdict

from sqlalchemy import select
from sqlalchemy.orm import Session

from app.cases.tables import CaseImage
from app.manifest import Split
from app.patients.service import kept_records
from app.patients.tables import Patient
from app.registry.tables import ModelPatient
from app.retraining.tables import SnapshotImage

# A clinic has few cancers, and calibration and the gate each need their share of them.
FIFTHS = (Split.TRAIN, Split.TRAIN, Split.TRAIN, Split.VALIDATION, Split.TEST)


def first_split(issuer: str, reference: str) -> Split:
    """From the reference alone, so that another machine deals the same patient alike."""
    digest = hashlib.sha256(f"{issuer}\n{reference}".encode()).digest()
    return FIFTHS[int.from_bytes(digest) % len(FIFTHS)]


class PastSplits:
    """Where patients and pictures have been before. Merged records and moved cases bring their past along."""

    def __init__(self, db: Session) -> None:
        self._splits: dict[uuid.UUID | str, set[str]] = defaultdict(set)
        kept = kept_records(db)
        for table in (SnapshotImage, ModelPatient):
            for patient_id, split in db.execute(select(table.patient_id, table.split).distinct()):
                self._splits[kept.get(patient_id, patient_id)].add(split)
        pictures = select(CaseImage.sha256, CaseImage.fingerprint, SnapshotImage.split).join(SnapshotImage).distinct()
        for sha256, fingerprint, split in db.execute(pictures):
            self._splits[sha256].add(split)
            self._splits[fingerprint].add(split)

    def split_of(self, patient: Patient, images: list[CaseImage]) -> Split | None:
        """None if they have been in several."""
        keys: list[uuid.UUID | str] = [
            patient.id,
            *(key for image in images for key in (image.sha256, image.fingerprint)),
        ]
        past = {split for key in keys for split in self._splits.get(key, ())}
        if len(past) > 1:
            return None
        return Split(past.pop()) if past else first_split(patient.issuer, patient.reference)
