"""The bundled model, as it is served."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import platformdirs
import pytest
from PIL import Image, ImageEnhance, ImageFilter, ImageOps

from app.diagnoses import Specimen
from app.errors import SetupError
from app.evaluation.figures import point_values
from app.evaluation.outcomes import Outcomes
from app.imaging.picture import read_picture, read_picture_file
from app.inference.assessor import judge
from app.inference.graph_cache import served_graph
from app.inference.quantisation import halved
from app.inference.runtime import BatchingGraph, Graph
from app.manifest import Split, in_split, read_manifest
from model_training.data import drawn_negatives
from tests.support import DATA, lesion, needs_data, rows_of, saved


def assess_file(assessor, path):
    return assessor.assess(read_picture_file(path, shortest_side=assessor.decode_side))


def assess(assessor, image):
    return assessor.assess(read_picture(saved(image, "BMP"))).assessment


def planes_of(assessor, count=1):
    preprocessing = assessor.bundle.manifest.preprocessing
    return [preprocessing.normalised(preprocessing.square(lesion().rotate(50 * turn))) for turn in range(count)]


@needs_data
def test_the_bundled_model_tells_cancers_apart_and_outlines_them(assessor):
    samples = in_split(read_manifest(DATA / "dermoscopy/manifest.csv", Specimen.DERMOSCOPY), Split.VALIDATION)[::12]
    answers = [(sample, assess_file(assessor, sample.image)) for sample in samples]
    figures = point_values(Outcomes.of(assessor.bundle.manifest, answers))
    assert min(figures["melanoma_auroc"], figures["cancer_auroc"]) > 0.85
    assert figures["dice"] > 0.87
    assert figures["cancers_low"] < 0.1
    assert figures["benign_low"] > 0.3


@needs_data
def test_real_uploads_are_assessed(assessor):
    statuses = [assess_file(assessor, row["path"]).assessment.status for row in rows_of("uploads")]
    assert len(statuses) - statuses.count("assessed") <= 1


@needs_data
@pytest.mark.parametrize(
    ("collection", "step", "share"), [("not_dermoscopy", 1, 0.85), ("colorectal_histology", 10, 1)]
)
def test_close_ups_and_histology_are_declined(assessor, collection, step, share):
    rows = [row for row in rows_of(collection) if row["split"] == "validation"][::step]
    assert np.mean([assess_file(assessor, row["path"]).assessment.status == "declined" for row in rows]) >= share


@pytest.mark.parametrize("draw", [each for each in drawn_negatives.KINDS if each is not drawn_negatives.clouds])
def test_a_drawn_picture_is_declined_without_probabilities(assessor, draw):
    assessment = assess(assessor, draw(np.random.default_rng(2027)))
    assert (assessment.status, assessment.reason.code, assessment.probabilities) == ("declined", "not_dermoscopy", None)


def test_a_picture_without_colour_is_declined(lenient_assessors):
    assert "no colour" in assess(lenient_assessors["dermoscopy"], lesion().convert("L")).reason.message


@pytest.mark.parametrize(
    ("spoil", "code"),
    [
        (lambda image: image.filter(ImageFilter.GaussianBlur(14)), "blurred"),
        (lambda image: ImageOps.colorize(image.convert("L"), "black", "white", (160, 110, 70)), "faint_colour"),
        (lambda image: image.resize((100, 75)), "low_resolution"),
        (lambda image: ImageEnhance.Brightness(image).enhance(0.2), "too_dark"),
        (lambda image: Image.fromarray(np.maximum(image, np.uint8(255) * (np.arange(600) > 250)[:, None])), "glare"),
    ],
)
def test_a_poor_picture_asks_for_a_retake_and_is_never_low(lenient_assessors, spoil, code):
    assessor = lenient_assessors["dermoscopy"]
    manifest = assessor.bundle.manifest
    plainly_nevus = dict.fromkeys(manifest.members, 30.0 * (np.array(manifest.classes) == "nevus"))

    def judged(image):
        reading = replace(assessor.networks.read(read_picture(saved(image, quality=95))), logits=plainly_nevus)
        assessment = judge(reading, manifest, None).assessment
        return assessment.triage, code in [warning.code for warning in assessment.warnings]

    assert judged(lesion()) == ("low", False)
    assert judged(spoil(lesion())) == ("suspicious", True)


def test_scores_that_are_not_numbers_give_no_diagnosis(lenient_assessors):
    assessor = lenient_assessors["dermoscopy"]
    reading = assessor.networks.read(read_picture(saved(lesion())))
    broken = replace(reading, logits=reading.logits | {"stnet": np.full(8, np.nan)})
    assert judge(broken, assessor.bundle.manifest, None).assessment.status == "failed"


def test_a_damaged_cache_changes_no_answer(assessor, tmp_path, monkeypatch):
    monkeypatch.setattr(platformdirs, "user_cache_path", lambda _: tmp_path)
    stored, image = assessor.bundle.graph("dfm_resnet"), planes_of(assessor)[0]
    first = served_graph(stored, {}, device="cpu").run(image)
    (cached,) = tmp_path.iterdir()
    cached.write_bytes(cached.read_bytes()[:1000])
    np.testing.assert_equal(served_graph(stored, {}, device="cpu").run(image), first)


def test_an_answer_is_the_same_alone_and_in_company(lenient_assessors):
    assessor = lenient_assessors["dermoscopy"]
    pictures = [read_picture(saved(lesion().rotate(50 * turn))) for turn in range(6)]
    alone = [assessor.assess(picture).assessment for picture in pictures]
    assert len({assessment.malignancy for assessment in alone}) == len(pictures)
    assert [result.assessment for result in ThreadPoolExecutor(3).map(assessor.assess, pictures)] == alone


def test_half_precision_batches_give_each_picture_its_own_answer(assessor):
    stored, images = assessor.bundle.graph("dfm_resnet"), planes_of(assessor, 6)
    graph, exact = BatchingGraph(halved(stored, 4), device="cpu", batch=4), Graph(stored, device="cpu")
    together = list(ThreadPoolExecutor(6).map(graph.run, images))
    for image, outputs in zip(images, together, strict=True):
        np.testing.assert_allclose(outputs["logits"], exact.run(image)["logits"], atol=0.02)
    np.testing.assert_equal(graph.run(images[3]), together[3])


def test_a_gpu_that_does_not_work_is_an_error_and_not_a_fallback(assessor):
    if pytest.importorskip("torch").cuda.is_available():
        pytest.skip("needs a machine without a GPU")
    with pytest.raises(SetupError, match="cuda"):
        Graph(assessor.bundle.graph("screen"), device="cuda")
