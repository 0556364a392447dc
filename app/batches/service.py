"""Accepting a batch, and saying how far it is."""

import uuid
from collections import Counter
from contextlib import ExitStack
from typing import BinaryIO

from sqlalchemy import func, select
from sqlalchemy.orm import Session, selectinload

from app.accounts.roles import Caller
from app.batches.entries import read_entries
from app.batches.schemas import BatchOptions, BatchView, FileResult, FileState
from app.batches.tables import Batch, BatchFile
from app.batches.taking_in import TAKE_IN
from app.cases.idempotency import Claim
from app.cases.views import view_of
from app.errors import ForbiddenError, NotFoundError, ThrottledError
from app.inference.assessment import Notice
from app.jobs.queue import enqueue
from app.store import Store

# Of one account's files, so that its archive never keeps another's batch waiting for long.
MOST_WAITING = 2000


def create_batch(
    store: Store,
    caller: Caller,
    files: list[tuple[str, BinaryIO]],
    table: bytes | None,
    options: BatchOptions,
    claim: Claim,
) -> BatchView:
    """Every file is durable before this returns."""
    if options.from_archive and not caller.is_reader:
        raise ForbiddenError("An archive's diagnoses count as signed, so they need a clinician's account.")
    entries, ignored = read_entries([name for name, _ in files], table, options)
    _check_room(store, caller, len(files))
    batch = Batch(id=uuid.uuid4(), owner_id=caller.id, from_archive=options.from_archive, ignored_columns=ignored)
    rows = []
    with ExitStack() as stored:
        for position, ((name, file), entry) in enumerate(zip(files, entries, strict=True)):
            row = BatchFile(id=uuid.uuid4(), batch=batch, position=position, name=name, state=FileState.PENDING)
            row.entry = entry.model_dump(mode="json", exclude_none=True)
            stored.enter_context(store.files.adding(row.file_name, file))
            rows.append(row)
        with store.database.write() as db:
            db.add_all(rows)
            for row in rows:
                enqueue(db, TAKE_IN, row.id)
            claim(db, batch.id)
            return batch_view(db, caller, batch.id)


def _check_room(store: Store, caller: Caller, wanted: int) -> None:
    waiting = select(func.count(BatchFile.id)).filter_by(state=FileState.PENDING).join(Batch)
    with store.database.read() as db:
        count = db.scalar(waiting.where(Batch.owner_id == caller.id)) or 0
    if count + wanted > MOST_WAITING:
        message = f"{count} of this account's files are waiting, and {MOST_WAITING} may. Please try again later."
        raise ThrottledError(message, retry_after_seconds=60)


def batch_view(db: Session, caller: Caller, batch_id: uuid.UUID) -> BatchView:
    batch = db.scalar(select(Batch).filter_by(id=batch_id, owner_id=caller.id))
    if batch is None:
        raise NotFoundError("This account has sent no such batch.")
    in_order = select(BatchFile).filter_by(batch_id=batch.id).order_by(BatchFile.position)
    files = [_result(file, caller) for file in db.scalars(in_order.options(selectinload(BatchFile.case)))]
    counts = Counter(file.state for file in files)
    return BatchView(
        id=batch.id,
        created_at=batch.created_at,
        state="pending" if counts[FileState.PENDING] else "done",
        from_archive=batch.from_archive,
        counts={state: counts[state] for state in FileState},
        ignored_columns=batch.ignored_columns,
        files=files,
    )


def _result(file: BatchFile, caller: Caller) -> FileResult:
    return FileResult(
        name=file.name,
        state=FileState(file.state),
        case_id=file.case_id,
        assessment=view_of(file.case, caller).assessment if file.case else None,
        error=Notice(code=file.error_code, message=file.error or "") if file.error_code else None,
    )
