import base64
import io
from concurrent.futures import ThreadPoolExecutor

import pytest
from PIL import Image

from tests.support import dice, lesion_mask, saved


def outcome(client, case):
    found = client.case(case)
    return found["state"], found.get("final_diagnosis")


def test_signing_gives_the_final_diagnosis_and_leaves_the_models_answer_alone(doctor, triaged):
    case = triaged("high")
    review = doctor.sign(case, "Benign keratosis", action="discharge", note="Stuck on.\r\nMilia.")
    assert (review["author"], review["note"], review["blind"]) == ("Doctor", "Stuck on.\nMilia.", False)
    assert review["assessment_seen"] == case["assessment"]["id"]
    assert outcome(doctor, case) == ("signed", "benign_keratosis")
    assert doctor.case(case)["assessment"] == case["assessment"]


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"diagnosis": "polyp"}, "must be one of melanoma"),
        ({"diagnosis": "other", "other_text": "Scar"}, "other_nature"),
        ({"diagnosis": "nevus", "basis": "hunch"}, "basis"),
        ({"diagnosis": "nevus", "specimen_number": "1"}, "biopsy or excise"),
        ({"diagnosis": "nevus", "action": "biopsy", "due": "01/02/2027"}, "year first"),
        ({"diagnosis": "nevus", "next_look": "2030-01-01"}, "lesion reference"),
        ({"diagnosis": "nevus", "mask": base64.b64encode(saved(Image.new("L", (9, 90)), "PNG")).decode()}, "9 x 90"),
    ],
)
def test_a_faulty_review_is_refused_whole(doctor, triaged, fields, words):
    case = triaged("low")
    assert words in doctor.sign(case, status=422, **fields)["detail"]
    assert doctor.call("GET", f"/cases/{case['id']}/reviews") == []


def test_an_integration_cannot_sign(hospital, triaged):
    assert hospital.sign(triaged("low"), "nevus", status=403)["code"] == "forbidden"


def test_an_amendment_needs_a_reason_and_keeps_the_first_review(doctor, colleague, triaged):
    case = triaged("low")
    first = doctor.sign(case, "nevus")
    assert "reason" in doctor.sign(case, "melanoma", status=422)["detail"]
    colleague.sign(case, "melanoma", status=409, supersedes=first["id"], reason="I differ")
    second = doctor.sign(case, "melanoma", reason="Looked again")
    doctor.sign(case, "nevus", status=409, supersedes=first["id"], reason="From a stale page")
    assert doctor.call("GET", f"/cases/{case['id']}/reviews") == [first | {"stands": False}, second]
    assert (second["supersedes"], outcome(doctor, case)) == (first["id"], ("signed", "melanoma"))


def test_a_disagreement_is_queued_until_a_consensus_and_histopathology_outranks_both(doctor, colleague, triaged):
    case = triaged("low")
    doctor.sign(case, "nevus")
    colleague.sign(case, "other", other_text="Spitz tumour", other_nature="indeterminate")
    assert (outcome(doctor, case), doctor.listed(state="disputed")) == (("disputed", None), [case["id"]])
    doctor.sign(case, "nevus", "consensus")
    assert outcome(doctor, case) == ("signed", "nevus")
    colleague.sign(case, "melanoma", "follow-up")
    assert outcome(doctor, case) == ("disputed", None)
    colleague.sign(case, "melanoma", "histopathology", breslow_mm="0,8 mm")
    doctor.sign(case, "nevus", "follow_up")
    assert outcome(doctor, case) == ("signed", "melanoma")


def test_a_readers_later_opinion_is_no_disagreement_and_a_consensus_chooses_among_histology(doctor, colleague, triaged):
    case = triaged("low")
    doctor.sign(case, "nevus")
    doctor.sign(case, "melanoma", "follow_up")
    assert outcome(doctor, case) == ("signed", "melanoma")
    doctor.sign(case, "melanoma", "histopathology", breslow_mm=1)
    assert doctor.sign(case, "melanoma", "histopathology", action="refer")["breslow_mm"] == 1
    colleague.sign(case, "nevus", "histopathology")
    colleague.sign(case, "dermatofibroma", "consensus")
    assert outcome(doctor, case) == ("disputed", None)
    doctor.sign(case, "melanoma", "consensus")
    assert outcome(doctor, case) == ("signed", "melanoma")


def test_two_readers_saving_at_once_lose_nothing(doctor, colleague, triaged):
    cases = [triaged("low") for _ in range(4)]
    with ThreadPoolExecutor(2) as pool:
        list(
            pool.map(
                lambda who, what: [who.sign(case, what) for case in cases], [doctor, colleague], ["nevus", "melanoma"]
            )
        )
    assert {len(doctor.call("GET", f"/cases/{case['id']}/reviews")) for case in cases} == {2}
    assert {outcome(doctor, case) for case in cases} == {("disputed", None)}


def test_a_new_picture_stops_a_stale_signature_and_reopens_a_signed_case(doctor, hospital, triaged):
    case = triaged("low")
    doctor.sign(case, "nevus")
    assert hospital.upload(path=f"/api/v1/cases/{case['id']}/images", kind="overview").json()["state"] == "signed"
    assert hospital.upload(path=f"/api/v1/cases/{case['id']}/images").json()["state"] == "unread"
    doctor.sign(case, "nevus", status=409, revision=case["revision"])
    doctor.sign(case, "nevus", revision=case["revision"] + 2)
    assert outcome(doctor, case) == ("signed", "nevus")


def test_a_corrected_mask_is_kept_beside_the_models_and_is_what_is_measured(doctor):
    case = doctor.new_case(mm_per_pixel="0.02")
    address, drawn = f"/api/v1/cases/{case['id']}", lesion_mask((400, 300), (0.6, 0.6))
    models = doctor.get(f"{address}/mask").content
    review = doctor.sign(case, "nevus", mask=base64.b64encode(saved(drawn, "PNG")).decode())
    corrected = Image.open(io.BytesIO(doctor.get(f"{address}/reviews/{review['id']}/mask").content))
    assert dice(corrected, lesion_mask((600, 450), (0.6, 0.6))) > 0.98
    assert doctor.get(f"{address}/mask").content == models
    assert doctor.get(f"{address}/measures").json()["longest_mm"] == pytest.approx(450 * 0.24 * 2.4 * 0.02, abs=0.1)
