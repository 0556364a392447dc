"""The job that makes a case of one file of a batch."""

from contextlib import suppress
from dataclasses import dataclass

from sqlalchemy.orm import Session

from app.audit.activity import Activity, acting
from app.batches.schemas import Entry, FileState, OldDiagnosis
from app.batches.tables import BatchFile
from app.cases.intake import Intake
from app.cases.tables import Case
from app.errors import ConflictError, InvalidInputError, UnavailableError
from app.jobs.queue import Run
from app.jobs.tables import Job
from app.reviews import final
from app.reviews.tables import Review

TAKE_IN = "batch_file"


@dataclass(frozen=True, slots=True)
class Importer:
    intake: Intake

    def take_in(self, run: Run) -> None:
        store = self.intake.store
        with store.database.read() as db:
            file = db.get(BatchFile, run.job.subject_id)
        if file is None:
            return
        if file.state == FileState.PENDING:
            try:
                with acting(Activity(f"job {TAKE_IN}", account_id=file.batch.owner_id)):
                    self._make_case(file)
            except InvalidInputError as error:
                with run.holding() as (db, _):
                    _fail(db.get_one(BatchFile, file.id), error.code, str(error))
        store.files.delete(file.file_name)

    def give_up(self, db: Session, job: Job) -> None:
        file = db.get_one(BatchFile, job.subject_id)
        _fail(file, UnavailableError.code, f"The file could not be taken in, so send it again. {job.error}")
        with suppress(UnavailableError):
            self.intake.store.files.delete(file.file_name)

    def _make_case(self, file: BatchFile) -> None:
        entry = Entry.model_validate(file.entry)

        def note(db: Session, case: Case) -> None:
            row = db.get_one(BatchFile, file.id, with_for_update={"of": BatchFile})
            if row.state != FileState.PENDING:
                raise ConflictError("Another worker has taken the file in.")
            row.state, row.case_id, row.entry = FileState.STORED, case.id, {}
            if entry.diagnosis:
                _sign(db, case, entry.diagnosis)

        with self.intake.store.files.local_path(file.file_name).open("rb") as content:
            self.intake.create_case(file.batch.owner.as_caller(), content, entry.details, entry.details, note)


def _fail(file: BatchFile, code: str, message: str) -> None:
    if file.state == FileState.PENDING:
        file.state, file.error_code, file.error, file.entry = FileState.FAILED, code, message, {}


def _sign(db: Session, case: Case, diagnosis: OldDiagnosis) -> None:
    """It was made before there was a model, so it is neither a blind read nor one that saw an assessment."""
    case.from_archive = True
    signed = {"case_id": case.id, "author_id": case.owner_id, "signing_round": case.signing_round, "blind": False}
    db.add(Review(**signed, **diagnosis.model_dump()))
    final.settle(db, case, was_read=True)
