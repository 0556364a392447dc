"""What each kind of job does."""

from app.cases import scanning
from app.inference.assessor import Assessors
from app.jobs.worker import Handler, Worker
from app.settings import Settings
from app.store import Store


def worker_for(settings: Settings, store: Store, assessors: Assessors) -> Worker:
    scanner = scanning.Scanner(store, assessors)
    handlers = {
        scanning.PREPARE: Handler(scanner.prepare, scanning.give_up),
        scanning.SCAN: Handler(scanner.scan, scanning.give_up),
    }
    return Worker(store.database, handlers, lease_seconds=settings.job_lease_seconds)
