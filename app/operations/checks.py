"""Whether this host can do its work: what `/readyz` and `lesionlens doctor` ask."""

import shutil
import uuid
from collections.abc import Iterable, Iterator

import numpy as np
from sqlalchemy import select
from sqlalchemy.orm import lazyload

from app.cases.tables import Case, CaseImage
from app.errors import SetupError, UnavailableError
from app.inference.assessor import Assessor, Assessors, MissingModel, load_assessors
from app.registry.service import Registry
from app.registry.serving import ActiveAssessors
from app.settings import Settings
from app.store import Store

LATEST_CASES = 5
GIGA = 10**9


def active_assessors(settings: Settings, store: Store) -> Assessors:
    installed = load_assessors(settings.models_dir, device=settings.device)
    return ActiveAssessors(Registry(store, settings.models_dir), installed, device=settings.device)


def device_of(assessors: Iterable[Assessor | MissingModel]) -> str:
    loaded = [each for each in assessors if isinstance(each, Assessor)]
    return " and ".join(sorted({graph.device for each in loaded for graph in each.networks.graphs.values()}))


def places_of(settings: Settings, store: Store) -> str:
    if not (settings.database_url or settings.storage_url):
        return str(settings.data_dir)
    return f"{_database_of(store)}, and their files in {store.files.folder or settings.storage_url}"


def check_files(store: Store) -> None:
    """The file store answers, and is this database's: a second host may have been left with a folder of its own."""
    latest = select(Case.id).order_by(Case.created_at.desc()).limit(LATEST_CASES)
    with store.database.read() as db:
        images = db.scalars(select(CaseImage).where(CaseImage.case_id.in_(latest)).options(lazyload("*"))).all()
    if not images:
        next(store.files.listing("originals"), None)
    elif not any(store.files.has(image.file_name) for image in images):
        raise UnavailableError("The file store lacks the latest cases' pictures. Check LESIONLENS_STORAGE_URL.")


def examine_store(settings: Settings, store: Store) -> Iterator[str]:
    """Each line is something that works. What does not raises."""
    with store.database.write() as db:
        version = ".".join(map(str, db.connection().dialect.server_version_info or ()))
    yield f"Database: {_database_of(store)}, version {version}, revision {store.database.revision}"
    check_files(store)
    store.files.put(name := f"doctor-{uuid.uuid4()}", b"LesionLens")
    store.files.read(name)
    store.files.delete(name)
    yield f"Files: {store.files.folder or settings.storage_url}, written, read and deleted"
    yield f"Data folder: {settings.data_dir}, {shutil.disk_usage(settings.data_dir).free / GIGA:.1f} GB free"


def examine_models(settings: Settings, store: Store) -> Iterator[str]:
    assessors = active_assessors(settings, store)
    for specimen, assessor in assessors.items():
        if isinstance(assessor, Assessor):
            _run_once(assessor)
        yield f"Model for {specimen}: {assessor.bundle.version if isinstance(assessor, Assessor) else 'none'}"
    yield f"Device: {device_of(assessors.values())}"


def _run_once(assessor: Assessor) -> None:
    """A GPU can load a graph and still lack the memory or a library to run it."""
    side = assessor.bundle.manifest.preprocessing.size
    for name, graph in assessor.networks.graphs.items():
        try:
            graph.run(np.zeros((3, side, side), np.float32))
        # ONNX Runtime's errors share no other base.
        except Exception as error:
            raise SetupError(f"{name} of {assessor.bundle.version} does not run on {graph.device}: {error}") from error


def _database_of(store: Store) -> str:
    url = store.database.engine.url
    return f"SQLite file {url.database}" if store.database.is_sqlite else f"PostgreSQL database {url.database}"
