import base64
import io
import uuid
import zipfile

import highdicom as hd
import numpy as np
import pydicom
import pytest
from PIL import Image
from sqlalchemy import select

from app.cases.tables import Case, CaseImage, StoredAssessment
from app.dicom.captures import OUTLINE_COLOUR
from tests.dicom_files import mask_of, photograph, read
from tests.peers.programs import dicom_faults
from tests.support import DATA, dice, lesion, lesion_mask, needs_data, saved

RESULTS = ("seg", "sr", "overlay")


@pytest.fixture
def fetch(doctor, tmp_path):
    """Whatever a test downloads must pass dciodvfy."""

    def checked(case, kind, **query):
        reply = doctor.get(f"/api/v1/cases/{case['id']}/dicom/{kind}", params=query)
        assert (reply.status_code, reply.headers["Content-Type"]) == (200, "application/dicom"), reply.text
        assert dicom_faults(reply.content, tmp_path) == []
        return read(reply.content)

    return checked


def items(report):
    """Every value in the report, by its name."""
    found = {}
    for item in report.get("ContentSequence", []):
        name = item.ConceptNameCodeSequence[0].CodeMeaning
        if item.ValueType == "NUM":
            found[name] = float(item.MeasuredValueSequence[0].NumericValue)
        elif item.ValueType == "CODE":
            found[name] = item.ConceptCodeSequence[0].CodeMeaning
        elif item.ValueType == "TEXT":
            found[name] = item.TextValue
        found |= items(item)
    return found


def test_results_join_the_sources_study_and_say_whether_they_are_signed(doctor, fetch):
    original = photograph(PixelSpacing=[0.02, 0.02], TrackingID="mole 3", TrackingUID="2.25.3")
    source, case = read(original), doctor.new_case(original, patient_ref="P-1", birth_date="1970-02-03")
    seg, report, overlay = before = [fetch(case, kind) for kind in RESULTS]
    for each in before:
        assert (each.StudyInstanceUID, each.AccessionNumber) == (source.StudyInstanceUID, "A-77")
        assert (each.PatientID, each.PatientName) == ("P-1", "Müller^Zoë")
        assert each.SeriesDescription.startswith("UNREVIEWED MACHINE RESULT")
    by_source = hd.seg.Segmentation.from_dataset(seg).get_pixels_by_source_instance([source.SOPInstanceUID])
    assert by_source.any()
    assert np.array_equal(by_source[0, ..., 0], mask_of(doctor, case))
    assert (overlay.pixel_array == OUTLINE_COLOUR).all(axis=2).sum() > 1000
    assert (report.VerificationFlag, report.PreliminaryFlag) == ("UNVERIFIED", "PRELIMINARY")
    (group,) = hd.sr.ComprehensiveSR.from_dataset(report).content.get_volumetric_roi_measurement_groups()
    assert group.referenced_segment.referenced_sop_instance_uid == seg.SOPInstanceUID
    assert (group.tracking_identifier, group.tracking_uid) == ("mole 3", "2.25.3")
    assert items(report)["Probability of cancer"] == pytest.approx(case["assessment"]["malignancy"] * 100)
    assert items(report)["Long axis"] == doctor.call("GET", f"/cases/{case['id']}/measures")["longest_mm"]

    doctor.sign(case, "melanoma", note="One line\nand a back\\slash")
    _, report, _ = after = [fetch(case, kind) for kind in RESULTS]
    assert not [each for each in after if "UNREVIEWED" in str(each)]
    assert not {each.SOPInstanceUID for each in before} & {each.SOPInstanceUID for each in after}
    assert (report.VerificationFlag, report.VerifyingObserverSequence[0].VerifyingObserverName) == (
        "VERIFIED",
        "Doctor^",
    )
    assert items(report)["Signed diagnosis"] == "Malignant melanoma of skin"
    assert "back\\slash" in items(report)["Signed review"]


