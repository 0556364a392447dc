"""The file store, which holds the originals."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from obstore.exceptions import BaseError
from obstore.store import LocalStore, from_url

from app.errors import SetupError, UnavailableError

CHUNK_BYTES = 8 * 2**20


class Storage:
    def __init__(self, url: str, *, scratch: Path) -> None:
        try:
            self._store = from_url(url, mkdir=True) if url.startswith("file:") else from_url(url)
            scratch.mkdir(exist_ok=True)
        except (BaseError, ValueError, OSError) as error:
            raise SetupError("LESIONLENS_STORAGE_URL does not name a store that can be opened.") from error
        self._folder = self._store.prefix if isinstance(self._store, LocalStore) else None
        self.scratch = scratch

    def put(self, name: str, content: bytes | BinaryIO) -> None:
        """Durable on return. An open file is streamed."""
        with _outages_reported():
            self._store.put(name, content, chunk_size=CHUNK_BYTES, max_concurrency=2)
            if self._folder:
                sync_to_disk(self._folder / name, up_to=self._folder)

    @contextmanager
    def adding(self, name: str, content: bytes | BinaryIO) -> Iterator[None]:
        """The file is durable before the block starts, and is removed again if the block fails."""
        try:
            self.put(name, content)
            yield
        except Exception:
            with suppress(BaseError, OSError):
                self._copy_of(name).unlink(missing_ok=True)
                self._store.delete(name)
            raise

    def delete(self, name: str) -> None:
        """This host's copy too. A file that is not there is no error."""
        with _outages_reported(), suppress(FileNotFoundError):
            self._copy_of(name).unlink(missing_ok=True)
            self._store.delete(name)

    def read(self, name: str) -> bytes:
        with _outages_reported():
            return bytes(self._store.get(name).bytes())

    def stream(self, name: str) -> tuple[int, Iterator[memoryview]]:
        """The file's length, and its content in pieces."""
        with _outages_reported():
            found = self._store.get(name)
            return found.meta["size"], map(memoryview, found.stream(CHUNK_BYTES))

    def local_path(self, name: str) -> Path:
        """For libraries that read only from a disk. A remote store's file is copied to this host, once."""
        with _outages_reported():
            if self._folder:
                return (self._folder / name).resolve(strict=True)
            copy = self._copy_of(name)
            if not copy.exists():
                copy.parent.mkdir(parents=True, exist_ok=True)
                with tempfile.TemporaryDirectory(dir=self.scratch) as folder:
                    with (partial := Path(folder, "partial")).open("wb") as file:
                        file.writelines(self.stream(name)[1])
                    partial.replace(copy)
            return copy

    @contextmanager
    def scratch_folder(self, name: str) -> Iterator[Path]:
        """Named, so that what a killed job left behind goes when that job runs again."""
        folder = self.scratch / name
        try:
            with _outages_reported():
                folder.mkdir(exist_ok=True)
                yield folder
        finally:
            shutil.rmtree(folder, ignore_errors=True)

    def _copy_of(self, name: str) -> Path:
        return self.scratch / "copies" / name


def sync_to_disk(path: Path, *, up_to: Path) -> None:
    """obstore does not sync, and a new file or folder lasts only once its parent is synced too."""
    for each in (path, *(parent for parent in path.parents if parent.is_relative_to(up_to))):
        if os.name == "nt" and each.is_dir():
            continue
        descriptor = os.open(each, os.O_RDONLY if each.is_dir() else os.O_RDWR)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


@contextmanager
def _outages_reported() -> Iterator[None]:
    try:
        yield
    except (BaseError, OSError) as error:
        raise UnavailableError("The file store is unavailable or full. Please try again.") from error
