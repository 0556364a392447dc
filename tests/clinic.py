"""Steps that the tests of retraining and the registry share."""

import itertools
import json

from typer.testing import CliRunner

from app.cli import cli
from app.patients.service import CLINIC
from app.retraining.splits import first_split


def command(*arguments):
    """Runs in this process, so a refusal is raised."""
    done = CliRunner().invoke(cli, list(map(str, arguments)), catch_exceptions=False)
    assert done.exit_code == 0, done.output
    return json.loads(done.stdout) if "--json" in arguments else done.stdout


def references_in(split):
    return (name for name in map("P{}".format, itertools.count()) if first_split(CLINIC, name) == split)


def active_versions():
    return {
        each["specimen"]: each["version"] for each in command("models", "list", "--json")["models"] if each["active"]
    }


def answer_in(case):
    """Without what names the case."""
    return {name: value for name, value in case["assessment"].items() if name not in ("id", "mask")}
