import json
import os
import re
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from threading import Event

import pytest
from sqlalchemy import MetaData, create_engine, select, text

from app import db as db_module
from app.batches.taking_in import TAKE_IN
from app.errors import BackupError, ConflictError
from app.inference.assessor import load_assessor
from app.inference.bundle import Bundle
from app.operations import backups
from app.operations.rows import lasting_tables
from app.operations.verifying import faults_in, strays_in
from app.registry.switching import Decision, promote
from app.registry.tables import Origin
from app.settings import Settings
from app.store import Store, connect
from app.web.application import create_app
from app.worker import worker_for
from tests.histology import COLON, section, svs
from tests.support import ROOT, lesionlens, saved, wait_for
from tests.web.integrating import work
from tests.web.test_batches import FILES, send

REMAKE_CASES = """
from alembic import op

revision, down_revision = "later", "%s"

def upgrade():
    with op.batch_alter_table("cases") as cases:
        cases.alter_column("search_text", nullable=True)
"""


@pytest.fixture
def clinic(lenient, app, doctor, triaged, colon_models):
    """Rows that refer to earlier and to later rows of their own table, a queued job and a promoted model."""
    merged, kept = (triaged("low", doctor, patient_ref=ref, lesion_ref="1", patient_name="Zoë 王") for ref in "AB")
    doctor.call("POST", f"/patients/{merged['patient_id']}/merge", into_ref="B", reason="Registered twice")
    doctor.sign(kept, "nevus", action="biopsy", specimen_number="S1")
    doctor.sign(kept, "melanoma", reason="Looked again")
    bundle, registry = Bundle.open(colon_models / COLON), app.state.services.registry
    registry.register(bundle, Origin.IMPORTED)
    promote(registry, bundle.version, Decision(actor="Admin", reason="First"), override=True, device="cpu")
    return [merged, kept, doctor.upload(svs(section()), specimen=COLON).json()]


@pytest.fixture
def elsewhere(tmp_path, request, monkeypatch):
    """Points the environment at an empty clinic."""
    with ExitStack() as clinics:

        def move_to(kind):
            monkeypatch.setenv("LESIONLENS_DATA_DIR", str(tmp_path / "elsewhere"))
            for name in ("LESIONLENS_DATABASE_URL", "LESIONLENS_STORAGE_URL"):
                monkeypatch.delenv(name, raising=False)
            if kind == "postgres":
                for name, value in clinics.enter_context(request.getfixturevalue("stack").clinic()).items():
                    monkeypatch.setenv(name, value)

        yield move_to


def everything_in(store):
    with store.database.read() as db:
        rows = {
            each.name: db.execute(select(each).order_by(each.c.id)).all() for each in lasting_tables(db.connection())
        }
    return rows, {name: store.files.read(name) for name, _ in store.files.listing()}


def as_shown(client, cases):
    paths = [f"/api/v1/cases/{case['id']}{part}" for case in cases for part in ("", "/reviews", "/original")]
    return [client.get(path).raise_for_status().content for path in paths]


def scanned_by(app, client, slide):
    services = app.state.services
    with worker_for(Settings(), services.store, services.intake.assessors).running():
        return wait_for(lambda: client.case(slide)["assessment"].get("slide"))


@pytest.mark.parametrize("target", ["sqlite", "postgres"])
def test_backup_wipe_and_restore_give_the_same_clinic_on_either_stack(
    either, target, clinic, store, doctor, elsewhere, data_dir, tmp_path, lenient_assessors
):
    shown, stored = as_shown(doctor, clinic), everything_in(store)
    assert str(backups.back_up(store, tmp_path / "backup")).startswith("3 cases, 2 reviews and 6 files")
    shutil.rmtree(data_dir)
    elsewhere(target)
    backups.restore(restored := Store.open(Settings()), tmp_path / "backup")
    assert everything_in(restored) == stored
    assert faults_in(restored, restored.files.sha256) == []

    app = create_app(Settings(), lenient_assessors)
    same_key = type(doctor)(app, headers=doctor.headers)
    assert as_shown(same_key, clinic) == shown
    assert scanned_by(app, same_key, clinic[-1])["scored_tiles"] > 0
    with pytest.raises(ConflictError, match="empty one"):
        backups.restore(restored, tmp_path / "backup")


