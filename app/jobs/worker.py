"""Threads that run jobs, retry those that fail, and take over those of a worker that died."""

import logging
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import timedelta
from threading import Event, Thread

from sqlalchemy.orm import Session

from app.audit.activity import Activity, acting
from app.db import Database, now
from app.errors import InvalidInputError, LesionLensError, UnavailableError
from app.jobs.queue import Interrupted, Run, take
from app.jobs.tables import Job, JobState

logger = logging.getLogger(__name__)
IDLE_SECONDS = 0.25
STOP_SECONDS = 10
RENEWALS_PER_LEASE = 4
# A job that itself kills the process must not do so for ever.
MOST_CRASHES = 10


@dataclass(frozen=True, slots=True)
class Handler:
    # Raising `InvalidInputError` fails the job at once. Any other error is retried.
    run: Callable[[Run], None]
    # Called in the transaction that fails the job for good, to store that as its result.
    give_up: Callable[[Session, Job], None] = lambda _db, _job: None
    retry_after_seconds: Sequence[float] = (5, 30, 120, 600, 1800)
    at_once: int = 1


class Worker:
    """Each kind has threads of its own, so that a long job never holds up another kind."""

    def __init__(self, database: Database, handlers: Mapping[str, Handler], *, lease_seconds: float) -> None:
        self._database = database
        self._handlers = handlers
        self._lease_time = timedelta(seconds=lease_seconds)
        self._stopping = Event()

    @contextmanager
    def running(self) -> Iterator[None]:
        threads = [
            Thread(target=self._serve, args=[kind], name=f"job {kind}", daemon=True)
            for kind, handler in self._handlers.items()
            for _ in range(handler.at_once)
        ]
        for thread in threads:
            thread.start()
        try:
            yield
        finally:
            self._stopping.set()
            for thread in threads:
                thread.join(STOP_SECONDS)

    def run_next(self, kind: str) -> bool:
        """False if no job of that kind is due."""
        job = take(self._database, kind, self._lease_time)
        if job is None:
            return False
        run = Run(self._database, job, self._stopping)
        with suppress(Interrupted), self._renewing(run), acting(Activity(f"job {kind}")):
            self._attempt(run, self._handlers[kind])
        return True

    def _serve(self, kind: str) -> None:
        while not self._stopping.is_set():
            try:
                if not self.run_next(kind):
                    self._stopping.wait(IDLE_SECONDS * self._handlers[kind].at_once)
            except Exception:
                # Most likely the database is away. A job that was in hand comes back when its lease ends.
                logger.exception("The queue of %s jobs cannot be worked.", kind)
                self._stopping.wait(self._lease_time.total_seconds() / RENEWALS_PER_LEASE)

    def _attempt(self, run: Run, handler: Handler) -> None:
        if run.job.crashes >= MOST_CRASHES:
            return _fail(run, handler, "The server stopped each time that this was tried.", delays=())
        try:
            handler.run(run)
            # For a handler that has no result to store.
            with suppress(Interrupted), run.finishing():
                pass
        except Interrupted:
            with run.holding() as (_, job):
                job.state, job.due_at = JobState.QUEUED, job.created_at
        except InvalidInputError as error:
            _fail(run, handler, str(error), delays=())
        except Exception as error:
            logger.exception("Job %s (%s) failed.", run.job.id, run.job.kind)
            _fail(run, handler, fit_to_show(error), delays=handler.retry_after_seconds)

    @contextmanager
    def _renewing(self, run: Run) -> Iterator[None]:
        ended = Event()

        def renew() -> None:
            while not ended.wait(self._lease_time.total_seconds() / RENEWALS_PER_LEASE):
                with suppress(UnavailableError, Interrupted), run.holding() as (_, job):
                    job.due_at = now() + self._lease_time

        Thread(target=renew, daemon=True).start()
        try:
            yield
        finally:
            ended.set()


def fit_to_show(error: Exception) -> str:
    """A library's message may quote a patient's data."""
    return str(error) if isinstance(error, LesionLensError) else "The server's log has the cause."


def _fail(run: Run, handler: Handler, message: str, *, delays: Sequence[float]) -> None:
    with run.holding() as (db, job):
        job.error, job.failures = message, job.failures + 1
        if job.failures <= len(delays):
            job.state, job.due_at = JobState.QUEUED, now() + timedelta(seconds=delays[job.failures - 1])
        else:
            job.state = JobState.FAILED
            handler.give_up(db, job)
