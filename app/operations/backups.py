"""A backup is a folder: the rows in an SQLite file, every stored file, and a list of their checksums.

Whichever database it came from, it restores into either kind, and the migrations bring an old one up to date.
"""

import hashlib
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from importlib.metadata import version
from pathlib import Path, PurePosixPath
from typing import Literal

from pydantic import BaseModel, ValidationError
from sqlalchemy import URL, update

from app.batches.schemas import FileState
from app.batches.tables import BatchFile
from app.db import Database, now
from app.errors import BackupError, ConflictError
from app.operations.rows import check_empty, copy_rows
from app.operations.verifying import PICTURE_FOLDERS, faults_in, picture_names, waiting_files
from app.progress import with_progress
from app.storage import Storage, sync_to_disk
from app.store import Store

CONTENTS, DATABASE, FILES = "backup.json", "lesionlens.db", "files"
RESTORING = "restore"


class Contents(BaseModel):
    """Written last, so a backup that was cut off has none."""

    format: Literal[1] = 1
    release: str
    made_at: datetime
    rows: dict[str, int]
    database_sha256: str
    files: dict[str, str]
    # What was missing or damaged in the clinic itself.
    faults: list[str]

    def __str__(self) -> str:
        counts = f"{self.rows['cases']} cases, {self.rows['reviews']} reviews and {len(self.files)} files"
        return f"{counts}, as of {self.made_at.astimezone():%Y-%m-%d %H:%M}"


def back_up(store: Store, folder: Path) -> Contents:
    folder = folder.resolve()
    if folder.exists() and any(folder.iterdir()):
        raise ConflictError(f"{folder} is not empty. Each backup needs a folder of its own.")
    if store.files.folder and folder.is_relative_to(store.files.folder.resolve()):
        raise ConflictError(f"{folder} is inside the file store.")
    (folder / FILES).mkdir(parents=True)
    files: dict[str, str] = {}
    # A file is stored before its row and removed after it, so a pass on each side of the rows' moment misses none.
    _copy_new_files(store.files, folder / FILES, files)
    with _opened(folder / DATABASE) as copy:
        made_at, rows = now(), copy_rows(store.database, copy)
        _copy_new_files(store.files, folder / FILES, files)
        backup = Store(copy, Storage(str(folder / FILES), scratch=store.files.scratch))
        _catch_up_with_batches(store, backup, folder / FILES, files)
        # No erasure could find a picture that has no row, and its patient may have been erased meanwhile.
        for name in {name for name in files if name.startswith(PICTURE_FOLDERS)} - picture_names(backup):
            backup.files.erase(name)
            del files[name]
        faults = faults_in(backup, files.get)
    contents = Contents(
        release=version("lesionlens"),
        made_at=made_at,
        rows=rows,
        database_sha256=_sha256(folder / DATABASE),
        files=files,
        faults=faults,
    )
    sync_to_disk(folder / DATABASE, up_to=folder)
    (folder / CONTENTS).write_text(contents.model_dump_json(indent=1))
    sync_to_disk(folder / CONTENTS, up_to=folder.parent)
    return contents


def verified(folder: Path) -> Contents:
    """Reads all of it, and writes nothing."""
    try:
        contents = Contents.model_validate_json((folder / CONTENTS).read_bytes())
    except FileNotFoundError as error:
        raise BackupError(f"{folder} is not a backup, or was not finished: it has no {CONTENTS}.") from error
    except ValidationError as error:
        raise BackupError(f"{folder / CONTENTS} is damaged, or was written by a newer release.") from error
    expected = [(folder / DATABASE, contents.database_sha256)]
    expected += [(_within(folder / FILES, name), sha256) for name, sha256 in contents.files.items()]
    if damaged := [
        f"{path.relative_to(folder)} is {'damaged' if path.is_file() else 'missing'}."
        for path, sha256 in with_progress(expected, "Checking the backup")
        if not path.is_file() or _sha256(path) != sha256
    ]:
        raise BackupError("\n  ".join([f"The backup in {folder} is not whole.", *damaged]))
    return contents


def restore(store: Store, folder: Path) -> Contents:
    """The rows come last and at once, so a restore that was cut off can be run again."""
    # One that was killed has left every row there, where no erasure would look.
    shutil.rmtree(store.files.scratch / RESTORING, ignore_errors=True)
    with store.database.read() as db:
        check_empty(db.connection())
    contents = verified(folder)
    # A copy is migrated, never the backup itself.
    with (
        store.files.scratch_folder(RESTORING) as scratch,
        _opened(shutil.copyfile(folder / DATABASE, scratch / DATABASE)) as source,
    ):
        for name in with_progress(list(contents.files), "Restoring the files"):
            with _within(folder / FILES, name).open("rb") as file:
                store.files.put(name, file)
        copy_rows(source, store.database)
    return contents


@contextmanager
def _opened(path: Path) -> Iterator[Database]:
    database = Database(URL.create("sqlite", database=str(path)))
    try:
        database.migrate()
        yield database
    finally:
        # Closing folds the write-ahead log into the file.
        database.engine.dispose()


def _copy_new_files(source: Storage, folder: Path, copied: dict[str, str]) -> None:
    for name in with_progress([name for name, _ in source.listing() if name not in copied], "Copying the files"):
        _copy_file(source, name, folder, name, copied)


def _copy_file(source: Storage, source_name: str, folder: Path, name: str, copied: dict[str, str]) -> None:
    path = _within(folder, name)
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("wb") as file:
        sha256 = source.sha256(source_name, copy=file)
    if sha256:
        sync_to_disk(path, up_to=folder)
        copied[name] = sha256
    else:
        path.unlink()


def _catch_up_with_batches(clinic: Store, backup: Store, folder: Path, copied: dict[str, str]) -> None:
    """A batch's file can come and go between the two passes. It is then a case's original, or it has failed."""
    for name, waiting in waiting_files(backup).items():
        if name in copied:
            continue
        with clinic.database.read() as db:
            file = db.get(BatchFile, waiting.id)
            original = file.case.images[0].file_name if file and file.case else None
        if original:
            _copy_file(clinic.files, original, folder, name, copied)
        elif file and file.state == FileState.FAILED:
            failure = {field: getattr(file, field) for field in ("state", "entry", "error_code", "error")}
            with backup.database.write() as db:
                db.execute(update(BatchFile).filter_by(id=file.id).values(failure))


def _within(folder: Path, name: str) -> Path:
    if name.startswith("/") or ".." in PurePosixPath(name).parts:
        raise BackupError(f"The name {name} leads out of the backup.")
    return folder / name


def _sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
