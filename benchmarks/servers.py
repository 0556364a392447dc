"""Starts each side as a process of its own."""

import os
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path

import httpx

START_SECONDS = 180
# Any other setting could lead to real cases.
KEPT = ("LESIONLENS_MODELS_DIR", "LESIONLENS_DEVICE")
LOG = Path("build/servers.log")


class Server(httpx.Client):
    started_in: float
    process_group: int

    @contextmanager
    def paused(self) -> Iterator[None]:
        os.killpg(self.process_group, signal.SIGSTOP)
        try:
            yield
        finally:
            os.killpg(self.process_group, signal.SIGCONT)


def environment_for(data_dir: Path) -> dict[str, str]:
    kept = {name: value for name, value in os.environ.items() if name in KEPT or not name.startswith("LESIONLENS_")}
    return kept | {"LESIONLENS_DATA_DIR": str(data_dir)}


@contextmanager
def lesionlens(role: str) -> Iterator[tuple[Server, Path]]:
    command = [sys.executable, "-m", "app"]
    # Under the checkout, since a temporary folder may be in memory, where syncing costs nothing.
    with tempfile.TemporaryDirectory(dir="build") as data_dir:
        environment = environment_for(Path(data_dir))
        key = subprocess.check_output(
            [*command, "keys", "create", "benchmark", "--role", role], env=environment, text=True
        ).strip()
        with _running([*command, "serve", "--port"], "/readyz", environment) as client:
            client.headers["Authorization"] = f"Bearer {key}"
            yield client, Path(data_dir)


def baseline(workers: int, batch: int) -> AbstractContextManager[Server]:
    command = [sys.executable, "-m", "benchmarks.baseline.server", str(workers), str(batch)]
    return _running(command, "/health", dict(os.environ))


@contextmanager
def _running(command: list[str], ready_path: str, environment: dict[str, str]) -> Iterator[Server]:
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    start = time.monotonic()
    with LOG.open("a") as log:
        process = subprocess.Popen(
            [*command, str(port)], env=environment, stdout=subprocess.DEVNULL, stderr=log, start_new_session=True
        )
    try:
        with Server(base_url=f"http://127.0.0.1:{port}", timeout=120, trust_env=False) as client:
            while not _answers(client, ready_path):
                if process.poll() is not None or time.monotonic() > start + START_SECONDS:
                    raise RuntimeError(f"{' '.join(command)} did not start. See {LOG}.")
                time.sleep(0.05)
            client.started_in, client.process_group = time.monotonic() - start, process.pid
            yield client
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def _answers(client: httpx.Client, path: str) -> bool:
    try:
        return client.get(path).is_success
    except httpx.TransportError:
        return False
