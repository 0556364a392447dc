"""What names a patient outside their own cases."""

import re
import uuid
from collections import defaultdict

from sqlalchemy import select, update
from sqlalchemy.orm import Session

from app.batches.schemas import FileState
from app.batches.tables import BatchFile
from app.cases.editing import patient_label
from app.cases.tables import CaseImage, Correction
from app.deliveries.tables import ArchivedObject
from app.imaging.picture import DICOM_TYPE
from app.patients.service import default_issuer, is_same_name, references_of
from app.patients.tables import Patient
from app.typed_text import for_search

ERASED = "(erased)"
PATIENT_ID = "00100020"


def look_alikes(db: Session, patient: Patient) -> list[Patient]:
    """One person has a record for each issuer, and only someone who knows them can say which are theirs."""
    references = references_of(db, patient)
    is_near = Patient.reference.in_(references) | Patient.birth_date.in_(filter(None, [patient.birth_date]))
    others = select(Patient).filter_by(merged_into_id=None).where(is_near, Patient.id != patient.id)
    return [
        each
        for each in db.scalars(others.order_by(Patient.issuer, Patient.reference))
        if is_same_name(each.name, patient.name)
        and len({each.birth_date, patient.birth_date} - {None}) < 2
        and (each.reference in references or (each.name and patient.name))
    ]


def remove_from_moved_cases(db: Session, records: list[Patient]) -> list[CaseImage]:
    """Cases that were filed under them by mistake. Returns the DICOM pictures that arrived meanwhile."""
    labels, references = set(map(patient_label, records)), {each.reference for each in records}
    moves = db.execute(select(Correction.case_id, Correction.changes).filter_by(kind="moved"))
    cases = {case_id for case_id, changes in moves if labels.intersection(changes.get("patient", ()))}
    histories: dict[uuid.UUID, list[Correction]] = defaultdict(list)
    for each in db.scalars(select(Correction).where(Correction.case_id.in_(cases)).order_by(Correction.created_at)):
        histories[each.case_id].append(each)
    periods = {case_id: _blank(history, labels) for case_id, history in histories.items()}
    for held in db.scalars(select(ArchivedObject).where(ArchivedObject.case_id.in_(cases))).all():
        if references.intersection(held.header.get(PATIENT_ID, {}).get("Value", ())):
            db.delete(held)
    arrived_as_theirs = [case_id for case_id, theirs in periods.items() if theirs[0]]
    db.execute(update(BatchFile).where(BatchFile.case_id.in_(arrived_as_theirs)).values(name=ERASED))
    dicom = select(CaseImage).where(CaseImage.case_id.in_(cases), CaseImage.media_type == DICOM_TYPE)
    return [
        image
        for image in db.scalars(dicom)
        if periods[image.case_id][sum(each.created_at < image.created_at for each in histories[image.case_id])]
    ]


def _blank(history: list[Correction], labels: set[str]) -> list[bool]:
    """Returns whether the case was theirs at first, and after each correction."""
    # Before it had any patient, a case held what was said of its first.
    first = next(label for each in history for label in each.changes.get("patient", ()) if label)
    theirs = [first in labels]
    for each in history:
        theirs.append(each.changes["patient"][1] in labels if "patient" in each.changes else theirs[-1])
        if any(sides := theirs[-2:]):
            each.reason = each.reason and ERASED
            each.changes = {
                name: [value and ERASED if is_theirs else value for value, is_theirs in zip(values, sides, strict=True)]
                for name, values in each.changes.items()
            }
    return theirs


def waiting_files(db: Session, records: list[Patient]) -> list[BatchFile]:
    """Each would bring the patient back."""
    keys = {(each.issuer, each.reference) for each in records}
    reference = BatchFile.entry["details"]["patient_ref"].as_string()
    waiting = select(BatchFile).filter_by(state=FileState.PENDING).where(reference.in_(ref for _, ref in keys))

    def key_of(file: BatchFile) -> tuple[str, str]:
        details = file.entry["details"]
        return details.get("patient_issuer") or default_issuer(file.batch.owner.as_caller()), details["patient_ref"]

    return [file for file in db.scalars(waiting) if key_of(file) in keys]


def remove_from_failed_files(db: Session, records: list[Patient]) -> None:
    """Of a batch's file that made no case, only the name is kept, and only that can tell whose it was."""
    known = [words for each in records for text in (each.reference, each.name) if (words := _words(text or ""))]
    failed = db.execute(select(BatchFile.id, BatchFile.name).filter_by(state=FileState.FAILED))
    theirs = [file_id for file_id, name in failed if any(words <= _words(name) for words in known)]
    db.execute(update(BatchFile).where(BatchFile.id.in_(theirs)).values(name=ERASED))


def _words(text: str) -> set[str]:
    return set(re.findall(r"[^\W_]+", for_search(text)))
