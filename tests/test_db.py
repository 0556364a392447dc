import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlalchemy import text

from app.errors import SetupError
from app.retraining.tables import Snapshot
from app.settings import Settings
from app.store import Store


def test_the_migrations_make_the_tables_that_the_code_describes():
    with Store.open(Settings()).database.engine.connect() as connection:
        assert compare_metadata(MigrationContext.configure(connection), Snapshot.metadata) == []


def test_sqlite_waits_for_the_disk():
    with Store.open(Settings()).database.read() as db:
        assert [db.scalar(text(f"PRAGMA {name}")) for name in ("journal_mode", "synchronous")] == ["wal", 2]


def test_a_database_from_a_newer_release_is_refused():
    with Store.open(Settings()).database.write() as db:
        db.execute(text("UPDATE alembic_version SET version_num = '9999'"))
    with pytest.raises(SetupError, match="newer release"):
        Store.open(Settings())


def test_a_damaged_database_is_named_and_left_alone(data_dir):
    data_dir.mkdir()
    (data_dir / "lesionlens.db").write_text("not a database" * 100)
    with pytest.raises(SetupError, match="cannot be opened"):
        Store.open(Settings())
    assert (data_dir / "lesionlens.db").read_text() == "not a database" * 100


def test_any_folder_name_will_do(tmp_path):
    folder = tmp_path / "Fälle #1 100% ?"
    with Store.open(Settings(data_dir=folder)).files.adding("a/b", b"kept"):
        pass
    assert (folder / "files/a/b").read_bytes() == b"kept"
    assert (folder / "lesionlens.db").exists()