def test_a_backup_taken_during_uploads_is_whole(either, hospital, store, tmp_path):
    acknowledged, done = [], Event()

    def upload():
        while not done.is_set():
            acknowledged.append(hospital.new_case(specimen="skin_histology", content=saved(section().reduce(4))))

    with ThreadPoolExecutor() as pool:
        uploading = pool.submit(upload)
        before = wait_for(lambda: uploading.done() or (len(acknowledged) > 2 and len(acknowledged)))
        try:
            contents = backups.back_up(store, tmp_path / "backup")
        finally:
            done.set()
        uploading.result()
    assert before <= contents.rows["cases"] == contents.rows["images"] < len(acknowledged)
    assert backups.verified(tmp_path / "backup").faults == []


def test_the_commands_name_what_is_missing_or_damaged(clinic, doctor, data_dir, tmp_path, monkeypatch):
    assert "3 cases" in lesionlens("backup", whole := tmp_path / "whole").stdout
    assert lesionlens("verify").stdout == "The clinic is whole.\n"
    assert {path.stat().st_mode & 0o077 for path in [whole, *whole.rglob("*")]} == {0}

    first, second = (next(data_dir.rglob(case["image_id"])) for case in clinic[:2])
    first.unlink()
    second.write_bytes(second.read_bytes()[:-1] + b"!")
    next(data_dir.rglob("stnet.onnx")).write_bytes(b"")
    for command in (["verify"], ["backup", tmp_path / "flawed"]):
        done = lesionlens(*command, check=False)
        assert done.returncode == 1
        assert f"of case {clinic[0]['id']}, is missing" in done.stderr
        assert f"of case {clinic[1]['id']}, is damaged" in done.stderr
        assert "stnet.onnx, of model" in done.stderr

    monkeypatch.setenv("LESIONLENS_DATA_DIR", str(tmp_path / "new"))
    assert "Restored 3 cases" in lesionlens("restore", whole).stdout


def test_a_backup_that_is_not_whole_restores_nothing(hospital, store, tmp_path, data_dir):
    image_id, folder = hospital.new_case()["image_id"], tmp_path / "backup"
    backups.back_up(store, folder)
    for taken, words in [(folder, "not empty"), (data_dir / "files/backup", "inside the file store")]:
        with pytest.raises(ConflictError, match=words):
            backups.back_up(store, taken)
    empty, listed = Store.open(Settings(data_dir=tmp_path / "empty")), json.loads((folder / "backup.json").read_text())
    damages = {
        f"{image_id} is missing": lambda: next(folder.rglob(image_id)).unlink(),
        "lesionlens.db is damaged": lambda: os.truncate(folder / "lesionlens.db", 4096),
        "leads out": lambda: (folder / "backup.json").write_text(json.dumps(listed | {"files": {"../x": ""}})),
        "backup.json is damaged": lambda: os.truncate(folder / "backup.json", 20),
        "not finished": (folder / "backup.json").unlink,
    }
    for words, damage in damages.items():
        damage()
        with pytest.raises(BackupError, match=words):
            backups.restore(empty, folder)
    rows, files = everything_in(empty)
    assert not any(rows.values())
    assert not files


def test_a_restore_that_is_killed_is_run_again_and_leaves_no_copy(hospital, store, tmp_path, data_dir, monkeypatch):
    hospital.new_case()
    backups.back_up(store, folder := tmp_path / "backup")
    monkeypatch.setenv("LESIONLENS_DATA_DIR", str(new := tmp_path / "new"))
    killed = "import os, app.cli, app.operations.backups as b; b.copy_rows = lambda *_: os._exit(9); app.cli.main()"
    assert subprocess.run([sys.executable, "-c", killed, "restore", folder]).returncode == 9
    assert list((new / "scratch").rglob("lesionlens.db"))
    backups.restore(restored := Store.open(Settings()), folder)
    assert (everything_in(restored), list((new / "scratch").iterdir())) == (everything_in(store), [])


