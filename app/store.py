"""Everything that a clinic keeps: its database and its files."""

import os
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from sqlalchemy import URL

from app.audit.changes import watch
from app.db import Database, keep_sqlites_temporary_files_in
from app.errors import SetupError
from app.settings import Settings
from app.storage import Storage

OWNER_ONLY = 0o077
OWN_NAMES = ("lesionlens.db", "lesionlens.db-wal", "lesionlens.db-shm", "files", "scratch", "retraining")


@dataclass(frozen=True, slots=True)
class Store:
    database: Database
    files: Storage

    @property
    def data_dir(self) -> Path:
        return self.files.scratch.parent

    @classmethod
    def open(cls, settings: Settings) -> Self:
        """Creates or migrates whatever needs it, so that every command works on an empty folder."""
        database = connect(settings)
        database.migrate()
        watch(database)
        url = settings.storage_url or (settings.data_dir / "files").as_uri()
        files = Storage(url, scratch=settings.data_dir / "scratch")
        keep_sqlites_temporary_files_in(files.scratch)
        return cls(database, files)


def connect(settings: Settings) -> Database:
    # SQLite and obstore take the mode of the files that they create from the process.
    os.umask(OWNER_ONLY)
    folder = settings.data_dir
    try:
        folder.mkdir(parents=True, exist_ok=True)
        _make_private(folder)
    except OSError as error:
        raise SetupError(f"The data folder {folder} cannot be made: {error.strerror}.") from error
    return Database(settings.database_url or URL.create("sqlite", database=str(folder / "lesionlens.db")))


def _make_private(folder: Path) -> None:
    """The folder may have been made or copied by hand. One that holds other things too is not ours to close."""
    entries = list(folder.iterdir())
    own = [entry for entry in entries if entry.name in OWN_NAMES]
    for path in [*own, folder] if own == entries else own:
        # A mounted volume may belong to another user.
        with suppress(OSError):
            path.chmod(path.stat().st_mode & ~OWNER_ONLY)
