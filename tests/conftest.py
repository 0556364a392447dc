import os

import pytest

from app.diagnoses import Specimen
from app.inference.assessor import Assessor, load_assessor
from app.inference.bundle import Bundle, ScreenLimit
from tests.histology import write_colon_bundle
from tests.support import BUNDLE

# Test files run side by side, and PyTorch's threads would only wait for each other.
os.environ["OMP_NUM_THREADS"] = "1"


@pytest.fixture(scope="session", autouse=True)
def _away_from_real_settings():
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith("LESIONLENS_")]:
            patch.delenv(name)
        yield


@pytest.fixture(autouse=True)
def data_dir(tmp_path, monkeypatch):
    monkeypatch.setenv("LESIONLENS_DATA_DIR", str(tmp_path / "data"))
    return tmp_path / "data"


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
    return {specimen: load_assessor(lenient_models, specimen, device="cpu") for specimen in Specimen}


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
