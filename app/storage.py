"""The file store, which holds the originals."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from obstore.exceptions import BaseError
from obstore.store import LocalStore, from_url

from app.errors import SetupError, UnavailableError


class Storage:
    def __init__(self, url: str) -> None:
        try:
            self._store = from_url(url, mkdir=True) if url.startswith("file:") else from_url(url)
        except (BaseError, ValueError, OSError) as error:
            raise SetupError("LESIONLENS_STORAGE_URL does not name a store that can be opened.") from error

    @contextmanager
    def adding(self, name: str, content: bytes) -> Iterator[None]:
        """The file is durable before the block starts, and is removed again if the block fails."""
        try:
            with _outages_reported():
                self._store.put(name, content, use_multipart=False)
                if isinstance(self._store, LocalStore) and self._store.prefix:
                    sync_to_disk(self._store.prefix / name, up_to=self._store.prefix)
            yield
        except Exception:
            with suppress(BaseError, OSError):
                self._store.delete(name)
            raise

    def read(self, name: str) -> bytes:
        with _outages_reported():
            return bytes(self._store.get(name).bytes())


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
