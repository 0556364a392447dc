import subprocess
import sys
import uuid
from datetime import timedelta
from threading import Event

import pytest
from sqlalchemy import select, update

from app.db import now
from app.errors import InvalidInputError, UnavailableError
from app.jobs.queue import Interrupted, Run, enqueue, take
from app.jobs.tables import Job
from app.jobs.worker import MOST_CRASHES, Handler, Worker
from app.settings import Settings
from app.store import Store
from tests.support import ROOT, wait_for

DYING_WORKER = """
import os, signal
from app.jobs.queue import enqueue
from app.jobs.worker import Handler, Worker
from app.settings import Settings
from app.store import connect

def die_while_finishing(run):
    with run.saving(0.5):
        pass
    with run.finishing() as db:
        enqueue(db, "result", run.job.subject_id)
        db.flush()
        os.kill(os.getpid(), signal.SIGKILL)

Worker(connect(Settings()), {"work": Handler(die_while_finishing)}, lease_seconds=0.2).run_next("work")
"""


@pytest.fixture
def database():
    return Store.open(Settings()).database


def add(database, kind="work", **arguments):
    with database.write() as db:
        return enqueue(db, kind, uuid.uuid4(), **arguments)


def jobs(database, kind="work"):
    with database.read() as db:
        return db.scalars(select(Job).filter_by(kind=kind)).all()


def store_result(run):
    """Any row would do as a result, and a job of a kind that nobody runs is at hand."""
    with run.finishing() as db:
        enqueue(db, "result", run.job.subject_id, **run.job.arguments)


def worker(database, run=store_result, lease_seconds=30, **options):
    return Worker(database, {"work": Handler(run, **options)}, lease_seconds=lease_seconds)


def make_due(database):
    with database.write() as db:
        db.execute(update(Job).values(due_at=now()))


def test_a_job_exists_only_if_its_cause_commits(database):
    def change_of_mind():
        with database.write() as db:
            enqueue(db, "work", uuid.uuid4())
            db.flush()
            raise InvalidInputError

    with pytest.raises(InvalidInputError):
        change_of_mind()
    assert not worker(database).run_next("work")


def test_jobs_run_oldest_first_and_once(database):
    seen = []
    for number in range(3):
        add(database, number=number)
    while worker(database, lambda run: seen.append(run.job.arguments["number"])).run_next("work"):
        pass
    make_due(database)
    assert not worker(database).run_next("work")
    assert seen == [0, 1, 2]
    assert {(job.state, job.progress) for job in jobs(database)} == {("done", 1)}


def test_several_workers_share_jobs_and_store_one_result_for_each(database):
    subjects = [add(database).subject_id for _ in range(30)]
    with worker(database, at_once=2).running(), worker(Store.open(Settings()).database, at_once=2).running():
        wait_for(lambda: all(job.state == "done" for job in jobs(database)))
    assert sorted(job.subject_id for job in jobs(database, "result")) == sorted(subjects)


def test_another_worker_finishes_the_job_of_one_that_was_killed(database):
    add(database)
    assert subprocess.run([sys.executable, "-c", DYING_WORKER], cwd=ROOT).returncode == -9
    assert [(job.state, job.progress) for job in jobs(database)] == [("running", 0.5)]
    assert jobs(database, "result") == []
    with worker(database).running():
        wait_for(lambda: jobs(database)[0].state == "done")
    assert len(jobs(database, "result")) == 1


def test_a_worker_that_lost_its_lease_stores_nothing(database):
    add(database)
    stalled = Run(database, take(database, "work", timedelta(0)), Event())
    successor = Run(database, take(database, "work", timedelta(minutes=1)), Event())
    with pytest.raises(Interrupted):
        store_result(stalled)
    store_result(successor)
    assert len(jobs(database, "result")) == 1


def test_a_long_job_keeps_its_lease(database):
    def outlast_the_first_lease(run):
        wait_for(lambda: jobs(database)[0].due_at > run.job.due_at)
        store_result(run)

    add(database)
    worker(database, outlast_the_first_lease, lease_seconds=0.2).run_next("work")
    assert len(jobs(database, "result")) == 1


@pytest.mark.parametrize(
    ("error", "tries", "stored"),
    [
        (UnavailableError("The archive is away."), 3, "The archive is away."),
        (InvalidInputError("The file is damaged."), 1, "The file is damaged."),
        (KeyError("Jane Doe"), 3, "The server's log has the cause."),
    ],
)
def test_a_failing_job_waits_between_tries_and_then_gives_up_once(database, error, tries, stored):
    def fail(run):
        with run.finishing() as db:
            enqueue(db, "result", run.job.subject_id)
            raise error

    add(database)
    given_up = []
    failing = worker(database, fail, retry_after_seconds=(60, 60), give_up=lambda _, job: given_up.append(job.error))
    for _ in range(tries):
        assert given_up == []
        assert [failing.run_next("work"), failing.run_next("work")] == [True, False]
        make_due(database)
    assert not failing.run_next("work")
    assert (given_up, jobs(database)[0].state, jobs(database, "result")) == ([stored], "failed", [])


def test_a_job_that_keeps_killing_its_worker_is_given_up(database):
    add(database)
    for _ in range(MOST_CRASHES):
        take(database, "work", timedelta(0))
    worker(database).run_next("work")
    assert (jobs(database)[0].state, jobs(database, "result")) == ("failed", [])


def test_a_stopping_worker_hands_its_job_back_and_a_long_job_holds_up_no_other_kind(database):
    def endless(run):
        while True:
            with run.saving(0.25):
                pass
            Event().wait(0.02)

    add(database)
    with Worker(database, {"work": Handler(endless), "quick": Handler(store_result)}, lease_seconds=600).running():
        wait_for(lambda: jobs(database)[0].progress)
        add(database, "quick")
        wait_for(lambda: jobs(database, "result"))
    assert [(job.state, job.failures, job.crashes) for job in jobs(database)] == [("queued", 0, 0)]
    assert worker(database).run_next("work")


def test_a_worker_outlives_a_database_outage(database, caplog):
    add(database)

    def rename(old, new):
        with database.engine.begin() as connection:
            connection.exec_driver_sql(f"ALTER TABLE {old} RENAME TO {new}")

    rename("jobs", "away")
    with worker(database, lease_seconds=0.4).running():
        wait_for(lambda: "cannot be worked" in caplog.text)
        rename("away", "jobs")
        wait_for(lambda: jobs(database)[0].state == "done")
    assert len(jobs(database, "result")) == 1
