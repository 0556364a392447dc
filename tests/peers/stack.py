"""PostgreSQL and an S3 server, each on the loopback address with its data in a folder of its own."""

import itertools
import os
import secrets
import shutil
import signal
import subprocess
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx
import psycopg

from tests.peers.programs import free_port, program
from tests.support import ROOT, wait_for

BUCKET = "clinic"


def tool(name):
    """`make tools` puts conda-forge's programs in the checkout, and Debian keeps PostgreSQL's off the PATH."""
    folders = [
        ROOT / "build/tools/sbin",
        ROOT / "build/tools/bin",
        *sorted(Path("/usr/lib/postgresql").glob("*/bin"), reverse=True),
    ]
    return shutil.which(name, path=os.pathsep.join(map(str, folders))) or program(name)


class Peer:
    process = None

    def start(self):
        if self.process is None or self.process.poll() is not None:
            self.process = self.launch()
            wait_for(lambda: self.process.poll() is not None or self.answers())
            assert self.process.poll() is None, f"{self.process.args} did not start."

    def crash(self):
        if self.process:
            self.process.send_signal(self.SUDDEN_END)
            self.process.wait()


class Postgres(Peer):
    # Its immediate shutdown, after which it must recover from its log.
    SUDDEN_END = signal.SIGQUIT

    def __init__(self, folder, *, durable):
        self.folder, self.port, self.password, self.durable = folder, free_port(), secrets.token_hex(), durable
        # It refuses to run as root.
        self.options = {"user": "nobody" if os.geteuid() == 0 else None, "cwd": "/", "stdout": subprocess.DEVNULL}
        folder.mkdir(exist_ok=True)
        (folder / "password").write_text(self.password)
        if self.options["user"]:
            for path in (folder, folder / "password"):
                shutil.chown(path, self.options["user"])
        arguments = ["--username=lesionlens", f"--pwfile={folder / 'password'}", "--auth=scram-sha-256", "--no-sync"]
        subprocess.run([tool("initdb"), *arguments, "--encoding=UTF8", folder / "data"], check=True, **self.options)

    def launch(self):
        settings = {"listen_addresses": "127.0.0.1", "port": self.port, "unix_socket_directories": ""}
        settings |= {"fsync": self.durable, "timezone": "Asia/Kolkata"}
        command = [tool("postgres"), "-D", self.folder / "data", *(f"--{name}={to}" for name, to in settings.items())]
        return subprocess.Popen(command, stderr=subprocess.DEVNULL, **self.options)

    def answers(self):
        with suppress(psycopg.OperationalError):
            self.run("SELECT 1")
            return True

    def url(self, database):
        return f"postgresql://lesionlens:{self.password}@127.0.0.1:{self.port}/{database}"

    def run(self, statement):
        with psycopg.connect(self.url("postgres"), autocommit=True) as connection:
            connection.execute(statement)


class Minio(Peer):
    SUDDEN_END = signal.SIGKILL

    def __init__(self, folder):
        self.folder, self.address, self.secret = folder, f"127.0.0.1:{free_port()}", secrets.token_hex(16)
        (folder / "data" / BUCKET).mkdir(parents=True)

    def launch(self):
        environment = {"MINIO_ROOT_USER": "lesionlens", "MINIO_ROOT_PASSWORD": self.secret, "HOME": str(self.folder)}
        # With these and --quiet, it calls nobody.
        environment |= dict.fromkeys(["MINIO_UPDATE", "MINIO_CALLHOME_ENABLE", "MINIO_BROWSER"], "off")
        command = [tool("minio"), "server", "--quiet", "--address", self.address, self.folder / "data"]
        return subprocess.Popen(command, env=environment, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)

    def answers(self):
        with suppress(httpx.TransportError):
            return httpx.get(f"http://{self.address}/minio/health/cluster", trust_env=False).is_success


class Stack:
    def __init__(self, folder, *, durable):
        self.postgres, self.s3 = Postgres(folder / "postgres", durable=durable), Minio(folder / "s3")
        self.numbers = itertools.count()

    @contextmanager
    def clinic(self):
        """Yields the environment for an empty database and an empty part of the bucket."""
        self.start()
        name = f"clinic{next(self.numbers)}"
        self.postgres.run(f"CREATE DATABASE {name}")
        yield {
            "LESIONLENS_DATABASE_URL": self.postgres.url(name),
            "LESIONLENS_STORAGE_URL": f"s3://{BUCKET}/{name}",
            "AWS_ENDPOINT_URL": f"http://{self.s3.address}",
            "AWS_ACCESS_KEY_ID": "lesionlens",
            "AWS_SECRET_ACCESS_KEY": self.s3.secret,
            "NO_PROXY": "127.0.0.1",
        }
        self.postgres.start()
        self.postgres.run(f"DROP DATABASE {name} WITH (FORCE)")

    def start(self):
        self.postgres.start()
        self.s3.start()

    @contextmanager
    def running(self):
        try:
            yield self
        finally:
            self.postgres.crash()
            self.s3.crash()


@contextmanager
def running_stack():
    with tempfile.TemporaryDirectory() as folder:
        # PostgreSQL's user must be able to pass through.
        Path(folder).chmod(0o711)
        with Stack(Path(folder), durable=False).running() as stack:
            yield stack
