import json
import shutil
import socket
import subprocess
import sys

import httpx
import pytest
from PIL import Image

from tests.support import BUNDLE, PASSWORD, ROOT, dice, lesion, lesion_mask, lesionlens, saved, serving


def upload_to(server, key, picture):
    headers = {"Authorization": f"Bearer {key}"}
    reply = httpx.post(f"{server.url}/api/v1/cases", files={"image": picture}, headers=headers, timeout=60)
    assert reply.status_code == 201
    return reply.json()


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "card" / "day 2").mkdir(parents=True)
    (tmp_path / "card" / "day 2" / "näevus.JPG").write_bytes(saved(lesion()))
    for clutter in ("._näevus.JPG", "Thumbs.db", "notes.txt"):
        (tmp_path / "card" / clutter).write_text("not a picture")
    return tmp_path / "card"


@pytest.mark.usefixtures("lenient")
def test_predict_answers_as_the_server_does_and_stores_nothing(folder, tmp_path, data_dir):
    (folder / "broken.jpg").write_bytes(b"")
    done = lesionlens("predict", folder, tmp_path / "absent.png", "--json", "--masks", tmp_path / "masks", check=False)
    broken, assessed, absent = map(json.loads, done.stdout.splitlines())
    assert done.returncode == 1
    assert broken == {"file": str(folder / "broken.jpg"), "error": "The file is empty."}
    assert "No such file" in absent["error"]
    assert dice(Image.open(tmp_path / "masks" / "näevus.png"), lesion_mask()) > 0.8
    assert not data_dir.exists()

    key = lesionlens("keys", "create", "archive").stdout
    assert key.count("\n") == 1
    with serving() as server:
        served = upload_to(server, key.strip(), saved(lesion()))["assessment"]
    assert assessed["file"] == str(folder / "day 2" / "näevus.JPG")
    assert all(assessed[name] == served[name] for name in ("triage", "probabilities", "members", "model_version"))


@pytest.mark.usefixtures("lenient")
def test_predict_puts_the_triage_in_words_first(folder):
    line = lesionlens("predict", folder).stdout
    assert line.split(": ")[1] in ("High risk", "Suspicious", "Lower risk")


def test_masks_replace_neither_each_other_nor_pictures(folder, tmp_path):
    (folder / "näevus.png").write_bytes(saved(lesion(), "PNG"))
    assert "replace each other" in lesionlens("predict", folder, "--masks", tmp_path / "masks", check=False).stderr
    assert "replace the picture" in lesionlens("predict", folder / "näevus.png", "--masks", folder, check=False).stderr


def test_accounts_are_made_listed_and_never_change_role():
    lesionlens("users", "create", "Reader", input=f"{PASSWORD}\n{PASSWORD}\n", start_new_session=True)
    refused = lesionlens("keys", "create", "reader", check=False)
    assert (refused.stdout, refused.stderr) == (
        "",
        "Error: The account Reader has the role clinician, not integration.\n",
    )
    lesionlens("keys", "create", "reader", "--role", "clinician")
    assert lesionlens("users", "list").stdout == "Reader\tclinician\t1 key(s)\n"


@pytest.mark.parametrize("fault", ["missing", "damaged"])
def test_the_server_does_not_start_without_a_whole_bundle(tmp_path, monkeypatch, fault):
    monkeypatch.setenv("LESIONLENS_MODELS_DIR", str(tmp_path))
    if fault == "damaged":
        (tmp_path / "dermoscopy").mkdir()
        shutil.copy(BUNDLE / "bundle.json", tmp_path / "dermoscopy")
        (tmp_path / "dermoscopy" / "stnet.onnx").write_bytes((BUNDLE / "stnet.onnx").read_bytes()[:-1])
    done = lesionlens("serve", "--port", "0", check=False, timeout=60)
    assert (done.returncode, done.stdout) == (1, "")
    assert done.stderr.startswith(f"Error: The model bundle in {tmp_path / 'dermoscopy'} is missing or damaged")


def test_a_port_in_use_and_a_bad_setting_are_named(monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "Cannot listen" in lesionlens("serve", "--port", taken.getsockname()[1], check=False, timeout=60).stderr
    monkeypatch.setenv("LESIONLENS_MAX_MEGABYTES", "lots")
    assert lesionlens("serve", check=False, timeout=60).stderr.startswith("Error: LESIONLENS_MAX_MEGABYTES")


@pytest.mark.usefixtures("lenient")
def test_the_wheel_does_the_main_job_outside_the_checkout_without_pytorch(tmp_path, monkeypatch):
    target = tmp_path / "installed"
    install = ["install", "--quiet", "--no-deps", "--no-build-isolation", "--no-compile", "--target", target, ROOT]
    subprocess.run([sys.executable, "-m", "pip", *install], check=True)
    (target / "torch.py").write_text("raise SystemExit('the server imported torch')")
    monkeypatch.setenv("PYTHONPATH", str(target))
    assert (target / "app/models/dermoscopy/bundle.json").read_bytes() == (BUNDLE / "bundle.json").read_bytes()
    (target / "app/static/base.css").write_text("from the wheel")
    key = lesionlens("keys", "create", "archive", cwd=tmp_path).stdout.strip()
    with serving([target / "bin" / "lesionlens"], cwd=tmp_path) as server:
        assert upload_to(server, key, saved(lesion()))["assessment"]["status"] == "assessed"
        assert "first account" in httpx.get(server.setup_link).text
        assert httpx.get(f"{server.url}/static/base.css").text == "from the wheel"
