"""What the tests of other systems' ways in and out share."""

from contextlib import contextmanager
from threading import Barrier, Thread

import httpx
import uvicorn
from sqlalchemy import update

from app.db import now
from app.jobs.tables import Job, JobState
from app.settings import Settings
from app.worker import worker_for
from tests.support import lesionlens, wait_for

RELATED = {"Content-Type": 'multipart/related; type="application/dicom"; boundary="edge"'}


def work(app, kind):
    """Runs the jobs that are due."""
    services = app.state.services
    settings = Settings(max_megabytes=services.intake.limits.megabytes)
    worker = worker_for(settings, services.store, services.intake.assessors)
    while worker.run_next(kind):
        pass


def skip_the_wait(store):
    with store.database.write() as db:
        db.execute(update(Job).filter_by(state=JobState.QUEUED).values(due_at=now()))


def overlap_in_pairs(assessors, monkeypatch):
    """Neither of two uploads is stored until both have found that they are new."""
    both_past_the_look_up, assess = Barrier(2), assessors["dermoscopy"].assess

    def meeting(picture):
        both_past_the_look_up.wait(60)
        return assess(picture)

    monkeypatch.setattr(assessors["dermoscopy"], "assess", meeting)


def grant(admin, client, **grants):
    return admin.call("PATCH", f"/accounts/{client.call('GET', '/me')['id']}", **grants)


def related(*files):
    return b"".join(b"--edge\r\nContent-Type: application/dicom\r\n\r\n%s\r\n" % file for file in files) + b"--edge--"


def stow(client, *files, path="/dicomweb/studies"):
    return client.post(path, content=related(*files), headers=RELATED)


def new_key(name, role="integration"):
    return lesionlens("keys", "create", name, "--role", role).stdout.strip()


def client_of(server, key):
    headers = {"Authorization": f"Bearer {key}"}
    return httpx.Client(base_url=server.url, headers=headers, timeout=120, trust_env=False)


@contextmanager
def on_loopback(app):
    """Yields its address. It runs no jobs."""
    server = uvicorn.Server(uvicorn.Config(app, host="127.0.0.1", port=0, lifespan="off", log_config=None))
    (thread := Thread(target=server.run, daemon=True)).start()
    wait_for(lambda: server.started)
    try:
        yield f"http://127.0.0.1:{server.servers[0].sockets[0].getsockname()[1]}"
    finally:
        server.should_exit = True
        thread.join()
