"""What each kind of job does."""

from functools import partial

from app.batches import taking_in
from app.cases import scanning
from app.cases.intake import Intake
from app.deliveries import service as deliveries
from app.deliveries import webhooks
from app.deliveries.schemas import Kind
from app.deliveries.tables import Delivery
from app.inference.assessor import Assessors
from app.jobs.worker import Handler, Worker
from app.settings import Settings
from app.store import Store


def worker_for(settings: Settings, store: Store, assessors: Assessors) -> Worker:
    scanner = scanning.Scanner(store, assessors)
    importer = taking_in.Importer(Intake(store, assessors, settings.limits))

    def forward(delivery: Delivery) -> str:
        # highdicom would slow every start.
        from app.dicom import forwarding

        return forwarding.forward(store, settings.dicom_ae_title, delivery)

    sending = partial(deliveries.handler, store.database)
    handlers = {
        scanning.PREPARE: Handler(scanner.prepare, scanning.give_up),
        scanning.SCAN: Handler(scanner.scan, scanning.give_up),
        taking_in.TAKE_IN: Handler(importer.take_in, importer.give_up),
        Kind.WEBHOOK: sending(webhooks.post, at_once=4),
        Kind.ARCHIVE: sending(forward, at_once=1),
    }
    return Worker(store.database, handlers, lease_seconds=settings.job_lease_seconds)
