"""The database: connections, transactions and migrations."""

import sqlite3
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, date, datetime
from typing import Any, ClassVar

import sqlalchemy
from sqlalchemy import Connection, DateTime, Dialect, MetaData, TypeDecorator, event, exc
from sqlalchemy.orm import DeclarativeBase, Mapped, Session, mapped_column

from app.errors import SetupError, UnavailableError
from app.resources import resource_folder

SQLITE_PRAGMAS = ("busy_timeout=30000", "journal_mode=WAL", "synchronous=FULL", "foreign_keys=ON", "secure_delete=ON")


def now() -> datetime:
    return datetime.now(UTC)


def today() -> date:
    """By the server's time zone, which is the clinic's."""
    return now().astimezone().date()


class UtcDateTime(TypeDecorator[datetime]):
    """SQLite forgets time zones."""

    impl = DateTime(timezone=True)
    cache_ok = True

    def process_bind_param(self, value: datetime | None, dialect: Dialect) -> datetime | None:
        return value and value.astimezone(UTC)

    def process_result_value(self, value: datetime | None, dialect: Dialect) -> datetime | None:
        return value and value.replace(tzinfo=value.tzinfo or UTC).astimezone(UTC)


class Table(DeclarativeBase):
    # A migration can only alter a constraint that has a name.
    metadata = MetaData(
        naming_convention={
            "pk": "pk_%(table_name)s",
            "fk": "fk_%(table_name)s_%(column_0_N_name)s",
            "uq": "uq_%(table_name)s_%(column_0_N_name)s",
            "ix": "ix_%(table_name)s_%(column_0_N_name)s",
            "ck": "ck_%(table_name)s_%(constraint_name)s",
        }
    )
    type_annotation_map: ClassVar[dict[Any, Any]] = {datetime: UtcDateTime}

    id: Mapped[uuid.UUID] = mapped_column(primary_key=True, default=uuid.uuid4, sort_order=-1)
    created_at: Mapped[datetime] = mapped_column(default=now, sort_order=-1)


class Database:
    def __init__(self, url: str | sqlalchemy.URL) -> None:
        try:
            # Parameters are patient data, and errors end up in logs.
            self.engine = sqlalchemy.create_engine(url, hide_parameters=True)
        except (exc.ArgumentError, ImportError) as error:
            raise SetupError(f"LESIONLENS_DATABASE_URL cannot be used: {error}.") from error
        if self.engine.dialect.name == "sqlite":
            event.listen(self.engine, "connect", _set_up_sqlite)
            event.listen(self.engine, "begin", _begin_sqlite)
        self._writer = self.engine.execution_options(writes=True)

    @contextmanager
    def read(self) -> Iterator[Session]:
        with _outages_reported(), Session(self.engine) as session:
            yield session

    @contextmanager
    def write(self) -> Iterator[Session]:
        """One transaction, which is on disk when the block ends."""
        with _outages_reported(), Session(self._writer, expire_on_commit=False) as session, session.begin():
            yield session

    def migrate(self) -> None:
        from alembic import command, config, util

        try:
            with self._writer.begin() as connection:
                alembic = config.Config(attributes={"connection": connection})
                alembic.set_main_option("script_location", str(resource_folder("migrations")).replace("%", "%%"))
                command.upgrade(alembic, "head")
        except util.CommandError as error:
            raise SetupError(f"The database was written by a newer release of LesionLens ({error}).") from error
        except exc.DatabaseError as error:
            raise SetupError(f"The database cannot be opened: {error.orig}.") from error


@contextmanager
def _outages_reported() -> Iterator[None]:
    try:
        yield
    except (exc.OperationalError, exc.TimeoutError) as error:
        raise UnavailableError("The database is unavailable or its disk is full. Please try again.") from error


def _set_up_sqlite(connection: sqlite3.Connection, _: object) -> None:
    # Leaves BEGIN to `_begin_sqlite`; the driver would skip it for reads and schema changes.
    connection.isolation_level = None
    for pragma in SQLITE_PRAGMAS:
        connection.execute(f"PRAGMA {pragma}")


def _begin_sqlite(connection: Connection) -> None:
    # A writer that began as a reader fails at once, without waiting, if another wrote meanwhile.
    connection.exec_driver_sql("BEGIN IMMEDIATE" if connection.get_execution_options().get("writes") else "BEGIN")
