"""Other people's programs, which judge what LesionLens writes. `.ci/run` installs them."""

import json
import os
import shutil
import socket
import subprocess
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx
import pytest

FOLDER = Path(__file__).parent


def program(name):
    # Debian puts Orthanc where only root's PATH looks.
    found = shutil.which(name) or shutil.which(name, path="/usr/sbin")
    if not found:
        _missing(name)
    return found


def node(script):
    if not (FOLDER / "node_modules").is_dir():
        _missing("`npm ci --prefix tests/peers`")
    return [program("node"), FOLDER / script]


def _missing(what):
    (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {what}")


def fhir_faults(*resources):
    done = subprocess.run(node("validate-fhir.js"), input=json.dumps(resources), capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return [
        [each for each in messages if each["severity"] in ("error", "fatal")] for messages in json.loads(done.stdout)
    ]


def dicom_faults(content, folder):
    (path := folder / "checked.dcm").write_bytes(content)
    done = subprocess.run([program("dciodvfy"), path], capture_output=True, text=True, errors="replace")
    faults = [line for line in done.stderr.splitlines() if "Error" in line or "Abort" in line]
    assert faults or done.returncode == 0, done.stderr
    return faults


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


@contextmanager
def running(command, **options):
    with subprocess.Popen(command, **options) as process:
        try:
            yield process
        finally:
            process.kill()


@contextmanager
def orthanc(folder, **more):
    """Yields a client of its REST API, and its DICOM port. It answers only to the title ARCHIVE."""
    settings = {
        "StorageDirectory": str(folder),
        "IndexDirectory": str(folder),
        "HttpPort": free_port(),
        "DicomPort": free_port(),
        "DicomAet": "ARCHIVE",
        "DicomCheckCalledAet": True,
        "RemoteAccessAllowed": False,
        "SyncStorageArea": False,
        **more,
    }
    library = folder / "loopback.so"
    subprocess.run([program("cc"), "-shared", "-fPIC", "-o", library, FOLDER / "loopback.c"], check=True)
    environment = os.environ | {"LD_PRELOAD": str(library)}
    (path := folder / "orthanc.json").write_text(json.dumps(settings))
    with (
        running([program("Orthanc"), f"--logfile={folder / 'log'}", path], env=environment) as process,
        httpx.Client(base_url=f"http://127.0.0.1:{settings['HttpPort']}", trust_env=False, timeout=60) as client,
    ):
        while True:
            assert process.poll() is None, (folder / "log").read_text()
            with suppress(httpx.TransportError):
                client.get("/system")
                break
            time.sleep(0.05)
        assert {_listening_at(settings[name]) for name in ("HttpPort", "DicomPort")} == {"127.0.0.1"}
        yield client, settings["DicomPort"]


def _listening_at(port):
    sockets = [line.split() for line in Path("/proc/net/tcp").read_text().splitlines()[1:]]
    (address,) = (local[:8] for _, local, _, state, *_ in sockets if state == "0A" and local.endswith(f":{port:04X}"))
    return socket.inet_ntoa(bytes.fromhex(address)[::-1])


@contextmanager
def oidc_provider(*sites):
    """Yields the settings with which those sites use it."""
    callbacks = [f"{site}/sign-in/oidc/callback" for site in sites]
    with running([*node("provider.js"), *callbacks], stdout=subprocess.PIPE, text=True) as process:
        yield {
            "oidc_issuer": next(line.strip() for line in process.stdout if line.startswith("http")),
            "oidc_client_id": "lesionlens",
            "oidc_client_secret": "shared secret",
            "oidc_clinician_group": "dermatology",
            "oidc_admin_group": "it",
        }
