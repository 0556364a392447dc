"""The log: a JSON object a line, on standard error.

Libraries quote the values that they stumble on, which may be a patient's. So the log gives the words of this service
and of outages, and of anything else only its kind and its place in the code.
"""

import json
import logging
import sys
import threading
import traceback
import warnings
from collections.abc import Iterator
from contextvars import ContextVar
from datetime import UTC, datetime
from typing import Any

from app.errors import BundleError, SetupError, UnavailableError

logger = logging.getLogger(__name__)
request_id: ContextVar[str] = ContextVar("request_id", default="")
QUOTED_LOGGERS = ("app", "uvicorn")
WITHHELD = "A library's message is withheld."


def log_as_json(level: str) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(JsonLines())
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)
    logging.getLogger("app").setLevel(level.upper())
    # Each of these would otherwise print a message as it is.
    logging.raiseExceptions = False
    warnings.showwarning = _log_warning
    threading.excepthook = lambda failure: logger.error("A thread failed.", exc_info=failure.exc_value)
    sys.excepthook = lambda _kind, error, _stack: logger.critical("The process failed.", exc_info=error)


class JsonLines(logging.Formatter):
    """A record's `fields` are added to its line."""

    def format(self, record: logging.LogRecord) -> str:
        is_quoted = record.name.partition(".")[0] in QUOTED_LOGGERS
        line: dict[str, Any] = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": record.getMessage().strip() if is_quoted else WITHHELD,
            "at": None if is_quoted else f"{record.pathname}:{record.lineno}",
            "request_id": request_id.get() or None,
            **getattr(record, "fields", {}),
        }
        if record.exc_info and (error := record.exc_info[1]):
            line["errors"] = [{"error": _described(each), "stack": _stack_of(each)} for each in _chain(error)]
        return json.dumps({name: value for name, value in line.items() if value is not None}, default=str)


def cause_of(error: BaseException) -> str | None:
    """What lies at the bottom of it, in words that are fit for a log."""
    causes = list(_chain(error))[1:]
    return _described(causes[-1]) if causes else None


def _chain(error: BaseException | None) -> Iterator[BaseException]:
    while error:
        yield error
        error = error.__cause__


def _described(error: BaseException) -> str:
    kind = type(error)
    library, words = kind.__module__.partition(".")[0], None
    if isinstance(error, OSError):
        words = error.strerror
    elif (
        isinstance(error, UnavailableError | SetupError | BundleError)
        or library == "obstore"
        or (library in ("psycopg", "sqlite3") and "OperationalError" in (each.__name__ for each in kind.__mro__))
    ):
        # PostgreSQL's further lines quote rows, and an S3 server's XML quotes the access key.
        words = str(error).partition("\n")[0].partition("<")[0].strip()
    return f"{kind.__name__}: {words}" if words else kind.__name__


def _stack_of(error: BaseException) -> list[str]:
    return [
        f"{frame.f_code.co_filename}:{number} {frame.f_code.co_name}"
        for frame, number in traceback.walk_tb(error.__traceback__)
    ]


def _log_warning(
    message: object, category: type[Warning], filename: str, lineno: int, file: object = None, line: object = None
) -> None:
    logger.warning("%s at %s:%d.", category.__name__, filename, lineno)
