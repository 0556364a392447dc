"""Paging from a row's place and not from an offset, which skips and repeats nothing as rows arrive."""

import uuid
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from typing import Generic, TypeVar

from pydantic import BaseModel, Field, SerializerFunctionWrapHandler, model_serializer
from sqlalchemy import Select, literal, tuple_
from sqlalchemy.orm import InstrumentedAttribute, Session

from app.db import Table
from app.typed_text import Typed

Row = TypeVar("Row", bound=Table)
Item = TypeVar("Item")
EPOCH, TICK = datetime(1970, 1, 1, tzinfo=UTC), timedelta(microseconds=1)


class Paging(Typed):
    cursor: str | None = Field(None, pattern=r"^[0-9]{1,17}-[0-9a-f]{32}$", description="`next` from the page before.")
    limit: int = Field(50, ge=1, le=200)


class Page(BaseModel, Generic[Item]):
    items: list[Item]
    next: str | None = Field(description="Pass it as `cursor`, with the same filters. Null on the last page.")

    @model_serializer(mode="wrap")
    def _always_with_next(self, serialise: SerializerFunctionWrapHandler):  # type: ignore[no-untyped-def]
        # An annotation would replace this model's schema in the OpenAPI document.
        return {**serialise(self), "next": self.next}


def page_of(
    db: Session,
    query: Select[Row],
    paging: Paging,
    view: Callable[[Row], Item],
    *,
    by: InstrumentedAttribute[datetime],
    newest_first: bool,
) -> Page[Item]:
    order = (by, by.class_.id)
    if paging.cursor:
        ticks, _, row_id = paging.cursor.partition("-")
        place = tuple_(literal(EPOCH + int(ticks) * TICK, by.type), literal(uuid.UUID(row_id), order[1].type))
        query = query.where(tuple_(*order) < place if newest_first else tuple_(*order) > place)
    ordered = query.order_by(*(column.desc() if newest_first else column for column in order))
    rows = db.scalars(ordered.limit(paging.limit + 1)).all()
    following = None
    if len(rows) > paging.limit:
        last = rows[paging.limit - 1]
        following = f"{(getattr(last, by.key) - EPOCH) // TICK}-{last.id.hex}"
    return Page(items=list(map(view, rows[: paging.limit])), next=following)
