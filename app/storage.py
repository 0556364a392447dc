"""The file store, which holds the originals."""

import hashlib
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import datetime, timedelta
from pathlib import Path
from typing import BinaryIO

from obstore.exceptions import BaseError
from obstore.store import LocalStore, ObjectStore, S3Store, from_url

from app.errors import CommitInDoubtError, SetupError, UnavailableError

CHUNK_BYTES = 8 * 2**20
# With none of these, the client would ask a cloud's metadata address for credentials.
S3_CREDENTIALS = (
    "AWS_SECRET_ACCESS_KEY",
    "AWS_WEB_IDENTITY_TOKEN_FILE",
    "AWS_CONTAINER_CREDENTIALS_RELATIVE_URI",
    "AWS_CONTAINER_CREDENTIALS_FULL_URI",
    "AWS_METADATA_ENDPOINT",
)
S3_ENDPOINTS = ("AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL", "AWS_ENDPOINT")


class Storage:
    def __init__(self, url: str, *, scratch: Path) -> None:
        try:
            self._store = _opened(url)
            self.folder = self._store.prefix if isinstance(self._store, LocalStore) else None
            scratch.mkdir(exist_ok=True)
        except (BaseError, ValueError, OSError) as error:
            raise SetupError("LESIONLENS_STORAGE_URL does not name a store that can be opened.") from error
        self.scratch = scratch

    def put(self, name: str, content: bytes | BinaryIO) -> None:
        """Durable on return. An open file is streamed."""
        with _outages_reported():
            self._store.put(name, content, chunk_size=CHUNK_BYTES, max_concurrency=2)
            if self.folder:
                sync_to_disk(self.folder / name, up_to=self.folder)

    @contextmanager
    def adding(self, name: str, content: bytes | BinaryIO) -> Iterator[None]:
        """The file is durable before the block starts, and is removed again if the block fails."""
        try:
            self.put(name, content)
            yield
        except CommitInDoubtError:
            # The row may be there, and must not lose its file.
            raise
        except Exception:
            with suppress(UnavailableError):
                self.delete(name)
            raise

    def delete(self, name: str) -> None:
        """This host's copy too. A file that is not there is no error."""
        with _outages_reported(), suppress(FileNotFoundError):
            self._copy_of(name).unlink(missing_ok=True)
            self._store.delete(name)

    def listing(self, prefix: str | None = None) -> Iterator[tuple[str, datetime]]:
        """Each file's name, and when it was written."""
        with _outages_reported():
            for page in self._store.list(prefix):
                yield from ((file["path"], file["last_modified"]) for file in page)

    def has(self, name: str) -> bool:
        with _outages_reported(), suppress(FileNotFoundError):
            return bool(self._store.head(name))
        return False

    def sha256(self, name: str, copy: BinaryIO | None = None) -> str | None:
        """Of the stored file, not of this host's copy; None if there is none. `copy` is given what is read."""
        digest = hashlib.sha256()
        with _outages_reported(), suppress(FileNotFoundError):
            for piece in self._store.get(name).stream(CHUNK_BYTES):
                digest.update(piece)
                if copy:
                    copy.write(piece)
            return digest.hexdigest()
        return None

    def half_written(self, before: datetime) -> list[Path]:
        """What a kill left in a folder: obstore writes to NAME#1 and then renames it, and lists no such file."""
        found = self.folder.rglob("*#[0-9]*") if self.folder else ()
        return [path for path in found if path.stat().st_mtime < before.timestamp()]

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
            if self.folder:
                return (self.folder / name).resolve(strict=True)
            copy = self._copy_of(name)
            if not copy.exists():
                copy.parent.mkdir(parents=True, exist_ok=True)
                with tempfile.TemporaryDirectory(dir=self.scratch) as folder:
                    with (partial := Path(folder, "partial")).open("wb") as file:
                        file.writelines(self.stream(name)[1])
                    sync_to_disk(partial, up_to=partial)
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


def _opened(url: str) -> ObjectStore:
    if Path(url).is_absolute():
        url = Path(url).as_uri()
    if url.startswith("file:"):
        return from_url(url, mkdir=True)
    if url.startswith("s3://"):
        return _bucket(url)
    if url.startswith("memory:"):
        return from_url(url)
    raise SetupError("LESIONLENS_STORAGE_URL must be a folder's full path, or s3://BUCKET/PREFIX.")


def _bucket(url: str) -> S3Store:
    if not any(map(os.environ.get, S3_CREDENTIALS)):
        raise SetupError("An S3 store needs AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY.")
    endpoint = next(filter(None, map(os.environ.get, S3_ENDPOINTS)), "")
    # A forgotten endpoint must not send pictures to Amazon.
    if not (endpoint or os.environ.get("AWS_REGION")):
        raise SetupError("An S3 store needs AWS_ENDPOINT_URL, or for Amazon's own, AWS_REGION.")
    if endpoint and not endpoint.startswith(("http://", "https://")):
        raise SetupError("AWS_ENDPOINT_URL must start with https:// or http://.")
    return S3Store.from_url(
        url,
        # By default a slide that takes over 30 s is cut off, and an outage is retried for three minutes.
        client_options={"allow_http": endpoint.startswith("http://"), "timeout": "24h", "read_timeout": "30s"},
        retry_config={"max_retries": 2, "retry_timeout": timedelta(seconds=10)},
    )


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
