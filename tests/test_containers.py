"""What can be checked of the containers without a Docker engine."""

import json
import os
import re
import shutil
import subprocess
import sys
import sysconfig
from fnmatch import fnmatch
from pathlib import Path

import httpx
import pytest

from app.settings import PREFIX, Settings
from tests.peers.programs import free_port
from tests.peers.stack import tool
from tests.support import ROOT, lesion, saved, serving

DOCKERFILE = (ROOT / "Dockerfile").read_text().replace("\\\n", "")
# Each stage's parent and instructions, by its name.
STAGES = {
    name: (parent, re.findall(r"^([A-Z]+) (.*)", body, re.MULTILINE))
    for parent, name, body in re.findall(r"^FROM (\S+) AS (\S+)\n(.*?)(?=^FROM|\Z)", DOCKERFILE, re.MULTILINE | re.S)
}
# The others install gigabytes.
TARGETS = os.environ.get("IMAGE_TARGETS", "cpu").split()


def given_to(instruction, stage):
    parent, own = STAGES[stage]
    inherited = given_to(instruction, parent) if parent in STAGES else []
    return inherited + [words for name, words in own if name == instruction]


def composed(folder, settings):
    shutil.copy(ROOT / "docker-compose.yml", folder)
    (folder / ".env").write_text(settings)
    command = [tool("docker-compose"), "--profile", "*", "config", "--format", "json"]
    return subprocess.run(command, cwd=folder, env={"HOME": str(folder)}, capture_output=True, text=True)


def test_hadolint_finds_nothing():
    subprocess.run([Path(sysconfig.get_path("scripts"), "hadolint"), ROOT / "Dockerfile"], check=True)


def test_compose_has_no_default_password(tmp_path):
    refused = composed(tmp_path, "POSTGRES_PASSWORD=")
    assert (refused.returncode, "Choose a password" in refused.stderr) == (1, True)


def test_compose_keeps_one_clinic_that_only_this_machine_can_reach(tmp_path):
    done = composed(tmp_path, "POSTGRES_PASSWORD=p@ss/word\nTZ=Europe/Oslo")
    assert (done.returncode, done.stderr) == (0, "")
    services = json.loads(done.stdout)["services"]
    assert {port["host_ip"] for each in services.values() for port in each.get("ports", [])} == {"127.0.0.1"}
    assert services.pop("database")["environment"]["POSTGRES_PASSWORD"] == "p@ss/word"
    for name, service in services.items():
        target = service["build"]["target"]
        assert given_to("USER", target) == ["10001"]
        assert ("deploy" in service) == name.endswith("gpu")
        assert (target == "cuda") == (service.get("profiles") == ["gpu"])
        assert [service["environment"][each] for each in ("PGPASSWORD", "TZ")] == ["p@ss/word", "Europe/Oslo"]
        assert {each["source"]: each["target"] for each in service["volumes"]}["data"] == "/data"


@pytest.mark.parametrize(("host", "published_on"), [("", "127.0.0.1"), ("0.0.0.0", "0.0.0.0")])
def test_compose_publishes_the_dicom_listener_where_its_settings_say(host, published_on, tmp_path):
    done = composed(tmp_path, f"POSTGRES_PASSWORD=x\nLESIONLENS_DICOM_PORT=4104\nLESIONLENS_DICOM_HOST={host}")
    for name in ("server", "server-gpu"):
        service = json.loads(done.stdout)["services"][name]
        assert [service["environment"][f"LESIONLENS_DICOM_{each}"] for each in ("HOST", "PORT")] == ["0.0.0.0", "4104"]
        ports = {port["target"]: (port["host_ip"], port["published"]) for port in service["ports"]}
        assert (ports[4104], ports[8000][0]) == ((published_on, "4104"), "127.0.0.1")


def test_the_operators_guide_leads_to_every_setting():
    named = re.findall(r"`(LESIONLENS_[A-Z_*]+)`", (ROOT / "docs/operations.md").read_text())
    settings = [f"{PREFIX}{name.upper()}" for name in Settings.model_fields]
    assert [each for each in settings if not any(fnmatch(each, pattern) for pattern in named)] == []


@pytest.mark.parametrize("target", TARGETS)
def test_the_images_own_commands_install_start_and_pass_its_health_check(target, tmp_path):
    """In a new virtual environment, where no package of the tests can stand in for one that the service lacks."""
    source, installed, port = tmp_path / "source", tmp_path / "installed", free_port()
    source.mkdir()
    for name in re.findall(r"^!(.+)", (ROOT / ".dockerignore").read_text(), re.MULTILINE):
        (shutil.copytree if (ROOT / name).is_dir() else shutil.copy)(ROOT / name, source / name)
    building = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    building["PATH"] = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    for command in given_to("RUN", re.match(r"--from=(\S+)", given_to("COPY", target)[-1])[1]):
        subprocess.run(
            command.replace("/opt/lesionlens", str(installed)), shell=True, cwd=source, env=building, check=True
        )
    shutil.rmtree(source)

    environment = {"PATH": str(installed / "bin"), "HOME": str(tmp_path), "LESIONLENS_DATA_DIR": str(tmp_path / "data")}
    inside, program = {"env": environment, "cwd": tmp_path}, json.loads(given_to("ENTRYPOINT", target)[-1])
    health = json.loads(given_to("HEALTHCHECK", "runtime")[0].partition("CMD ")[2].replace("8000", str(port)))
    start = [word.replace("0.0.0.0", "127.0.0.1") for word in json.loads(given_to("CMD", target)[-1])]
    key = subprocess.check_output([*program, "keys", "create", "archive"], text=True, **inside).strip()
    if target == "training":
        subprocess.run([*program, *start], check=True, **inside)
        subprocess.run(["python", "-c", "import model_training.train"], check=True, **inside)
    else:
        with serving(program, port, start, **inside) as server:
            assert subprocess.run(health, **inside).returncode == 0
            client = httpx.Client(base_url=server.url, headers={"Authorization": f"Bearer {key}"}, timeout=60)
            case = client.post("/api/v1/cases", files={"image": saved(lesion())}).headers["Location"]
            for part in ("image", "report.pdf", "fhir"):
                client.get(f"{case}/{part}").raise_for_status()
        assert subprocess.run(health, capture_output=True, **inside).returncode == 1
    shutil.rmtree(installed)
