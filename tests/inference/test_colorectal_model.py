"""The bundled colon model, as it is served."""

import numpy as np
import pytest

from app.diagnoses import Specimen
from app.evaluation.figures import point_values
from app.evaluation.outcomes import Outcomes
from app.imaging.picture import read_picture, read_picture_file
from app.inference.assessor import load_assessor
from app.manifest import Split, in_split, read_manifest
from model_training.data.other_stains import restained
from tests.support import DATA, ROOT, lesion, needs_data, saved

COLON = Specimen.COLORECTAL_HISTOLOGY


@pytest.fixture(scope="module")
def colon():
    return load_assessor(ROOT / "models", COLON, device="cpu")


@pytest.fixture(scope="module")
def tiles():
    samples = in_split(read_manifest(DATA / COLON / "manifest.csv", COLON), Split.VALIDATION)[::4]
    return [(sample, read_picture_file(sample.image)) for sample in samples]


def status_of(assessor, pixels):
    return assessor.assess(read_picture(saved(pixels, "BMP"))).assessment.status


@needs_data
def test_it_names_tissue_and_outlines_glands(colon, tiles):
    answers = [(sample, colon.assess(picture)) for sample, picture in tiles]
    figures = point_values(Outcomes.of(colon.bundle.manifest, answers))
    assert figures["accuracy"] > 0.78
    assert figures["dice"] > 0.88
    assert {result.assessment.mask.depicts for _, result in answers if result.mask} == {"glands"}


@needs_data
def test_the_same_tissue_in_another_stain_is_declined(colon, tiles):
    random = np.random.default_rng(1)
    assert np.mean([status_of(colon, restained(each.pixels, random)) == "declined" for _, each in tiles]) > 0.9


def test_a_skin_lesion_is_declined(colon):
    assert status_of(colon, lesion()) == "declined"
