"""Makes a request safe to repeat: with the same `Idempotency-Key`, it leads to what the first one made."""

import hashlib
import uuid
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import BinaryIO, Self, TypeVar

from sqlalchemy import select
from sqlalchemy.exc import IntegrityError
from sqlalchemy.orm import Session

from app.accounts.roles import Caller
from app.accounts.tokens import hashed
from app.cases.tables import Receipt
from app.db import Database
from app.errors import KeyReusedError

Made = TypeVar("Made")
# Called in the transaction that stores the request's result, with that result's id.
Claim = Callable[[Session, uuid.UUID], None]


def sha256_of(file: BinaryIO) -> str:
    """Leaves the file at its start."""
    file.seek(0)
    digest: str = hashlib.file_digest(file, "sha256").hexdigest()  # type: ignore[call-overload]
    file.seek(0)
    return digest


@dataclass(frozen=True, slots=True)
class _Attempt:
    account_id: uuid.UUID
    key_hash: str
    request_hash: str

    @classmethod
    def of(cls, caller: Caller, key: str, stated: str, files: Iterable[BinaryIO]) -> Self:
        # The header's draft standard puts the key in quotes; most clients do not.
        return cls(caller.id, hashed(key.strip('"')), hashed(repr([stated, *map(sha256_of, files)])))

    def earlier(self, database: Database) -> uuid.UUID | None:
        with database.read() as db:
            receipt = db.scalar(select(Receipt).filter_by(account_id=self.account_id, key_hash=self.key_hash))
        if receipt and receipt.request_hash != self.request_hash:
            raise KeyReusedError("This Idempotency-Key was first sent with another file or other fields.")
        return receipt.subject_id if receipt else None

    def claim(self, db: Session, subject_id: uuid.UUID) -> None:
        stated = {"account_id": self.account_id, "key_hash": self.key_hash, "request_hash": self.request_hash}
        db.add(Receipt(subject_id=subject_id, **stated))
        db.flush()


def once(
    database: Database,
    caller: Caller,
    key: str | None,
    *,
    stated: str,
    files: Iterable[BinaryIO],
    make: Callable[[Claim], Made],
    find: Callable[[Session, uuid.UUID], Made],
) -> tuple[Made, bool]:
    """What was made, and whether an earlier request made it."""
    if key is None:
        return make(lambda _db, _id: None), False
    attempt = _Attempt.of(caller, key, stated, files)
    return first_or_earlier(database, lambda: attempt.earlier(database), lambda: make(attempt.claim), find)


def first_or_earlier(
    database: Database,
    earlier: Callable[[], uuid.UUID | None],
    make: Callable[[], Made],
    find: Callable[[Session, uuid.UUID], Made],
) -> tuple[Made, bool]:
    """Of two that run side by side, a unique index lets one commit. The other is undone, and finds the first's."""
    found = earlier()
    if found is None:
        try:
            return make(), False
        except IntegrityError:
            if (found := earlier()) is None:
                raise
    with database.read() as db:
        return find(db, found), True
