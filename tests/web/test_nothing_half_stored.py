import asyncio
import errno
import os
import sqlite3

import pytest
from PIL import Image
from sqlalchemy import event
from sqlalchemy.exc import OperationalError

from app.inference.assessor import Assessor
from tests.support import lesion, saved

JPEG = saved(lesion())


@pytest.fixture
def assert_refused(hospital, store):
    def check(reply, status, words):
        assert (reply.status_code, reply.headers["Content-Type"]) == (status, "application/problem+json")
        assert reply.json()["status"] == status
        assert words in reply.json()["detail"]
        assert hospital.get("/api/v1/cases").json() == {"items": [], "next": None}
        assert not list(store.files.listing())

    return check


@pytest.mark.parametrize(
    ("content", "status", "words"),
    [
        pytest.param(b"", 422, "empty", id="empty"),
        pytest.param(b"%PDF-1.7 a referral letter", 415, "not an image", id="not an image"),
        pytest.param(JPEG[: len(JPEG) // 2], 422, "cut short", id="cut short"),
        pytest.param(JPEG + bytes(2_000_000), 413, "2 MB", id="just too many bytes"),
        pytest.param(bytes(3_000_000), 413, "2 MB", id="far too many bytes"),
        pytest.param(saved(Image.new("1", (3000, 2000)), "PNG"), 413, "4 megapixels", id="too many pixels"),
    ],
)
def test_a_bad_file_is_refused_with_its_cause(hospital, assert_refused, content, status, words):
    assert_refused(hospital.upload(content), status, words)


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"age": "-1"}, "age"),
        ({"age": "nan"}, "age"),
        ({"age": "old"}, "age"),
        ({"sex": "x"}, "female"),
        ({"specimen": "liver"}, "skin_histology"),
        ({"lesion_ref": "a"}, "needs a patient"),
        ({"patient_ref": "a\0b"}, "control character"),
        ({"site": "x" * 201}, "200"),
        ({"patient_id": "1"}, "patient_id: there is no such field"),
    ],
)
def test_a_bad_field_is_refused_by_name(hospital, assert_refused, fields, words):
    assert_refused(hospital.upload(**fields), 422, words)


@pytest.mark.parametrize("body", [{"data": {"age": "5"}}, {"json": {"image": "x"}}, {"json": [1]}, {}])
def test_a_request_without_a_picture_is_refused(hospital, assert_refused, body):
    assert_refused(hospital.post("/api/v1/cases", **body), 422, "image")


def test_a_second_picture_is_not_dropped_in_silence(hospital, assert_refused):
    assert_refused(hospital.post("/api/v1/cases", files=[("image", JPEG), ("image", JPEG)]), 422, "2 times")


def test_a_body_without_a_stated_length_is_still_limited(hospital, assert_refused):
    start = b'--x\r\nContent-Disposition: form-data; name="image"; filename="a"\r\n\r\n'
    headers = {"Content-Type": "multipart/form-data; boundary=x"}
    assert_refused(
        hospital.post("/api/v1/cases", content=iter([start, bytes(3_000_000)]), headers=headers), 413, "2 MB"
    )


def test_the_file_and_its_folders_are_synced_before_the_row_commits(hospital, store, data_dir, monkeypatch):
    steps, fsync = [], os.fsync
    monkeypatch.setattr(os, "fsync", lambda file: (steps.append(os.fstat(file).st_ino), fsync(file)))
    event.listen(store.database.engine, "commit", lambda _: steps.append("commit"))
    (original,) = data_dir.rglob(hospital.new_case()["image_id"])
    assert steps == [path.stat().st_ino for path in (original, *original.parents[:3])] + ["commit"]


def test_a_full_disk_gives_503_and_heals(hospital, assert_refused, data_dir, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", full)
        reply = hospital.upload()
    assert_refused(reply, 503, "full")
    assert "Retry-After" in reply.headers
    assert hospital.upload().status_code == 201


def test_a_row_that_cannot_be_written_takes_its_file_with_it(hospital, store, assert_refused):
    def fail(_connection, _cursor, statement, *_):
        if statement.startswith("INSERT"):
            raise OperationalError(statement, None, sqlite3.OperationalError("disk I/O error"))

    event.listen(store.database.engine, "before_cursor_execute", fail)
    assert_refused(hospital.upload(), 503, "database")


def test_a_commit_whose_answer_is_lost_is_not_acknowledged_and_keeps_its_file(hospital, store, monkeypatch):
    dialect = store.database.engine.dialect

    def commit_unheard(connection):
        connection.commit()
        raise dialect.loaded_dbapi.OperationalError("the connection was lost")

    with monkeypatch.context() as patch:
        patch.setattr(dialect, "do_commit", commit_unheard)
        assert hospital.upload(JPEG).status_code == 503
    (case,) = hospital.call("GET", "/cases")["items"]
    assert hospital.get(f"/api/v1/cases/{case['id']}/original").content == JPEG


def test_an_unexpected_failure_gives_problem_details_that_tell_nothing(with_key, assert_refused, monkeypatch):
    monkeypatch.setattr(Assessor, "assess", lambda *_: {}["private"])
    reply = with_key("hospital", raise_server_exceptions=False).upload()
    assert_refused(reply, 500, "log")
    assert "private" not in reply.text


def test_the_networks_run_off_the_event_loop(hospital, monkeypatch):
    assess, checked = Assessor.assess, []

    def assess_without_a_loop(*arguments):
        with pytest.raises(RuntimeError, match="no running event loop"):
            asyncio.get_running_loop()
        checked.append(True)
        return assess(*arguments)

    monkeypatch.setattr(Assessor, "assess", assess_without_a_loop)
    hospital.new_case()
    assert checked


@pytest.mark.skipif(os.name == "nt", reason="Windows has no file modes")
def test_stored_files_are_private_to_their_user(hospital, data_dir):
    hospital.new_case()
    assert {path.stat().st_mode & 0o077 for path in [data_dir, *data_dir.rglob("*")]} == {0}
