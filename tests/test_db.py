import os
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlalchemy import func, inspect, select, text

from app.accounts.roles import Role
from app.accounts.service import create_account
from app.accounts.tables import Account
from app.errors import SetupError, UnavailableError
from app.operations.rows import every_table
from app.settings import Settings
from app.storage import S3_SETTINGS, Storage
from app.store import Store, connect
from tests.support import COMMAND, ROOT

FAILS_HALF_WAY = """
from alembic import op

revision, down_revision = "later", "%s"

def upgrade():
    op.execute("CREATE TABLE half (id INTEGER)")
    op.execute("DROP TABLE absent")
"""


def test_the_migrations_make_the_tables_that_the_code_describes(either):
    with Store.open(Settings()).database.engine.connect() as connection:
        assert compare_metadata(MigrationContext.configure(connection), every_table()) == []


def test_sqlite_waits_for_the_disk(data_dir):
    with Store.open(Settings()).database.read() as db:
        assert [db.scalar(text(f"PRAGMA {name}")) for name in ("journal_mode", "synchronous")] == ["wal", 2]


def test_a_database_from_a_newer_release_is_refused(either):
    running = Store.open(Settings()).database
    running.check()
    with running.write() as db:
        db.execute(text("UPDATE alembic_version SET version_num = '9999'"))
    with pytest.raises(UnavailableError, match="upgraded"):
        running.check()
    with pytest.raises(SetupError, match="newer release"):
        Store.open(Settings())


def test_a_migration_that_fails_changes_nothing(either, tmp_path, monkeypatch):
    database = Store.open(Settings()).database
    migrations = shutil.copytree(ROOT / "migrations", tmp_path / "migrations")
    (migrations / "versions/later.py").write_text(FAILS_HALF_WAY % database.revision)
    monkeypatch.setattr("app.db.resource_folder", lambda _: migrations)
    with pytest.raises(SetupError, match="absent"):
        Store.open(Settings())
    database.check()
    assert not inspect(database.engine).has_table("half")


def test_a_damaged_database_is_named_and_left_alone(data_dir):
    data_dir.mkdir()
    (data_dir / "lesionlens.db").write_text("not a database" * 100)
    with pytest.raises(SetupError, match="cannot be opened"):
        Store.open(Settings())
    assert (data_dir / "lesionlens.db").read_text() == "not a database" * 100


def test_any_folder_name_will_do(data_dir):
    folder = data_dir / "Fälle #1 100% ?"
    with Store.open(Settings(data_dir=folder)).files.adding("a/b", b"kept"):
        pass
    assert (folder / "files/a/b").read_bytes() == b"kept"
    assert (folder / "lesionlens.db").exists()


def test_processes_that_start_together_migrate_once(either):
    commands = [[*COMMAND, "keys", "create", "shared"]] * 3
    processes = [subprocess.Popen(command, stdout=subprocess.DEVNULL) for command in commands]
    assert [process.wait() for process in processes] == [0, 0, 0]
    with Store.open(Settings()).database.read() as db:
        assert len(db.scalars(select(Account)).one().keys) == 3


def test_what_a_writer_has_read_still_holds_when_it_commits(either):
    hosts = [Store.open(Settings()).database for _ in range(4)]

    def add_next(number):
        with hosts[number % 4].write() as db:
            count = db.scalar(select(func.count(Account.id)))
            return create_account(db, name=str(count), role=Role.INTEGRATION, password=None).name

    with ThreadPoolExecutor(8) as pool:
        assert sorted(map(int, pool.map(add_next, range(40)))) == list(range(40))


def test_a_reader_sees_one_moment(either):
    database, count = Store.open(Settings()).database, select(func.count(Account.id))
    with database.read() as reading:
        assert reading.scalar(count) == 0
        with database.write() as db:
            create_account(db, name="Later", role=Role.INTEGRATION, password=None)
        assert reading.scalar(count) == 0


def test_postgresql_waits_for_the_disk_even_where_it_is_set_not_to(postgres, monkeypatch):
    monkeypatch.setenv("PGOPTIONS", "-c synchronous_commit=off")
    database, setting = Store.open(Settings()).database, text("SHOW synchronous_commit")
    with database.read() as reading, database.write() as writing:
        assert (reading.scalar(setting), writing.scalar(setting)) == ("off", "on")


@pytest.mark.parametrize(
    "url",
    [
        "postgresql://me:sec@ret@127.0.0.1/db",
        "postgresql://me:sec@ret:x@127.0.0.1/db",
        "host=127.0.0.1 password=secret",
        "mysql://me:secret@127.0.0.1/db",
        "sqlite://",
    ],
)
def test_an_unusable_address_is_refused_without_its_password(url):
    with pytest.raises(SetupError, match="must read") as refusal:
        connect(Settings(database_url=url))
    assert "sec" not in str(refusal.value)


@pytest.mark.parametrize(
    ("url", "changes", "words"),
    [
        *(("s3://clinic", {name: ""}, f"needs {name}") for name in S3_SETTINGS),
        ("s3://clinic", {"AWS_ENDPOINT_URL": "127.0.0.1:9000"}, "https://"),
        ("pictures", {}, "full path"),
        ("memory:///", {}, "full path"),
    ],
)
def test_a_half_named_store_is_refused_before_any_client_is_made(url, changes, words, tmp_path, monkeypatch):
    monkeypatch.setattr("app.storage.S3Store", None)
    for name, value in (dict.fromkeys(S3_SETTINGS, "http://127.0.0.1") | changes).items():
        monkeypatch.setenv(name, value)
    with pytest.raises(SetupError, match=words):
        Storage(url, scratch=tmp_path)


def test_a_host_keeps_only_the_copies_that_it_has_used_lately(postgres):
    files = Store.open(Settings()).files
    for name in ("idle", "used", "new"):
        files.put(name, name.encode())
    idle, used = files.local_path("idle"), files.local_path("used")
    for copy in (idle, used):
        os.utime(copy, (0, 0))
    files = Store.open(Settings()).files
    assert [files.local_path(name).read_text() for name in ("used", "new")] == ["used", "new"]
    assert (idle.exists(), used.exists()) == (False, True)
    assert files.local_path("idle").read_text() == "idle"


def test_a_folder_made_by_hand_is_closed_to_others_unless_it_is_shared(data_dir):
    def modes_after_opening():
        for path in (data_dir, *data_dir.iterdir()):
            path.chmod(0o755)
        Store.open(Settings())
        return {name: (data_dir / name).stat().st_mode & 0o777 for name in (".", "files", "lesionlens.db")}

    data_dir.mkdir()
    assert modes_after_opening() == {".": 0o700, "files": 0o700, "lesionlens.db": 0o600}
    (data_dir / "someone else's").mkdir()
    assert modes_after_opening() == {".": 0o755, "files": 0o700, "lesionlens.db": 0o700}


def test_sqlite_is_rewritten_by_way_of_the_data_folder(data_dir):
    store = Store.open(Settings())
    with store.database.write() as db:
        db.execute(text("CREATE TABLE larger_than_the_cache AS SELECT randomblob(9000000)"))
    os.utime(store.files.scratch, (0, 0))
    assert store.database.purge()
    assert store.files.scratch.stat().st_mtime > 0
