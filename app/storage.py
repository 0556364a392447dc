"""The file store, which holds the originals."""

import hashlib
import os
import shutil
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import datetime, timedelta
from pathlib import Path
from typing import BinaryIO

from obstore.exceptions import BaseError
from obstore.store import LocalStore, ObjectStore, S3Store, from_url

from app.errors import CommitInDoubtError, InvalidInputError, SetupError, UnavailableError

CHUNK_BYTES = 8 * 2**20
# Left to itself, the client would ask a cloud's metadata address for credentials, and send pictures to Amazon.
S3_SETTINGS = ("AWS_ENDPOINT_URL", "AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY")
# Longer than a retraining, which reads its copies to the end.
SCRATCH_KEPT = timedelta(days=7)
TIDY_EVERY = timedelta(hours=1)


class Storage:
    def __init__(self, url: str, *, scratch: Path) -> None:
        try:
            self._store = _opened(url)
            self.folder = self._store.prefix if isinstance(self._store, LocalStore) else None
            scratch.mkdir(exist_ok=True)
        except (BaseError, ValueError, OSError) as error:
            raise SetupError("LESIONLENS_STORAGE_URL does not name a store that can be opened.") from error
        self.scratch = scratch
        self._tidied_at = 0.0
        if self.folder:
            # The folder may be new itself. One above it may be read-only, or not ours to open.
            with suppress(OSError):
                sync_to_disk(self.folder, up_to=Path(self.folder.anchor))

    def put(self, name: str, content: bytes | BinaryIO) -> None:
        """Durable on return. An open file is streamed."""
        with outages_reported():
            self._store.put(name, content, chunk_size=CHUNK_BYTES, max_concurrency=2)
            if self.folder:
                sync_to_disk(self.folder / name, up_to=self.folder)

    @contextmanager
    def adding(self, name: str, content: bytes | BinaryIO) -> Iterator[None]:
        """The file is durable before the block starts, and is removed again if the block fails."""
        try:
            self.put(name, content)
            with self.reading(name):
                yield
        except CommitInDoubtError:
            # The row may be there, and must not lose its file.
            raise
        except Exception:
            with suppress(UnavailableError):
                self.delete(name)
            raise

    @contextmanager
    def reading(self, name: str) -> Iterator[None]:
        """Around a library that reads by path, and would call a file damaged whose disk has only gone away."""
        try:
            yield
        except InvalidInputError:
            if self.folder:
                with outages_reported(), (self.folder / name).open("rb") as file:
                    file.read(1)
            raise

    def delete(self, name: str) -> None:
        """This host's copy too. A file that is not there is no error."""
        with outages_reported(), suppress(FileNotFoundError):
            self.copy_of(name).unlink(missing_ok=True)
            self._store.delete(name)

    def erase(self, name: str) -> None:
        """Also what a kill left of it, and for good even if the power fails."""
        self.delete(name)
        if self.folder and (path := self.folder / name).parent.exists():
            with outages_reported():
                for half in path.parent.glob(f"{path.name}#*"):
                    half.unlink(missing_ok=True)
                sync_to_disk(path.parent, up_to=path.parent)

    def listing(self, prefix: str | None = None) -> Iterator[tuple[str, datetime]]:
        """Each file's name, and when it was written."""
        with outages_reported():
            for page in self._store.list(prefix):
                yield from ((file["path"], file["last_modified"]) for file in page)

    def has(self, name: str) -> bool:
        with outages_reported(), suppress(FileNotFoundError):
            return bool(self._store.head(name))
        return False

    def sha256(self, name: str, copy: BinaryIO | None = None) -> str | None:
        """Of the stored file, not of this host's copy; None if there is none. `copy` is given what is read."""
        digest = hashlib.sha256()
        with outages_reported(), suppress(FileNotFoundError):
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
        with outages_reported():
            return bytes(self._store.get(name).bytes())

    def stream(self, name: str) -> tuple[int, Iterator[memoryview]]:
        """The file's length, and its content in pieces."""
        with outages_reported():
            found = self._store.get(name)
            return found.meta["size"], map(memoryview, found.stream(CHUNK_BYTES))

    def local_path(self, name: str) -> Path:
        """For libraries that read only from a disk. A remote store's file is copied to this host while in use."""
        with outages_reported():
            if self.folder:
                return (self.folder / name).resolve(strict=True)
            copy = self.copy_of(name)
            try:
                os.utime(copy)
            except FileNotFoundError:
                self._drop_idle_scratch()
                copy.parent.mkdir(parents=True, exist_ok=True)
                with tempfile.TemporaryDirectory(dir=self.scratch, prefix=self.copying_prefix(name)) as folder:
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
            with outages_reported():
                folder.mkdir(exist_ok=True)
                yield folder
        finally:
            shutil.rmtree(folder, ignore_errors=True)

    def hold_temporary_files(self) -> None:
        """Uploads and libvips write large ones. The system's folder for those may be small, shared, or in memory."""
        tempfile.tempdir = os.environ["TMPDIR"] = str(self.scratch)

    def _drop_idle_scratch(self) -> None:
        """Or a host's disk would come to hold the whole bucket."""
        if time.time() - self._tidied_at < TIDY_EVERY.total_seconds():
            return
        self._tidied_at = time.time()
        for folder, _, names in os.walk(self.scratch):
            for path in (Path(folder, name) for name in names):
                with suppress(FileNotFoundError):
                    if self._tidied_at - path.stat().st_mtime > SCRATCH_KEPT.total_seconds():
                        path.unlink()

    def copy_of(self, name: str) -> Path:
        return self.scratch / "copies" / name

    def copying_prefix(self, name: str) -> str:
        """Of the scratch folder in which a copy is made, so that an erasure finds one that a kill cut off."""
        return f"copying-{name.replace('/', '-')}-"


def _opened(url: str) -> ObjectStore:
    if Path(url).is_absolute():
        url = Path(url).as_uri()
    if url.startswith("file:"):
        return from_url(url, mkdir=True)
    if url.startswith("s3://"):
        return _bucket(url)
    raise SetupError("LESIONLENS_STORAGE_URL must be a folder's full path, or s3://BUCKET/PREFIX.")


def _bucket(url: str) -> S3Store:
    if missing := [name for name in S3_SETTINGS if not os.environ.get(name)]:
        raise SetupError(f"An S3 store needs {' and '.join(missing)}.")
    endpoint, key_id, secret = (os.environ[name] for name in S3_SETTINGS)
    if not endpoint.startswith(("http://", "https://")):
        raise SetupError("AWS_ENDPOINT_URL must start with https:// or http://.")
    return S3Store.from_url(
        url,
        endpoint=endpoint,
        access_key_id=key_id,
        secret_access_key=secret,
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
def outages_reported() -> Iterator[None]:
    try:
        yield
    except (BaseError, OSError) as error:
        raise UnavailableError("The file store is unavailable or full. Please try again.") from error
