"""The database: connections, transactions and migrations."""

import sqlite3
import time
import uuid
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from datetime import UTC, date, datetime
from pathlib import Path
from threading import Lock
from typing import Any, ClassVar

import sqlalchemy
from sqlalchemy import Connection, DateTime, Dialect, MetaData, TypeDecorator, event, exc, text
from sqlalchemy.orm import DeclarativeBase, Mapped, Session, mapped_column, sessionmaker

from app.errors import CommitInDoubtError, InvalidInputError, SetupError, UnavailableError
from app.resources import resource_folder

WRITE_WAIT_SECONDS = 30
SQLITE_PRAGMAS = (
    f"busy_timeout={WRITE_WAIT_SECONDS * 1000}",
    "synchronous=FULL",
    "foreign_keys=ON",
    "secure_delete=ON",
)
# Left alone, libpq waits many minutes for a host that has vanished. The URL can set others.
POSTGRESQL_DEFAULTS = {
    "connect_timeout": "5",
    "keepalives_idle": "10",
    "keepalives_interval": "5",
    "tcp_user_timeout": "20000",
    "client_encoding": "utf8",
    "application_name": "lesionlens",
}
# Writers take turns, as in SQLite, so what a transaction has read still holds when it commits.
# A host that vanishes during its turn loses it before the others give up waiting.
POSTGRESQL_TURN = """
    SET LOCAL lock_timeout = '{wait}s';
    SET LOCAL idle_in_transaction_session_timeout = '20s';
    SET LOCAL synchronous_commit = on;
    SELECT pg_advisory_xact_lock(hashtext('lesionlens'))
"""
# ANALYZE leaves an empty table's statistics as they were. Giving a column its own type again drops them.
POSTGRESQL_STALE_STATISTICS = """
    SELECT format('ALTER TABLE %%I ALTER %%I TYPE %%s', relname, a.attname, format_type(atttypid, atttypmod))
    FROM pg_class c JOIN pg_attribute a ON attrelid = c.oid
    JOIN pg_stats s ON (schemaname, tablename, s.attname) = (current_schema(), relname, a.attname)
    WHERE c.oid = ANY(%s::text[]::regclass[]) AND reltuples = 0 AND atttypid <> 'uuid'::regtype
"""
OUTAGE = "The database is unavailable or its disk is full. Please try again."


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
        url = _checked(url)
        self.is_sqlite = url.get_backend_name() == "sqlite"
        # Parameters are patient data, and errors end up in logs.
        self.engine = sqlalchemy.create_engine(
            url, hide_parameters=True, pool_pre_ping=not self.is_sqlite, max_overflow=15, pool_timeout=10
        )
        if self.is_sqlite:
            event.listen(self.engine, "connect", _set_up_sqlite)
        event.listen(self.engine, "begin", _begin_sqlite if self.is_sqlite else _begin_postgresql)
        self._writer = self.engine.execution_options(writes=True)
        self.writing = sessionmaker(self._writer, expire_on_commit=False)
        # This process's writers wait here, where they hold no connection.
        self._turn = Lock()
        self.revision: str | None = None

    @contextmanager
    def read(self) -> Iterator[Session]:
        """Sees the database as it was at the first query."""
        with _failures_reported(), Session(self.engine) as session:
            yield session

    @contextmanager
    def write(self) -> Iterator[Session]:
        """One transaction, which is on disk when the block ends. No other runs meanwhile, on any host."""
        if not self._turn.acquire(timeout=WRITE_WAIT_SECONDS):
            raise UnavailableError(OUTAGE)
        try:
            with _failures_reported(), self.writing() as session:
                yield session
                session.flush()
                with _failures_reported(CommitInDoubtError):
                    session.commit()
        finally:
            self._turn.release()

    def purge(self) -> bool:
        """Clears what deleted rows have left behind. False if a long read is in the way."""
        with _failures_reported(), closing(self.engine.raw_connection()) as pooled:
            connection: Any = pooled.driver_connection
            pooled.detach()
            try:
                return _purge_sqlite(connection) if self.is_sqlite else _purge_postgresql(connection)
            except self.engine.dialect.loaded_dbapi.OperationalError as error:
                raise UnavailableError(OUTAGE) from error

    def migrate(self, to: str = "head") -> None:
        from alembic import command, config, script

        alembic = config.Config()
        alembic.set_main_option("script_location", str(resource_folder("migrations")).replace("%", "%%"))
        newest_first = [each.revision for each in script.ScriptDirectory.from_config(alembic).walk_revisions()]
        try:
            found = self._stored_revision()
            if found and found not in newest_first:
                raise SetupError(f"The database was written by a newer release of LesionLens (revision {found}).")
            if found != newest_first[0]:
                with self._migrating() as alembic.attributes["connection"]:
                    command.upgrade(alembic, to)
            self.revision = self._stored_revision()
        except exc.DatabaseError as error:
            cause = str(error.orig).partition("\n")[0].rstrip(".")
            raise SetupError(f"The database cannot be opened: {cause}.") from error

    def check(self) -> None:
        """It answers, and no other host has upgraded it since this process started."""
        with _failures_reported():
            if self._stored_revision() != self.revision:
                raise UnavailableError("The database has been upgraded. This server must be upgraded too.")

    def _stored_revision(self) -> str | None:
        with self.engine.connect() as connection:
            if not sqlalchemy.inspect(connection).has_table("alembic_version"):
                return None
            revision: str | None = connection.scalar(text("SELECT version_num FROM alembic_version"))
            return revision

    @contextmanager
    def _migrating(self) -> Iterator[Connection]:
        """Of servers that start together, one migrates. The others wait, and then find nothing to do."""
        with self._writer.execution_options(migrates=True).connect() as connection:
            # Its settings must not come back to the pool.
            connection.detach()
            with connection.begin():
                yield connection
                if self.is_sqlite and connection.exec_driver_sql("PRAGMA foreign_key_check").first():
                    raise SetupError("The database was not upgraded, because a row refers to one that is missing.")


