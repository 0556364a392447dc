"""Removing an erasure's files. Every step is safe to repeat, and every server and worker repeats them."""

import logging
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime, timedelta
from threading import Event, Thread

from sqlalchemy import select, update

from app.db import now
from app.erasure.headers import blank_header
from app.erasure.tables import Erasure
from app.paging import EPOCH
from app.storage import outages_reported
from app.store import Store

logger = logging.getLogger(__name__)
EVERY_SECONDS = 60
# A slide's job or a retraining that was under way may still write a file.
WATCHED_FOR = timedelta(days=1)


def finish(store: Store, erasure: Erasure) -> None:
    for name in erasure.files:
        store.files.erase(name)
    for image_id in erasure.misnamed_images if erasure.finished_at is None else ():
        blank_header(store, uuid.UUID(image_id))
    _clear_this_host(store, erasure)
    if erasure.finished_at is None and store.database.purge():
        with store.database.write() as db:
            db.execute(update(Erasure).filter_by(id=erasure.id).values(finished_at=(moment := now())))
        erasure.finished_at = moment


def sweep(store: Store, *, last: datetime = EPOCH) -> None:
    """`last` is when this host last swept."""
    due = select(Erasure).where(Erasure.finished_at.is_(None) | (Erasure.finished_at > last - WATCHED_FOR))
    with store.database.read() as db:
        erasures = db.scalars(due.order_by(Erasure.created_at.desc())).all()
    failures = []
    for erasure in erasures:
        is_settled = erasure.finished_at and erasure.finished_at < now() - WATCHED_FOR
        try:
            (_clear_this_host if is_settled else finish)(store, erasure)
        except Exception as error:
            # It must not hold up the others.
            failures.append(error)
    if failures:
        raise failures[0]


@contextmanager
def sweeping(store: Store) -> Iterator[None]:
    stopping = Event()

    def keep_sweeping() -> None:
        last = EPOCH
        while not stopping.is_set():
            try:
                start = now()
                sweep(store, last=last)
                last = start
            except Exception:
                logger.exception("Erased patients' files cannot be swept.")
            stopping.wait(EVERY_SECONDS)

    Thread(target=keep_sweeping, name="erasures", daemon=True).start()
    try:
        yield
    finally:
        stopping.set()


def _clear_this_host(store: Store, erasure: Erasure) -> None:
    with outages_reported():
        for path in [path for pattern in erasure.local_paths for path in store.data_dir.glob(pattern)]:
            if path.is_dir():
                shutil.rmtree(path)
            else:
                path.unlink(missing_ok=True)
