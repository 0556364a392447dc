import uuid
from http import HTTPStatus
from typing import Annotated

from fastapi import Query

from app.deliveries import service
from app.deliveries.schemas import DeliveryView, DestinationView, LogFilters, NewArchive, NewWebhook, WebhookWithSecret
from app.paging import Page
from app.web.api.routing import api_router
from app.web.context import Admin, WithServices

router = api_router("deliveries")


@router.post("/webhooks", status_code=HTTPStatus.CREATED)
def add_webhook(new: NewWebhook, _: Admin, services: WithServices) -> WebhookWithSecret:
    """Later events are posted to `url`, signed as Standard Webhooks specifies."""
    with services.database.write() as db:
        return WebhookWithSecret.model_validate(service.add_webhook(db, new))


@router.post("/archives", status_code=HTTPStatus.CREATED)
def add_archive(new: NewArchive, _: Admin, services: WithServices) -> DestinationView:
    """From now on, a case's DICOM objects are sent there by C-STORE once it is signed."""
    with services.database.write() as db:
        return DestinationView.model_validate(service.add_archive(db, new))


@router.get("/destinations")
def list_destinations(_: Admin, services: WithServices) -> list[DestinationView]:
    """Webhooks and archives."""
    with services.database.read() as db:
        return list(map(DestinationView.model_validate, service.list_destinations(db)))


@router.delete("/destinations/{destination_id}", status_code=HTTPStatus.NO_CONTENT)
def remove_destination(destination_id: uuid.UUID, _: Admin, services: WithServices) -> None:
    """Its log goes too, and what was waiting is not sent."""
    with services.database.write() as db:
        service.remove_destination(db, destination_id)


@router.get("/deliveries")
def read_log(filters: Annotated[LogFilters, Query()], _: Admin, services: WithServices) -> Page[DeliveryView]:
    """Newest first, with every attempt."""
    with services.database.read() as db:
        return service.read_log(db, filters)


@router.post("/deliveries/{delivery_id}/retry", status_code=HTTPStatus.ACCEPTED)
def send_again(delivery_id: uuid.UUID, _: Admin, services: WithServices) -> DeliveryView:
    """Now, and with a new round of retries."""
    with services.database.write() as db:
        return service.send_again(db, delivery_id)
