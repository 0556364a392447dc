import base64
import copy
import json
from xml.etree import ElementTree

from tests.dicom_files import photograph
from tests.peers.programs import fhir_faults
from tests.support import lesion, pdf_text, saved

MARKUP = '<script>alert("x")</script> & \uffff'


def bundle_of(client, case):
    reply = client.get(f"/api/v1/cases/{case['id']}/fhir")
    assert (reply.status_code, reply.headers["Content-Type"]) == (200, "application/fhir+json"), reply.text
    return reply.json()


def part(bundle, kind):
    return next(entry["resource"] for entry in bundle["entry"] if entry["resource"]["resourceType"] == kind)


def components(bundle):
    listed = part(bundle, "Observation").get("component", [])
    return {each["code"]["coding"][0]["code"]: each["valueQuantity"]["value"] for each in listed}


def test_a_case_is_valid_and_says_where_it_stands_all_through_its_life(doctor, triaged):
    fields = {"patient_name": MARKUP, "birth_date": "1970-02-03", "sex": "f", "site": "back", "note": MARKUP}
    case = triaged("high", patient_ref="12 345", patient_issuer="St Mary's", **fields)
    assessed, declined = bundle_of(doctor, case), bundle_of(doctor, triaged("declined"))
    doctor.sign(case, "nevus")
    signed = bundle_of(doctor, case)
    doctor.sign(case, "melanoma", reason="Looked again")
    amended = bundle_of(doctor, case)
    doctor.call("POST", f"/cases/{case['id']}/void", reason="A test picture")
    voided = bundle_of(doctor, case)
    part(spoilt := copy.deepcopy(signed), "DiagnosticReport")["status"] = "signed"

    bundles = [assessed, declined, signed, amended, voided]
    *faults, of_spoilt = fhir_faults(*bundles, spoilt)
    assert (faults, len(of_spoilt)) == ([[]] * 5, 1)
    reports = [part(each, "DiagnosticReport") for each in bundles]
    assert [each["status"] for each in reports] == [
        "preliminary",
        "preliminary",
        "final",
        "amended",
        "entered-in-error",
    ]
    assert {part(voided, kind)["status"] for kind in ("Observation", "Media")} == {"entered-in-error"}
    assert reports[-1]["conclusion"] == "VOIDED: do not use."
    assert ["conclusionCode" in each for each in reports] == [False, False, True, True, False]
    assert [each["code"] for each in reports[3]["conclusionCode"][0]["coding"]] == ["melanoma", "93655004"]
    assert "Looked again" in pdf_text(base64.b64decode(reports[3]["presentedForm"][0]["data"]))
    assert [entry["fullUrl"] for entry in assessed["entry"]] == [entry["fullUrl"] for entry in voided["entry"]]

    answer = case["assessment"]
    assert components(assessed) == {"malignancy": answer["malignancy"], **answer["probabilities"]}
    assert part(assessed, "Device")["version"] == [{"value": answer["model_version"]}]
    assert part(assessed, "Patient")["identifier"][0]["value"] == "12 345"
    assert doctor.get(part(assessed, "Media")["content"]["url"]).headers["Content-Type"] == "image/jpeg"
    assert "valueCodeableConcept" not in part(declined, "Observation")
    assert part(declined, "Observation")["dataAbsentReason"]["text"] in reports[1]["conclusion"]
    narrative = ElementTree.fromstring(reports[0]["text"]["div"])
    assert MARKUP[:-1] in "".join(narrative.itertext())
    assert not [each for each in narrative.iter() if "script" in each.tag]


def test_a_benign_likeliest_class_never_stands_as_the_answer(hospital, triaged):
    case = triaged("low", age=9)
    assert (case["assessment"]["diagnosis"], case["assessment"]["triage"]) == ("nevus", "suspicious")
    bundle = bundle_of(hospital, case)
    observation, conclusion = part(bundle, "Observation"), part(bundle, "DiagnosticReport")["conclusion"]
    assert observation["valueCodeableConcept"]["coding"][0]["code"] == "suspicious"
    assert observation["interpretation"][0]["coding"][0]["code"] == "A"
    assert ("cancer not excluded" in conclusion, "nevus" in conclusion.lower()) == (True, False)


def test_a_disputed_melanoma_is_not_left_out(doctor, colleague, triaged):
    case = triaged("low")
    doctor.sign(case, "melanoma")
    colleague.sign(case, "nevus")
    report = part(bundle_of(doctor, case), "DiagnosticReport")
    assert (report["status"], "Opinion so far: Melanoma." in report["conclusion"]) == ("preliminary", True)


def test_blind_mode_masks_the_answer(doctor, triaged):
    doctor.call("PATCH", "/me", blind=True)
    bundle = bundle_of(doctor, triaged("high"))
    (form,) = part(bundle, "DiagnosticReport").pop("presentedForm")
    assert part(bundle, "Observation")["dataAbsentReason"]["coding"][0]["code"] == "masked"
    said = json.dumps(bundle) + pdf_text(base64.b64decode(form["data"]))
    assert [word for word in ("High risk", "elanoma", "Probability", '"AA"') if word in said] == []


def test_the_order_and_the_size_come_from_a_dicom_file(hospital):
    case = hospital.new_case(photograph(PixelSpacing=[0.02, 0.02]))
    bundle, measures = bundle_of(hospital, case), hospital.call("GET", f"/cases/{case['id']}/measures")
    assert part(bundle, "DiagnosticReport")["basedOn"][0]["identifier"]["value"] == "A-77"
    assert components(bundle)["longest"] == measures["longest_mm"]
    assert fhir_faults(bundle) == [[]]


def test_histology_without_a_model_has_no_answer(hospital):
    bundle = bundle_of(hospital, hospital.new_case(saved(lesion((160, 120))), specimen="skin_histology"))
    assert "No model for skin histology" in part(bundle, "Observation")["dataAbsentReason"]["text"]
    assert (components(bundle), "version" in part(bundle, "Device")) == ({}, False)


def test_a_slide_has_a_report_without_an_answer_and_no_dicom(hospital):
    case = hospital.upload(saved(lesion((2100, 300))), specimen="skin_histology").json()
    bundle = bundle_of(hospital, case)
    assert part(bundle, "Observation")["dataAbsentReason"]["coding"][0]["code"] == "temp-unknown"
    assert "whole slide" in hospital.call("GET", f"/cases/{case['id']}/dicom.zip", 409)["detail"]


def test_another_integration_finds_no_export(hospital, with_key, triaged):
    case, other = triaged("high"), with_key("other")
    for path in (f"/api/v1/cases/{case['id']}/{export}" for export in ("fhir", "dicom/sr", "dicom.zip")):
        assert (other.get(path).status_code, hospital.get(path).status_code) == (404, 200)