def test_an_ordinary_photograph_gets_a_study_with_the_upright_picture(doctor, fetch):
    (exif := Image.Exif())[0x0112] = 6
    name = "山田\\太郎=a^b^c^d^e^f" + "é" * 60
    case = doctor.new_case(saved(lesion((301, 225)), exif=exif), patient_ref="7", patient_name=name, side="left")
    picture, seg, *others = (fetch(case, kind) for kind in ("image", *RESULTS))
    assert {(each.StudyInstanceUID, each.PatientID, each.IssuerOfPatientID) for each in (seg, *others)} == {
        (picture.StudyInstanceUID, "7", "clinic")
    }
    assert (picture.pixel_array.shape, picture.PatientName.family_name) == ((301, 225, 3), "山田 太郎 a")
    assert seg.SourceImageSequence[0].ReferencedSOPInstanceUID == picture.SOPInstanceUID
    assert np.array_equal(seg.pixel_array, mask_of(doctor, case))


@pytest.mark.filterwarnings("ignore:Invalid value")
@pytest.mark.parametrize(
    "changes",
    [
        {"PatientBirthDate": "1970.02.31", "PatientSex": "U", "StudyTime": "10:15", "AccessionNumber": None},
        {"SOPClassUID": pydicom.uid.MultiFrameTrueColorSecondaryCaptureImageStorage, "SeriesInstanceUID": None},
    ],
)
def test_a_source_that_bends_the_rules_still_gets_its_results(doctor, fetch, changes):
    case = doctor.new_case(original := photograph(**changes))
    assert {fetch(case, kind).StudyInstanceUID for kind in RESULTS} == {read(original).StudyInstanceUID}


@needs_data
@pytest.mark.filterwarnings("ignore:Invalid value")
def test_a_real_file_with_quote_marks_in_its_values(doctor, fetch):
    original = (DATA / "formats" / "dicom_dermoscopy" / "ISIC_0162627.dcm").read_bytes()
    source, case = read(original), doctor.new_case(original)
    results = [fetch(case, kind) for kind in RESULTS]
    assert {(each.StudyInstanceUID, each.PatientID) for each in results} == {
        (source.StudyInstanceUID, source.PatientID)
    }
    assert np.array_equal(results[0].pixel_array, mask_of(doctor, case))


@pytest.mark.parametrize(
    "other", [{"patient_ref": "P-2"}, {"patient_ref": "P-1", "patient_issuer": "elsewhere", "birth_date": "1999-01-01"}]
)
def test_a_moved_case_leaves_the_wrong_patients_study(doctor, fetch, other):
    case = doctor.new_case(original := photograph(), patient_ref="P-1")
    doctor.call("POST", f"/cases/{case['id']}/move", reason="Wrong patient", **other)
    for each in (fetch(case, kind) for kind in ("image", "sr")):
        assert (each.PatientID, each.PatientName, each.AccessionNumber) == (other["patient_ref"], "", "")
        assert each.StudyInstanceUID != read(original).StudyInstanceUID


def test_a_readers_outline_replaces_the_models(doctor, fetch, triaged):
    case, drawn = triaged("high"), lesion_mask((160, 120), centre=(0.7, 0.6))
    doctor.sign(case, "melanoma", mask=base64.b64encode(saved(drawn, "PNG")).decode())
    seg = fetch(case, "seg")
    assert (seg.SegmentSequence[0].SegmentAlgorithmType, dice(seg.pixel_array, drawn)) == ("MANUAL", 1)


def test_a_benign_likeliest_class_never_stands_as_the_answer(fetch, triaged):
    case = triaged("low", age=9)
    said, drawn = items(fetch(case, "sr")), fetch(case, "overlay").ImageComments
    assert said["The model's triage"] == "Suspicious: cancer not excluded"
    assert (drawn, "cancer not excluded" in drawn, "nevus" in drawn.lower()) == (said["Conclusion"], True, False)


def test_every_picture_carries_the_cases_worst_triage(doctor, triaged):
    case = triaged("high")
    added = doctor.upload(path=f"/api/v1/cases/{case['id']}/images").json()["images"][1]
    with zipfile.ZipFile(io.BytesIO(doctor.get(f"/api/v1/cases/{case['id']}/dicom.zip").content)) as archive:
        objects = [read(archive.read(name)) for name in archive.namelist()]
    assert [each.Modality for each in objects] == ["OT", "SEG", "OT"] * 2 + ["SR"]
    assert len({each.StudyInstanceUID for each in objects}) == 1
    assert ["High risk" in each.ImageComments for each in objects if "ImageComments" in each] == [True, True]
    doctor.call("GET", f"/cases/{case['id']}/dicom/sr", 409, image_id=added["id"])


