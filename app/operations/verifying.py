"""Finds what is missing or damaged in a clinic, and the files that no row accounts for."""

import uuid
from collections.abc import Callable, Iterator
from datetime import timedelta
from typing import NamedTuple

from sqlalchemy import select, text
from sqlalchemy.orm import lazyload

from app.batches.schemas import FileState
from app.batches.tables import BatchFile
from app.cases.tables import CaseImage
from app.db import now
from app.errors import BundleError
from app.inference.bundle import MANIFEST, Bundle
from app.progress import with_progress
from app.registry.tables import RegisteredModel
from app.store import Store

PICTURE_FOLDERS = ("originals", "pyramids", "batches")
# A file is stored before its row, so a younger one may yet get it.
STRAY_AFTER = timedelta(days=1)


class Needed(NamedTuple):
    name: str
    # None for a derived or a waiting file, of which no checksum is kept.
    sha256: str | None
    owner: str


def faults_in(store: Store, sha256_of: Callable[[str], str | None]) -> list[str]:
    faults = list(_database_faults(store))
    needed = list(_pictures(store))
    with store.database.read() as db:
        versions = db.scalars(select(RegisteredModel.version)).all()
    for version in versions:
        if graphs := _graphs(store, version):
            needed += graphs
        else:
            faults.append(f"models/{version}/{MANIFEST}, of model {version}, is missing or damaged.")
    for file in with_progress(needed, "Checking the files"):
        found = sha256_of(file.name)
        # A batch's file goes once it has been taken in.
        if found is None and file.name.startswith("batches/") and file.name not in waiting_files(store):
            continue
        if found is None or file.sha256 not in (None, found):
            faults.append(f"{file.name}, of {file.owner}, is {'damaged' if found else 'missing'}.")
    return faults


def strays_in(store: Store, *, remove: bool) -> int:
    """Pictures whose upload was cut off before its row committed. None was acknowledged."""
    before = now() - STRAY_AFTER
    old = {name for folder in PICTURE_FOLDERS for name, written in store.files.listing(folder) if written < before}
    strays, half_written = old - picture_names(store), store.files.half_written(before)
    if remove:
        for name in strays:
            store.files.delete(name)
        for path in half_written:
            path.unlink()
    return len(strays) + len(half_written)


def picture_names(store: Store) -> set[str]:
    return {file.name for file in _pictures(store)}


def waiting_files(store: Store) -> dict[str, BatchFile]:
    with store.database.read() as db:
        return {file.file_name: file for file in db.scalars(select(BatchFile).filter_by(state=FileState.PENDING))}


def _database_faults(store: Store) -> Iterator[str]:
    if store.database.is_sqlite:
        with store.database.read() as db:
            yield from (
                f"The database is damaged: {line}"
                for line in db.scalars(text("PRAGMA integrity_check"))
                if line != "ok"
            )
            for table in sorted(set(db.scalars(text("PRAGMA foreign_key_check")))):
                yield f"A row of {table} refers to one that is missing."


def _pictures(store: Store) -> Iterator[Needed]:
    yield from (Needed(name, None, f"batch {file.batch_id}") for name, file in waiting_files(store).items())
    with store.database.read() as db:
        for image in db.scalars(select(CaseImage).options(lazyload("*")).execution_options(yield_per=1000)):
            owner = f"case {image.case_id}"
            yield Needed(image.file_name, image.sha256, owner)
            yield from (Needed(name, None, owner) for name in image.slide_files if name != image.file_name)


def _graphs(store: Store, version: str) -> list[Needed]:
    folder = f"models/{version}"
    if not store.files.has(f"{folder}/{MANIFEST}"):
        return []
    with store.files.scratch_folder(f"verify-{uuid.uuid4()}") as scratch:
        (scratch / MANIFEST).write_bytes(store.files.read(f"{folder}/{MANIFEST}"))
        try:
            graphs = Bundle.open(scratch).manifest.graphs
        except BundleError:
            return []
    return [Needed(f"{folder}/{name}.onnx", sha256, f"model {version}") for name, sha256 in graphs.items()]
