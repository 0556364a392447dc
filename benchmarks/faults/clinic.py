"""A server and a worker, with their stores on small disks of the drill's own, and what can befall them."""

import errno
import os
import subprocess
import tempfile
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass, field
from enum import StrEnum
from functools import partial
from pathlib import Path
from typing import Any, TextIO

from tests.histology import COLON, write_colon_bundle
from tests.peers.programs import free_port
from tests.peers.stack import Stack
from tests.support import BUNDLE, COMMAND

Fault = Callable[[], AbstractContextManager[object]]
PARTS = ("serve", "worker")


class Kind(StrEnum):
    SQLITE = "sqlite"
    POSTGRES = "postgres"


@dataclass(slots=True)
class Clinic:
    environment: dict[str, str]
    outages: dict[str, Fault]
    log: TextIO
    port: int = field(default_factory=free_port)
    processes: dict[str, subprocess.Popen[bytes]] = field(default_factory=dict)

    @property
    def url(self) -> str:
        return f"http://127.0.0.1:{self.port}"

    def run(self, *arguments: str) -> subprocess.CompletedProcess[str]:
        return subprocess.run([*COMMAND, *arguments], env=self.environment, capture_output=True, text=True)

    def start(self) -> None:
        for part in set(PARTS) - set(self.processes):
            command = [*COMMAND, part, *(["--port", str(self.port)] if part == "serve" else [])]
            self.processes[part] = subprocess.Popen(command, env=self.environment, stdout=self.log, stderr=self.log)

    def kill(self, *parts: str) -> None:
        killed = [self.processes.pop(part) for part in parts]
        for process in killed:
            process.kill()
        for process in killed:
            process.wait()

    def check_alive(self) -> None:
        if ended := [part for part, process in self.processes.items() if process.poll() is not None]:
            raise RuntimeError(f"`{ended[0]}` ended by itself. See {self.log.name}.")


@contextmanager
def new_clinic(kind: Kind, log: TextIO, *, disk_megabytes: int) -> Iterator[Clinic]:
    with ExitStack() as held:
        folder = Path(held.enter_context(tempfile.TemporaryDirectory()))
        # PostgreSQL's user must be able to pass through.
        folder.chmod(0o711)
        write_colon_bundle(folder / "models" / COLON)
        (folder / "models" / BUNDLE.name).symlink_to(BUNDLE)
        disks = {name: folder / name for name in (["data"] if kind is Kind.SQLITE else ["data", "postgres", "s3"])}
        for disk in disks.values():
            disk.mkdir()
            held.enter_context(mounted(disk, f"size={disk_megabytes}m"))
        own = ("LESIONLENS_", "AWS_", "PG")
        environment = {name: value for name, value in os.environ.items() if not name.startswith(own)} | {
            "LESIONLENS_DATA_DIR": str(disks["data"]),
            "LESIONLENS_MODELS_DIR": str(folder / "models"),
            "LESIONLENS_JOB_LEASE_SECONDS": "3",
            "NO_PROXY": "127.0.0.1",
        }
        outages: dict[str, Fault] = {"a full data folder": partial(full, disks["data"])}
        if kind is Kind.SQLITE:
            # As when a network share drops, and leaves its bare mount point.
            outages["a storage outage"] = partial(mounted, disks["data"] / "files", "size=1m,ro")
        else:
            stack = held.enter_context(Stack(folder, durable=True).running())
            environment |= held.enter_context(stack.clinic())
            outages |= {
                "a PostgreSQL restart": partial(crashed, stack.postgres),
                "a storage outage": partial(crashed, stack.s3),
                "a full bucket": partial(full, disks["s3"]),
                # PostgreSQL stops if it cannot write its log, and its service manager starts it again.
                "a full database disk": partial(full, disks["postgres"], then=stack.postgres.start),
            }
        clinic = Clinic(environment, outages, log)
        held.callback(lambda: clinic.kill(*clinic.processes))
        yield clinic


@contextmanager
def mounted(folder: Path, options: str) -> Iterator[None]:
    subprocess.run(["mount", "-t", "tmpfs", "-o", options, "tmpfs", folder], check=True)
    try:
        yield
    finally:
        subprocess.run(["umount", "--lazy", folder], check=True)


@contextmanager
def full(disk: Path, then: Callable[[], None] = lambda: None) -> Iterator[None]:
    if not disk.is_mount():
        raise RuntimeError(f"{disk} is not a disk of the drill's own.")
    with tempfile.TemporaryFile(dir=disk, buffering=0) as ballast:
        try:
            while True:
                ballast.write(bytes(2**20))
        except OSError as error:
            if error.errno != errno.ENOSPC:
                raise
        yield
    then()


@contextmanager
def crashed(peer: Any) -> Iterator[None]:
    peer.crash()
    yield
    peer.start()
