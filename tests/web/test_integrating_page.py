"""Runs the examples of docs/integrating.md as they are written, against a real server."""

import json
import os
import re
import shlex
import subprocess

import pytest

from tests.peers.programs import program
from tests.peers.receivers import receiver
from tests.support import COMMAND, ROOT, lesion, pdf_text, serving, wait_for
from tests.web.integrating import client_of, new_key

PAGE = (ROOT / "docs" / "integrating.md").read_text(encoding="utf-8")


def examples(language):
    return "\n".join(re.findall(rf"```{language}\n(.*?)```", PAGE, re.DOTALL))


@pytest.mark.usefixtures("lenient")
def test_the_examples_lead_from_a_key_to_a_result(tmp_path, monkeypatch, capsys):
    program("curl"), program("jq")
    lesion().save(tmp_path / "lesion.jpg")
    admin_key = new_key("admin", "admin")
    with serving() as server, client_of(server, admin_key) as admin, receiver() as hook:
        secret = admin.post("/api/v1/webhooks", json={"url": hook.url}).json()["secret"]
        script = f'lesionlens() {{ {shlex.join(COMMAND)} "$@"; }}\n{examples("sh")}\nprintenv LESIONLENS_KEY'
        done = subprocess.run(
            ["bash", "-euc", script.replace("http://127.0.0.1:8000", server.url)],
            cwd=tmp_path,
            env=os.environ | {"PYTHONPATH": str(ROOT)},
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0, done.stderr
        answer, key = done.stdout.rstrip().rsplit("\n", 1)
        triage = json.loads(answer)["triage"]
        assert triage in ("high", "suspicious", "low")
        assert "12345" in pdf_text((tmp_path / "report.pdf").read_bytes())
        assert json.loads((tmp_path / "bundle.json").read_text())["resourceType"] == "Bundle"

        for name, value in {"URL": server.url, "KEY": key, "WEBHOOK_SECRET": secret}.items():
            monkeypatch.setenv(f"LESIONLENS_{name}", value)
        monkeypatch.chdir(tmp_path)
        exec(examples("python"), defined := {})
        printed = capsys.readouterr().out
        for expected in (f"Triage: {triage}", "lesion.jpg stored", "Changed: A-1001 unread", "Changed: A-1002 unread"):
            assert expected in printed
        _, body, headers = wait_for(lambda: hook.posts)[0]
        assert defined["case_in"](body, headers)["created_by"] == "my-system"
