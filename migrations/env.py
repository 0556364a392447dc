"""Run by `Database.migrate`, and by the `alembic` command when a migration is being written."""

from alembic import context
from sqlalchemy import Connection

import app.batches.tables
import app.deliveries.tables  # noqa: F401
from app.retraining.tables import Snapshot
from app.settings import read_settings
from app.store import connect


def run(connection: Connection) -> None:
    # Importing the last table in the chain has registered all of them.
    context.configure(connection, target_metadata=Snapshot.metadata, render_as_batch=True, transactional_ddl=True)
    with context.begin_transaction():
        context.run_migrations()


if given := context.config.attributes.get("connection"):
    run(given)
else:
    with connect(read_settings()).engine.begin() as opened:
        run(opened)
