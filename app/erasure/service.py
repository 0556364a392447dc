"""Erasing: all rows go in one transaction, which also notes the files that must follow."""

import uuid
from contextlib import suppress

from sqlalchemy import delete, exists, select
from sqlalchemy.orm import Session

from app.audit.activity import Action
from app.audit.recording import Entry, record
from app.batches.tables import Batch, BatchFile
from app.cases.tables import Case, CaseImage, CaseReader, Correction, Receipt, ScannedTiles, StoredAssessment
from app.deliveries.tables import ArchivedObject, Delivery
from app.erasure import mentions
from app.erasure.schemas import ErasureView
from app.erasure.sweeping import finish
from app.erasure.tables import Erasure
from app.errors import ConflictError, InvalidInputError, NotFoundError, UnavailableError
from app.jobs.tables import Job
from app.paging import Page, Paging, page_of
from app.patients.schemas import PatientView
from app.patients.service import get_patient, records_of
from app.patients.tables import Lesion, Patient
from app.registry.tables import FirstAnswer
from app.retraining.forgetting import forget_patient
from app.retraining.snapshots import workspace_of
from app.retraining.tables import Snapshot, SnapshotImage
from app.reviews.tables import Biopsy, Review
from app.store import Store

SHORT_ID = 8


def erase_patient(store: Store, patient_id: uuid.UUID, *, confirm: str) -> ErasureView:
    """With the records that were merged into theirs."""
    with store.database.write() as db:
        patient = get_patient(db, patient_id)
        if confirm != patient.reference:
            raise InvalidInputError("confirm: that is not this patient's reference. Nothing was erased.")
        records = records_of(db, patient)
        ids, alike = [each.id for each in records], mentions.look_alikes(db, patient)
        cases = list(db.scalars(select(Case.id).where(Case.patient_id.in_(ids))))
        folders = _retraining_folders(db, store, ids, cases)
        models = forget_patient(db, store.data_dir, patient)
        misnamed = mentions.remove_from_moved_cases(db, records)
        mentions.remove_from_failed_files(db, records)
        erasure = _erase_cases(db, store, cases, mentions.waiting_files(db, records))
        erasure.patient_id, erasure.models = patient.id, models
        erasure.misnamed_images = [str(image.id) for image in misnamed]
        erasure.local_paths = [*erasure.local_paths, *folders, *(_copy_of(store, each.file_name) for each in misnamed)]
        db.execute(delete(Lesion).where(Lesion.patient_id.in_(ids)))
        db.execute(delete(Patient).where(Patient.id.in_(ids)))
        record(db, [Entry(Action.ERASED, None, each, "erasure", erasure.id) for each in ids])
        record(db, [Entry(Action.ERASED, each, patient.id, "erasure", erasure.id) for each in cases])
        record(db, [Entry(Action.LISTED, None, each.id) for each in alike])
    # Not stored, since they would say whose trail this is.
    return _finished(store, erasure).model_copy(update={"look_alikes": list(map(PatientView.model_validate, alike))})


def erase_case(store: Store, case_id: uuid.UUID, *, confirm: str) -> ErasureView:
    with store.database.write() as db:
        found = db.execute(select(Case.patient_id).filter_by(id=case_id)).first()
        if found is None:
            raise NotFoundError("There is no such case.")
        if found.patient_id:
            raise ConflictError("The case has a patient. Erase the patient, or void the case.")
        if confirm.casefold() not in (case_id.hex[:SHORT_ID], str(case_id)):
            raise InvalidInputError("confirm: that is not the start of this case's id. Nothing was erased.")
        erasure = _erase_cases(db, store, [case_id], [])
        record(db, [Entry(Action.ERASED, case_id, None, "erasure", erasure.id)])
    return _finished(store, erasure)


def list_erasures(db: Session, paging: Paging) -> Page[ErasureView]:
    return page_of(db, select(Erasure), paging, ErasureView.model_validate, by=Erasure.created_at, newest_first=True)


def _finished(store: Store, erasure: Erasure) -> ErasureView:
    # The rows are gone either way, and a sweep does the rest.
    with suppress(UnavailableError):
        finish(store, erasure)
    return ErasureView.model_validate(erasure)


def _erase_cases(db: Session, store: Store, cases: list[uuid.UUID], waiting: list[BatchFile]) -> Erasure:
    images = db.scalars(select(CaseImage).where(CaseImage.case_id.in_(cases))).all()
    batch_files = [*waiting, *db.scalars(select(BatchFile).where(BatchFile.case_id.in_(cases)))]
    deliveries = db.scalars(select(Delivery.id).where(Delivery.case_id.in_(cases))).all()
    image_ids, file_ids = [each.id for each in images], [each.id for each in batch_files]
    files = [name for each in images for name in (each.file_name, *[each.pyramid_name] * each.is_slide)]
    files += [each.file_name for each in batch_files]
    scratch = store.files.scratch.name
    # A half-made pyramid, and a mask that a killed comparison left.
    local = [path for each in image_ids for path in (f"{scratch}/{each}", f"{scratch}/*/{each}.png")]
    local += [_copy_of(store, name) for name in files]
    local += [f"{scratch}/{store.files.copying_prefix(name)}*" for name in files]

    db.execute(delete(BatchFile).where(BatchFile.id.in_(file_ids)))
    is_empty = Batch.id.in_({each.batch_id for each in batch_files}) & ~exists().where(BatchFile.batch_id == Batch.id)
    emptied = db.scalars(delete(Batch).where(is_empty).returning(Batch.id)).all()
    db.execute(delete(Receipt).where(Receipt.subject_id.in_([*cases, *emptied])))
    for of_case in (Delivery, ArchivedObject, FirstAnswer, Review, Biopsy, Correction, CaseReader):
        db.execute(delete(of_case).where(of_case.case_id.in_(cases)))
    for of_image in (ScannedTiles, StoredAssessment):
        db.execute(delete(of_image).where(of_image.image_id.in_(image_ids)))
    db.execute(delete(CaseImage).where(CaseImage.id.in_(image_ids)))
    db.execute(delete(Case).where(Case.id.in_(cases)))
    # A worker that has one of these in hand can store nothing more.
    db.execute(delete(Job).where(Job.subject_id.in_([*image_ids, *file_ids, *deliveries])))
    erasure = Erasure(id=uuid.uuid4(), case_ids=list(map(str, cases)), files=files, local_paths=local)
    erasure.models, erasure.misnamed_images = [], []
    db.add(erasure)
    return erasure


def _copy_of(store: Store, name: str) -> str:
    return store.files.copy_of(name).relative_to(store.data_dir).as_posix()


def _retraining_folders(db: Session, store: Store, patients: list[uuid.UUID], cases: list[uuid.UUID]) -> list[str]:
    """The retraining may have run on another host."""
    theirs = SnapshotImage.patient_id.in_(patients) | SnapshotImage.case_id.in_(cases)
    return [
        (workspace_of(store.data_dir, specimen) / str(snapshot_id)).relative_to(store.data_dir).as_posix()
        for snapshot_id, specimen in db.execute(
            select(Snapshot.id, Snapshot.specimen).join(SnapshotImage).where(theirs).distinct()
        )
    ]
