"""Adding jobs, and leasing them."""

import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from threading import Event
from typing import Any

from sqlalchemy import select
from sqlalchemy.orm import Session

from app.db import Database, now
from app.jobs.tables import Job, JobState


class Interrupted(BaseException):
    """The worker is stopping or has lost the job. Not an `Exception`, so that no handler swallows it."""


def enqueue(db: Session, kind: str, subject_id: uuid.UUID, **arguments: Any) -> Job:
    """The job exists only if the caller's transaction commits. Arguments are stored as JSON."""
    db.add(job := Job(id=uuid.uuid4(), kind=kind, subject_id=subject_id, arguments=arguments))
    return job


def take(database: Database, kind: str, lease_time: timedelta) -> Job | None:
    """The job that has been due longest, which may be one whose worker has died."""
    is_open = Job.state.in_([JobState.QUEUED, JobState.RUNNING])
    due = select(Job).where(Job.kind == kind, is_open, Job.due_at <= now()).order_by(Job.due_at).limit(1)
    # An idle worker must not take SQLite's one write lock.
    with database.read() as db:
        if db.scalar(due) is None:
            return None
    with database.write() as db:
        if job := db.scalar(due.with_for_update(skip_locked=True)):
            job.crashes += job.state == JobState.RUNNING
            job.state, job.lease, job.due_at = JobState.RUNNING, uuid.uuid4(), now() + lease_time
        return job


class Run:
    """One worker's turn at a job. Each of its transactions commits only while the lease is still this turn's."""

    def __init__(self, database: Database, job: Job, stopping: Event) -> None:
        self.job = job
        self._database = database
        self._stopping = stopping

    @contextmanager
    def holding(self) -> Iterator[tuple[Session, Job]]:
        held = select(Job).filter_by(id=self.job.id, lease=self.job.lease, state=JobState.RUNNING).with_for_update()
        with self._database.write() as db:
            job = db.scalar(held)
            if job is None:
                raise Interrupted
            yield db, job

    @contextmanager
    def saving(self, progress: float) -> Iterator[Session]:
        """For a part of the result, from which a later turn can go on. A stopping worker leaves after it."""
        with self.holding() as (db, job):
            yield db
            job.progress, job.crashes = progress, 0
        if self._stopping.is_set():
            raise Interrupted

    @contextmanager
    def finishing(self) -> Iterator[Session]:
        """For the result: it commits together with the end of the job, or not at all."""
        with self.holding() as (db, job):
            yield db
            job.state, job.progress, job.error = JobState.DONE, 1, None
