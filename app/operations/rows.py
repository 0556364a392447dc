"""Copies every row from one database to another, of either kind."""

import importlib
from collections.abc import Iterator
from contextlib import contextmanager

import sqlalchemy
from sqlalchemy import JSON, Connection, null, select

from app.accounts.tables import SetupLink, SignInAttempt
from app.audit.tables import AuditEvent
from app.db import Database, Table
from app.errors import BackupError, ConflictError
from app.resources import PACKAGE

# A row may hold a picture's thumbnail or mask.
ROWS_AT_ONCE = 200
# A server that was only started has written these, and they are of no use to another.
PASSING = (SetupLink.__tablename__, SignInAttempt.__tablename__)


def every_table() -> sqlalchemy.MetaData:
    for path in PACKAGE.glob("*/tables.py"):
        importlib.import_module(f"app.{path.parent.name}.tables")
    return Table.metadata


def lasting_tables(connection: Connection) -> list[sqlalchemy.Table]:
    known = every_table()
    if unknown := set(sqlalchemy.inspect(connection).get_table_names()) - {*known.tables, "alembic_version"}:
        raise BackupError(f"The database has tables that LesionLens does not know: {', '.join(sorted(unknown))}.")
    return [table for table in known.sorted_tables if table.name not in PASSING]


def check_empty(connection: Connection) -> None:
    """But for its audit trail, which nobody can empty, and to which a failed sign-in adds."""
    for table in lasting_tables(connection):
        if table is not AuditEvent.__table__ and connection.execute(select(1).select_from(table).limit(1)).first():
            raise ConflictError(f"The database holds {table.name} already. Restore into an empty one.")


def copy_rows(source: Database, target: Database) -> dict[str, int]:
    """All or nothing, and as they were at one moment. Returns how many each table has."""
    with source.read() as reading, target.write() as writing:
        check_empty(writing.connection())
        with _references_checked_last(writing.connection()):
            return {
                table.name: _copy_table(table, reading.connection(), writing.connection())
                for table in lasting_tables(reading.connection())
            }


def _copy_table(table: sqlalchemy.Table, source: Connection, target: Connection) -> int:
    # Here None would be stored as JSON's null.
    optional_json = [column.name for column in table.columns if column.nullable and isinstance(column.type, JSON)]
    count = 0
    for rows in source.execute(select(table).execution_options(yield_per=ROWS_AT_ONCE)).mappings().partitions():
        values = [{**row, **{name: null() for name in optional_json if row[name] is None}} for row in rows]
        target.execute(table.insert(), values)
        count += len(rows)
    return count


@contextmanager
def _references_checked_last(connection: Connection) -> Iterator[None]:
    """A row may refer to a later one of its own table, as a merged patient does."""
    run = connection.exec_driver_sql
    if connection.dialect.name == "sqlite":
        run("PRAGMA defer_foreign_keys=ON")
        yield
        return
    alterations = run(
        "SELECT 'ALTER TABLE ' || conrelid::regclass || ' ALTER CONSTRAINT ' || quote_ident(conname) FROM pg_constraint"
        " WHERE contype = 'f' AND NOT condeferrable AND connamespace = current_schema()::regnamespace"
    )
    strict = alterations.scalars().all()
    for alter in strict:
        run(f"{alter} DEFERRABLE INITIALLY DEFERRED")
    yield
    run("SET CONSTRAINTS ALL IMMEDIATE")
    for alter in strict:
        run(f"{alter} NOT DEFERRABLE")
