import unicodedata

import pytest

from tests.support import pdf_text


def report(client, case):
    return pdf_text(client.get(f"/api/v1/cases/{case['id']}/report.pdf").content)


def test_the_report_is_preliminary_until_signed(doctor, colleague, triaged):
    case = triaged(
        "suspicious", patient_ref="P-9", site="head/neck", diameter_mm="6,5", note="**<b>as typed</b>** {nb}"
    )
    before = report(doctor, case)
    for words in [
        "PRELIMINARY",
        "P-9",
        "6.5 mm",
        "cancer not excluded",
        case["note"],
        case["assessment"]["model_version"],
    ]:
        assert words in before
    doctor.sign(case, "melanoma", subtype="Lentigo maligna")
    after = report(doctor, case)
    assert ("PRELIMINARY" in after, "Melanoma, Lentigo maligna" in after, "Doctor" in after) == (False, True, True)
    colleague.sign(case, "nevus")
    assert "PRELIMINARY: readers disagree" in report(doctor, case)


def test_a_melanoma_is_printed_though_the_case_is_not_signed(doctor, colleague, triaged):
    disputed, unread = triaged("low"), triaged("low")
    doctor.sign(disputed, "melanoma")
    colleague.sign(disputed, "nevus")
    assert "Opinion so far Melanoma Opinion so far Nevus" in " ".join(report(doctor, disputed).split())
    doctor.call("POST", f"/cases/{unread['id']}/biopsies", 201, specimen_number="S-1")
    doctor.call("POST", "/biopsies/results", specimen_number="S-1", diagnosis="melanoma")
    assert "Melanoma, by histopathology" in report(doctor, unread)
    doctor.call("POST", f"/cases/{disputed['id']}/void", reason="A test picture")
    assert "Opinion so far" not in report(doctor, disputed)


@pytest.mark.parametrize("name", ["Łódź Việt", "Δοκιμή", "Проверка", "اختبار", "测试 テスト 시험"])
def test_a_name_prints_in_its_own_script(doctor, triaged, name, caplog):
    printed = unicodedata.normalize("NFKC", report(doctor, triaged("low", patient_name=name)))
    assert set(name) <= set(printed)
    assert "missing" not in caplog.text


def test_the_longest_texts_still_fit_on_one_page(doctor, triaged):
    line, note = "W" * 199, "Word " * 398 + "The end"
    case = triaged("low", patient_ref=line, patient_name=line, site=line, reported_change=line, note=note)
    doctor.sign(case, "other", other_text=line, other_nature="benign", note=note)
    printed = " ".join(report(doctor, case).split())
    assert (printed.count("The end"), case["assessment"]["model_version"] in printed) == (2, True)