def test_no_table_is_left_out_in_silence(store, tmp_path):
    with store.database.write() as db:
        db.execute(text("CREATE TABLE notes (id INTEGER)"))
    with pytest.raises(BackupError, match="does not know: notes"):
        backups.back_up(store, tmp_path / "backup")


def test_only_old_files_without_a_case_are_strays(hospital, store, data_dir):
    hospital.new_case()
    store.files.put("originals/00/cut-off", b"x")
    (data_dir / "files/originals/00/half#1").write_bytes(b"x")
    for path in (data_dir / "files").rglob("*"):
        os.utime(path, (0, 0))
    store.files.put("originals/00/arriving", b"x")
    assert [strays_in(store, remove=remove) for remove in (False, True, False)] == [2, 2, 0]
    assert (store.files.has("originals/00/arriving"), faults_in(store, store.files.sha256)) == (True, [])


def test_stored_cases_and_queued_jobs_are_whole_after_an_upgrade(
    either, clinic, store, doctor, elsewhere, tmp_path, monkeypatch, lenient_assessors, colon_models
):
    def as_it_was(client):
        # The old tables have no column for the time of the last change.
        return [re.sub(rb'"changed_at":"[^"]+"', b"", each) for each in as_shown(client, clinic)]

    shown = as_it_was(doctor)
    elsewhere(either)
    old = connect(Settings())
    old.migrate("0002")
    (old_tables := MetaData()).reflect(old.engine, only=lambda name, _: name != "alembic_version")
    # Reflected on both sides, so that values pass as they are stored.
    with create_engine(store.database.engine.url).connect() as source, old.write() as db:
        for table in old_tables.sorted_tables:
            if rows := source.execute(select(table)).mappings().all():
                db.execute(table.insert().values([dict(row) for row in rows]))
    # A later release that makes SQLite drop a table to which other rows refer.
    migrations = shutil.copytree(ROOT / "migrations", tmp_path / "migrations")
    (migrations / "versions/later.py").write_text(REMAKE_CASES % store.database.revision)
    monkeypatch.setattr(db_module, "resource_folder", lambda _: migrations)

    app = create_app(Settings(), lenient_assessors | {COLON: load_assessor(colon_models, COLON, device="cpu")})
    upgraded = app.state.services.store
    for name, _ in store.files.listing():
        upgraded.files.put(name, store.files.read(name))
    same_key = type(doctor)(app, headers=doctor.headers)
    assert (old.revision, upgraded.database.revision) == ("0002", "later")
    assert as_it_was(same_key) == shown
    assert scanned_by(app, same_key, clinic[-1])["scored_tiles"] > 0


def test_a_batch_that_comes_and_goes_during_a_backup_is_in_it(
    app, hospital, store, tmp_path, monkeypatch, lenient_assessors
):
    copy_rows, batches = backups.copy_rows, []

    def around_the_rows(source, target):
        batches.append(send(hospital, files=FILES | {"notes.txt": b"Not a picture"}))
        counts = copy_rows(source, target)
        work(app, TAKE_IN)
        return counts

    with monkeypatch.context() as patch:
        patch.setattr(backups, "copy_rows", around_the_rows)
        contents = backups.back_up(store, tmp_path / "backup")
    assert (contents.faults, contents.rows["cases"], len(contents.files)) == ([], 0, 2)
    settings = Settings(data_dir=tmp_path / "restored", database_url=None, storage_url=None)
    backups.restore(Store.open(settings), tmp_path / "backup")
    work(restored := create_app(settings, lenient_assessors), TAKE_IN)
    batch = type(hospital)(restored, headers=hospital.headers).call("GET", f"/batches/{batches[0]['id']}")
    assert batch["counts"] == {"pending": 0, "stored": 2, "failed": 1}


def test_a_waiting_file_that_is_missing_is_a_fault(hospital, store):
    batch = send(hospital)
    store.files.delete(name := next(store.files.listing())[0])
    assert faults_in(store, store.files.sha256) == [f"{name}, of batch {batch['id']}, is missing."]
