"""Who is at work, and by which way in. Each request, command, job and DICOM sender sets it once."""

import getpass
import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from enum import StrEnum


class Action(StrEnum):
    LISTED = "listed"
    VIEWED = "viewed"
    EXPORTED = "exported"
    CREATED = "created"
    CHANGED = "changed"
    REMOVED = "removed"
    ERASED = "erased"
    RESTORED = "restored"
    SEARCHED = "searched"
    SIGNED_IN = "signed_in"
    SIGN_IN_FAILED = "sign_in_failed"
    SIGNED_OUT = "signed_out"
    PROMOTED = "promoted"
    OVERRODE_GATE = "overrode_gate"
    ROLLED_BACK = "rolled_back"


@dataclass(slots=True)
class Activity:
    # A route's pattern, a command's name or a job's kind. Never what someone typed.
    way: str
    account_id: uuid.UUID | None = None
    os_user: str | None = None
    # The ids in a request's path, by name.
    asked: tuple[tuple[str, uuid.UUID], ...] = ()
    # What a transaction is recorded as if its rows do not tell.
    otherwise: Action | None = None
    is_recorded: bool = False


current: ContextVar[Activity | None] = ContextVar("activity", default=None)


@contextmanager
def acting(activity: Activity) -> Iterator[Activity]:
    token = current.set(activity)
    try:
        yield activity
    finally:
        current.reset(token)


def os_user() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):
        # A container may run as a user who has no name.
        return f"uid {os.getuid()}"