def keep_sqlites_temporary_files_in(folder: Path) -> None:
    """For the whole process. VACUUM makes a copy of every row, by default in /var/tmp."""
    with closing(sqlite3.connect(":memory:")) as connection:
        # SQLite reads TMPDIR only as it is loaded. A pragma takes no parameters.
        quoted = connection.execute("SELECT quote(?)", [str(folder)]).fetchone()[0]
        # It refuses a folder that is read-only, which must not keep anyone from taking a backup.
        with suppress(sqlite3.OperationalError):
            connection.execute(f"PRAGMA temp_store_directory = {quoted}")


def _checked(given: str | sqlalchemy.URL) -> sqlalchemy.URL:
    # Says nothing of what was given, which holds a password.
    unusable = SetupError(
        "LESIONLENS_DATABASE_URL must read postgresql://USER:PASSWORD@HOST/NAME or sqlite:///PATH. "
        "Percent-encode a password's punctuation, or give the password in PGPASSWORD."
    )
    try:
        url = sqlalchemy.make_url(given)
    except (exc.ArgumentError, ValueError):
        raise unusable from None
    if url.get_backend_name() in ("postgres", "postgresql") and "@" not in f"{url.host}{url.database}":
        return url.set(drivername="postgresql+psycopg", query={**POSTGRESQL_DEFAULTS, **url.query})
    if url.drivername == "sqlite" and url.database not in (None, "", ":memory:"):
        return url
    raise unusable


@contextmanager
def _failures_reported(outage: type[UnavailableError] = UnavailableError) -> Iterator[None]:
    try:
        yield
    except (exc.OperationalError, exc.InternalError, exc.InterfaceError, exc.TimeoutError) as error:
        raise outage(OUTAGE) from error
    except exc.DataError as error:
        raise InvalidInputError("A number is too large, or a text holds a control character.") from error


def _purge_sqlite(connection: sqlite3.Connection) -> bool:
    def empty_the_log() -> bool:
        is_busy, _, _ = connection.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()
        return not is_busy

    # Writers wait while this does.
    connection.execute("PRAGMA busy_timeout=3000")
    if not empty_the_log():
        return False
    # `secure_delete` misses the copies that a row leaves behind when it moves between pages.
    try:
        connection.execute("VACUUM")
    finally:
        # One that has filled the disk must give it back.
        is_empty = empty_the_log()
    return is_empty


def _purge_postgresql(connection: Any) -> bool:
    from psycopg.errors import LockNotAvailable

    connection.autocommit = True
    # The planner's statistics quote rows too.
    tables = sorted(Table.metadata.tables.keys() - {"audit_events"})
    connection.execute(f"VACUUM (ANALYZE) {', '.join(tables)}")
    connection.execute("SET lock_timeout = '1s'")
    try:
        for (statement,) in connection.execute(POSTGRESQL_STALE_STATISTICS, [tables]).fetchall():
            connection.execute(statement)
    except LockNotAvailable:
        return False
    return True


def _set_up_sqlite(connection: sqlite3.Connection, _: object) -> None:
    # Leaves BEGIN to `_begin_sqlite`; the driver would skip it for reads and schema changes.
    connection.isolation_level = None
    for pragma in SQLITE_PRAGMAS:
        connection.execute(f"PRAGMA {pragma}")
    # When two processes switch a new file at once, SQLite refuses one without waiting.
    deadline = time.monotonic() + WRITE_WAIT_SECONDS
    while True:
        try:
            connection.execute("PRAGMA journal_mode=WAL")
            return
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                raise
            time.sleep(0.01)


def _begin_sqlite(connection: Connection) -> None:
    options = connection.get_execution_options()
    if options.get("migrates"):
        # SQLite alters a table by dropping it and making it anew, which the rows that refer to it would forbid.
        connection.exec_driver_sql("PRAGMA foreign_keys=OFF")
        connection.exec_driver_sql("PRAGMA busy_timeout=3600000")
    # A writer that began as a reader fails at once, without waiting, if another wrote meanwhile.
    connection.exec_driver_sql("BEGIN IMMEDIATE" if options.get("writes") else "BEGIN")


def _begin_postgresql(connection: Connection) -> None:
    options = connection.get_execution_options()
    if options.get("writes"):
        turn = POSTGRESQL_TURN.format(wait=0 if options.get("migrates") else WRITE_WAIT_SECONDS)
        connection.exec_driver_sql(f"SET TRANSACTION ISOLATION LEVEL READ COMMITTED; {turn}")
    else:
        connection.exec_driver_sql("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ")
