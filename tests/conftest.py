import inspect
import os
from contextlib import contextmanager, nullcontext

import pytest

from app.inference.assessor import Assessor, load_assessors
from app.inference.bundle import Bundle, ScreenLimit
from tests.histology import write_colon_bundle
from tests.peers.stack import running_stack
from tests.support import BUNDLE

# Test files run side by side, and PyTorch's threads would only wait for each other.
os.environ["OMP_NUM_THREADS"] = "1"


def pytest_addoption(parser):
    parser.addoption("--postgres", action="store_true", help="Keep every test's clinic in PostgreSQL and S3.")


def pytest_collection_modifyitems(config, items):
    """A test that names `data_dir` looks at the files on disk, and one that uses `stack` has had its turn."""
    if config.getoption("postgres"):
        left_out = [
            item
            for item in items
            if "data_dir" in inspect.signature(item.function).parameters or {"stack", "either"} & {*item.fixturenames}
        ]
        config.hook.pytest_deselected(items=left_out)
        items[:] = [item for item in items if item not in left_out]


@pytest.fixture(scope="session", autouse=True)
def _away_from_real_settings():
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith(("LESIONLENS_", "AWS_", "PG"))]:
            patch.delenv(name)
        yield


@pytest.fixture(autouse=True)
def data_dir(tmp_path, monkeypatch):
    monkeypatch.setenv("LESIONLENS_DATA_DIR", str(tmp_path / "data"))
    return tmp_path / "data"


@pytest.fixture(scope="session")
def stack():
    with running_stack() as running:
        yield running


@contextmanager
def _kept_in_postgres(request):
    with request.getfixturevalue("stack").clinic() as environment, pytest.MonkeyPatch.context() as patch:
        for name, value in environment.items():
            patch.setenv(name, value)
        yield


@pytest.fixture(scope="module", autouse=True)
def _stack_of_module(request):
    """For a clinic that a module's tests share."""
    with _kept_in_postgres(request) if request.config.getoption("postgres") else nullcontext():
        yield


@pytest.fixture(autouse=True)
def _stack_of_test(request):
    chosen = request.getfixturevalue("either") if "either" in request.fixturenames else None
    wanted = request.config.getoption("postgres") or chosen == "postgres" or "postgres" in request.fixturenames
    with _kept_in_postgres(request) if wanted else nullcontext():
        yield


@pytest.fixture
def postgres(stack):
    """A test that names it has its clinic in PostgreSQL and S3."""
    return stack


@pytest.fixture(params=["sqlite", "postgres"])
def either(request):
    """A test that names it runs on each stack."""
    return request.param


@pytest.fixture(scope="session")
def assessor():
    return Assessor(Bundle.open(BUNDLE))


@pytest.fixture(scope="session")
def lenient_models(tmp_path_factory):
    """The real weights, with a screen that lets a drawn lesion through."""
    folder = tmp_path_factory.mktemp("models") / "dermoscopy"
    folder.mkdir()
    for graph in BUNDLE.glob("*.onnx"):
        (folder / graph.name).symlink_to(graph)
    manifest = Bundle.open(BUNDLE).manifest
    limits = dict.fromkeys(manifest.screen_limits, ScreenLimit(doubt=1e9, decline=1e9))
    Bundle.write(folder, manifest.model_copy(update={"screen_limits": limits}))
    return folder.parent


@pytest.fixture(scope="session")
def lenient_assessors(lenient_models):
    return load_assessors(lenient_models, device="cpu")


@pytest.fixture(scope="session")
def colon_models(lenient_models, tmp_path_factory):
    folder = tmp_path_factory.mktemp("colon-models")
    (folder / "dermoscopy").symlink_to(lenient_models / "dermoscopy")
    write_colon_bundle(folder / "colorectal_histology")
    return folder


@pytest.fixture
def lenient(lenient_models, monkeypatch):
    """For the processes that a test starts."""
    monkeypatch.setenv("LESIONLENS_MODELS_DIR", str(lenient_models))
