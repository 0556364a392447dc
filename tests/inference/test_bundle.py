import json
import shutil

import pytest

from app.diagnoses import Specimen
from app.errors import BundleError
from app.inference.assessor import load_assessor
from app.inference.bundle import Bundle
from tests.support import BUNDLE


def test_the_bundled_weights_keep_within_their_size_limits():
    sizes = [path.stat().st_size for path in BUNDLE.iterdir()]
    assert sum(sizes) <= 100e6
    assert max(sizes) < 90e6


@pytest.mark.parametrize(
    ("change", "message"),
    [({"thresholds": {"melanoma": 1, "malignancy": 1}}, "was changed"), ({"format": 2}, "newer release")],
)
def test_an_edited_or_newer_description_is_refused(tmp_path, change, message):
    (tmp_path / "bundle.json").write_text(json.dumps(json.loads((BUNDLE / "bundle.json").read_text()) | change))
    with pytest.raises(BundleError, match=message):
        Bundle.open(tmp_path)


@pytest.mark.parametrize("content", ["", "{}", "[]", "{"])
def test_an_unreadable_description_is_refused(tmp_path, content):
    (tmp_path / "bundle.json").write_text(content)
    with pytest.raises(BundleError, match="not valid"):
        Bundle.open(tmp_path)


def test_a_checkout_that_changes_line_endings_keeps_the_version(tmp_path):
    (tmp_path / "bundle.json").write_bytes((BUNDLE / "bundle.json").read_bytes().replace(b"\n", b"\r\n"))
    assert Bundle.open(tmp_path).version == Bundle.open(BUNDLE).version


def test_a_bundle_is_never_used_for_another_specimen(tmp_path):
    (tmp_path / "skin_histology").mkdir()
    shutil.copy(BUNDLE / "bundle.json", tmp_path / "skin_histology")
    with pytest.raises(BundleError, match="is for dermoscopy"):
        load_assessor(tmp_path, Specimen.SKIN_HISTOLOGY, device="cpu")
