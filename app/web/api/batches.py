import uuid
from http import HTTPStatus
from typing import Annotated

from anyio import to_thread
from fastapi import File, Response, UploadFile
from pydantic import Field

from app import errors
from app.batches import entries, service
from app.batches.schemas import MOST_FILES, BatchOptions, BatchView
from app.cases import idempotency
from app.typed_text import tidied
from app.web.api.routing import PREFIX, IdempotencyKey, api_router, note_replay
from app.web.context import SignedIn, WithServices
from app.web.problems import documented

router = api_router("batches")


class NewBatch(BatchOptions):
    images: list[UploadFile] = Field(min_length=1, max_length=MOST_FILES, description="Each becomes a case.")
    table: UploadFile | None = Field(None, description="A CSV file: `image` names a file, and the rest are its fields.")


@router.post("/batches", status_code=HTTPStatus.ACCEPTED, responses=documented(errors.ThrottledError))
async def create_batch(
    form: Annotated[NewBatch, File()],
    caller: SignedIn,
    services: WithServices,
    response: Response,
    key: IdempotencyKey = None,
) -> BatchView:
    """Stores the files and queues them. Ask `Location` for each one's result."""
    files = [(_name_of(image), image.file) for image in form.images]
    table = await form.table.read(entries.MOST_BYTES + 1) if form.table else None

    def store_once() -> tuple[BatchView, bool]:
        options = form.model_dump_json(include=set(BatchOptions.model_fields), exclude_defaults=True)
        return idempotency.once(
            services.database,
            caller,
            key,
            stated=repr(("batch", options, [name for name, _ in files], table)),
            files=[file for _, file in files],
            make=lambda claim: service.create_batch(services.store, caller, files, table, form, claim),
            find=lambda db, found: service.batch_view(db, caller, found),
        )

    batch, is_replay = await to_thread.run_sync(store_once, limiter=services.slide_turns)
    note_replay(response, is_replay)
    response.headers["Location"] = f"{PREFIX}/batches/{batch.id}"
    return batch


@router.get("/batches/{batch_id}")
def get_batch(batch_id: uuid.UUID, caller: SignedIn, services: WithServices) -> BatchView:
    """Only for the account that sent it."""
    with services.database.read() as db:
        return service.batch_view(db, caller, batch_id)


def _name_of(image: UploadFile) -> str:
    return "".join(filter(str.isprintable, tidied(image.filename or "")))
