"""Random secrets. With 256 bits they need no slow hash, so checking one costs a single look-up."""

import hashlib
import secrets
from typing import TypeVar

from sqlalchemy import select
from sqlalchemy.orm import Session

from app.accounts.tables import Secret

Kind = TypeVar("Kind", bound=Secret)


def new_token() -> str:
    return secrets.token_urlsafe(32)


def hashed(token: str) -> str:
    return hashlib.sha256(token.encode(errors="replace")).hexdigest()


def find_secret(db: Session, kind: type[Kind], token: str) -> Kind | None:
    return db.scalar(select(kind).where(kind.token_hash == hashed(token)))
