"""Run by `Database.migrate`, and by the `alembic` command when a migration is being written."""

from alembic import context
from sqlalchemy import Connection

from app.operations.rows import every_table
from app.settings import read_settings
from app.store import connect


def run(connection: Connection) -> None:
    context.configure(connection, target_metadata=every_table(), render_as_batch=True, transactional_ddl=True)
    with context.begin_transaction():
        context.run_migrations()


if given := context.config.attributes.get("connection"):
    run(given)
else:
    with connect(read_settings()).engine.begin() as opened:
        run(opened)