def test_blind_mode_hides_the_answer_until_the_reader_signs(doctor, fetch, triaged):
    doctor.call("PATCH", "/me", blind=True)
    high, low = triaged("high"), triaged("low")
    said = items(fetch(high, "sr")) | {"Tracking Identifier": low["id"]}
    assert said == items(fetch(low, "sr"))
    assert np.array_equal(*(fetch(case, "overlay").pixel_array[-120:] for case in (high, low)))
    doctor.sign(high, "nevus")
    assert items(fetch(high, "sr"))["The model's triage"].startswith("High risk")


def test_a_picture_that_was_not_assessed_has_a_report_that_says_so_and_no_outline(doctor, fetch, triaged):
    for case in (triaged("declined"), doctor.new_case(saved(lesion((160, 120))), specimen="skin_histology")):
        said = items(fetch(case, "sr"))
        assert case["assessment"]["reason"]["message"] in said["Conclusion"]
        assert not [name for name in said if "Probability" in name]
        for kind in ("seg", "overlay"):
            doctor.call("GET", f"/cases/{case['id']}/dicom/{kind}", 404)


def with_answer(store, case, **answer):
    """No colorectal model is needed to see how its answer is exported."""
    with store.database.write() as db:
        db.get(Case, uuid.UUID(case["id"])).specimen = "colorectal_histology"
        db.get(StoredAssessment, uuid.UUID(case["assessment"]["id"])).answer = {"status": "assessed", **answer}
    return case


def test_glands_are_not_called_or_measured_as_a_lesion(doctor, fetch, store, triaged):
    case = triaged("high", mm_per_pixel=0.01)
    assert "Long axis" in items(fetch(case, "sr"))
    shares = {"adenocarcinoma": 0.75, "high_grade_neoplasia": 0.25}
    with_answer(store, case, triage="high", malignancy=0.75, probabilities=shares, mask={"depicts": "glands"})
    said = items(fetch(case, "sr"))
    assert (said["Finding"], said["Procedure reported"], "Long axis" in said) == ("Glands", "Light microscopy", False)
    assert said["Probability of adenocarcinoma"] == 75
    assert fetch(case, "seg").SegmentSequence[0].SegmentedPropertyTypeCodeSequence[0].CodeMeaning == "Glands"


def test_an_answer_without_a_diagnosis_is_not_given_one(doctor, fetch, store, triaged):
    case = with_answer(store, triaged("low"), mask={"depicts": "glands"})
    said = items(fetch(case, "sr"))
    assert "needs a person to read it" in said["The model's triage"]
    assert not [name for name in said if "Probability" in name]
    observation = doctor.call("GET", f"/cases/{case['id']}/fhir")["entry"][2]["resource"]
    assert observation["dataAbsentReason"]["text"] == said["The model's triage"]


def test_what_dicom_cannot_state_truthfully_is_refused(doctor, store, triaged):
    huge = triaged("high")
    with store.database.write() as db:
        db.scalar(select(CaseImage)).width = 70_000
    doctor.call("POST", f"/cases/{(voided := triaged('high'))['id']}/void", reason="A test picture")
    causes = [(huge, "65535 pixels"), (voided, "voided")]
    causes += [(triaged("high", patient_ref=reference), "patient reference") for reference in ("a\\b", "1" * 65)]
    for case, cause in causes:
        for path in ("dicom/seg", "dicom.zip"):
            assert cause in doctor.call("GET", f"/cases/{case['id']}/{path}", 409)["detail"]


def test_the_order_and_the_visit_go_into_a_new_study_unless_they_do_not_fit(doctor, fetch, triaged):
    case = triaged("high", accession="A-1001", encounter_id="V-2002")
    assert {
        (each.AccessionNumber, each.AdmissionID) for each in (fetch(case, kind) for kind in ("image", *RESULTS))
    } == {("A-1001", "V-2002")}
    assert fetch(triaged("high", accession="1" * 17), "sr").AccessionNumber == ""
