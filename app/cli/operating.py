"""`lesionlens worker`, `doctor`, `backup`, `restore` and `verify`."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from app.audit.activity import Action
from app.errors import BackupError, ConflictError, UnavailableError

if TYPE_CHECKING:
    from app.settings import Settings
    from app.store import Store


@contextmanager
def open_clinic() -> Iterator[tuple["Settings", "Store"]]:
    from app.logs import cause_of
    from app.settings import read_settings
    from app.store import Store

    settings = read_settings()
    try:
        yield settings, Store.open(settings)
    except UnavailableError as error:
        # Whoever runs a command can mend the cause.
        raise UnavailableError("\n  ".join(filter(None, [str(error), cause_of(error)]))) from error


def worker() -> None:
    """Run background jobs, and serve nothing. Any number can share a database."""
    import signal
    import time

    from app.erasure.sweeping import sweeping
    from app.logs import log_as_json
    from app.operations.checks import active_assessors, check_files, places_of
    from app.worker import worker_for

    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    with open_clinic() as (settings, store):
        log_as_json(settings.log_level)
        check_files(store)
        store.files.hold_temporary_files()
        with sweeping(store), worker_for(settings, store, active_assessors(settings, store)).running():
            print(f"LesionLens is working on the jobs in {places_of(settings, store)}", flush=True)
            while True:
                time.sleep(1)


def doctor(models: Annotated[bool, typer.Option(help="Load and run the active models.")] = True) -> None:
    """Try the database, the file store and the models, and name the device that is really in use."""
    from app.operations import checks

    with open_clinic() as (settings, store):
        for examine in [checks.examine_store, checks.examine_models] if models else [checks.examine_store]:
            for line in examine(settings, store):
                print(line, flush=True)


def backup(folder: Annotated[Path, typer.Argument(help="A new or empty folder.")]) -> None:
    """Copy the database, the files and the registered models, while the server runs."""
    from app.audit.recording import Entry, record_now
    from app.operations.backups import back_up

    with open_clinic() as (_, store):
        try:
            record_now(store.database, Entry(Action.EXPORTED, subject="backup"))
        except UnavailableError:
            # A full disk must not stand in the way of saving what is on it.
            print("The audit trail cannot be written, so it will not show this backup.", file=sys.stderr)
        contents = back_up(store, folder)
    print(f"{folder} holds {contents}.")
    _fail_on(contents.faults, "The backup is complete, but the clinic itself is not whole.")


def restore(folder: Annotated[Path, typer.Argument(help="A backup.")]) -> None:
    """Fill an empty database and its file store, of any kind, from a backup."""
    from app.audit.recording import Entry, record_now
    from app.operations import backups

    with open_clinic() as (_, store):
        contents = backups.restore(store, folder)
        record_now(store.database, Entry(Action.RESTORED, subject="backup"))
    print(f"Restored {contents}.")
    _fail_on(contents.faults, "The clinic was not whole when it was backed up.")


def verify(
    folder: Annotated[Path | None, typer.Argument(help="A backup. Without one, the clinic itself.")] = None,
    remove_strays: Annotated[bool, typer.Option("--remove-strays", help="Delete what cut-off uploads left.")] = False,
) -> None:
    """Read every file and compare it with its checksum."""
    from app.operations.backups import verified
    from app.operations.verifying import faults_in, strays_in

    if folder and remove_strays:
        raise ConflictError("A backup is never changed. Leave out the folder, or --remove-strays.")
    if folder:
        contents = verified(folder)
        print(f"The backup is whole: {contents}.")
        return _fail_on(contents.faults, "The clinic was not whole when it was backed up.")
    with open_clinic() as (_, store):
        _fail_on(faults_in(store, store.files.sha256), "The clinic is not whole.")
        print("The clinic is whole.")
        if count := strays_in(store, remove=remove_strays):
            fate = "They have been deleted." if remove_strays else "--remove-strays deletes them."
            print(f"{count} file(s) belong to no case in this database. {fate}")
    return None


def _fail_on(faults: list[str], heading: str) -> None:
    if faults:
        raise BackupError("\n  ".join([heading, *faults]))
