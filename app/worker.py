"""What each kind of job does."""

from app.jobs.worker import Handler, Worker
from app.settings import Settings
from app.store import Store


def worker_for(settings: Settings, store: Store) -> Worker:
    handlers: dict[str, Handler] = {}
    return Worker(store.database, handlers, lease_seconds=settings.job_lease_seconds)
