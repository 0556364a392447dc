import pytest

from app.evaluation.report import report_kept_with


@pytest.fixture
def lenient_assessors(lenient_assessors, assessor):
    return lenient_assessors | {"dermoscopy": assessor}


def test_the_bundled_model_shows_its_test_figures_licence_and_credits(doctor, assessor):
    page, report = doctor.get("/models").text, report_kept_with(assessor.bundle)
    assert f"Figures on {report.images} test images" in page
    assert str(report.figures["melanoma_auroc"]) in page
    assert assessor.bundle.manifest.licence in page
    assert "ISIC 2017 challenge" in page
