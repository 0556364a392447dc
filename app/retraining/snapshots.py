"""Freezing a selection, and laying it out as files for training."""

import hashlib
import json
import uuid
from pathlib import Path

from sqlalchemy import select
from sqlalchemy.orm import Session

from app.diagnoses import Specimen
from app.errors import DamagedImageError
from app.evaluation.comparison import CASE_ID, CLINIC
from app.inference.bundle import checksum
from app.manifest import Sample, Split
from app.progress import with_progress
from app.retraining.selection import Labelled
from app.retraining.tables import Snapshot, SnapshotImage
from app.reviews.tables import Review
from app.store import Store

MASKS_AT_ONCE = 500


def workspace_of(data_dir: Path, specimen: str) -> Path:
    """Holds a folder for the unfinished snapshot, with its corrected masks and its checkpoint."""
    return data_dir / "retraining" / specimen


def checksum_of(pictures: list[Labelled]) -> str:
    return checksum(json.dumps(sorted(pictures), default=str).encode())


def freeze(db: Session, specimen: Specimen, pictures: list[Labelled], plan: str) -> tuple[Snapshot, list[Labelled]]:
    """Goes on with an unfinished snapshot of this plan, unless a label in it has since been changed or withdrawn."""
    last = db.scalar(select(Snapshot).filter_by(specimen=specimen).order_by(Snapshot.created_at.desc()).limit(1))
    if last and last.plan == plan and last.candidate is None:
        frozen = set(db.scalars(select(SnapshotImage.image_id).filter_by(snapshot_id=last.id)))
        kept = [picture for picture in pictures if picture.image_id in frozen]
        if checksum_of(kept) == last.checksum:
            return last, kept
    db.add(snapshot := Snapshot(specimen=specimen, checksum=checksum_of(pictures), plan=plan))
    db.flush()
    db.add_all(SnapshotImage(snapshot_id=snapshot.id, **picture._asdict()) for picture in pictures)
    return snapshot, pictures


def samples_of(store: Store, pictures: list[Labelled], folder: Path) -> list[Sample]:
    """Pictures are read where they are stored. Only corrected masks are copied, to `folder/IMAGE_ID.png`."""
    masks = _write_masks(store, pictures, folder)
    return [
        Sample(
            image=_verified(store, picture),
            mask=masks.get(picture.mask_review_id) if picture.mask_review_id else None,
            diagnosis=picture.diagnosis,
            split=Split(picture.split),
            group=str(picture.patient_id),
            source=CLINIC,
            traits={CASE_ID: str(picture.case_id)},
        )
        for picture in with_progress(pictures, "Checking the pictures")
    ]


def _verified(store: Store, picture: Labelled) -> Path:
    path = store.files.local_path(picture.file_name)
    with path.open("rb") as file:
        if hashlib.file_digest(file, "sha256").hexdigest() != picture.sha256:
            raise DamagedImageError(f"A picture of case {picture.case_id} has changed since it was stored. Restore it.")
    return path


def _write_masks(store: Store, pictures: list[Labelled], folder: Path) -> dict[uuid.UUID, Path]:
    paths = {each.mask_review_id: folder / f"{each.image_id}.png" for each in pictures if each.mask_review_id}
    wanted = list(paths)
    with store.database.read() as db:
        for first in range(0, len(wanted), MASKS_AT_ONCE):
            part = select(Review.id, Review.mask).where(Review.id.in_(wanted[first : first + MASKS_AT_ONCE]))
            for review_id, mask in db.execute(part):
                paths[review_id].write_bytes(mask or b"")
    return paths
